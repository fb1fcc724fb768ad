"""`canviz train` and `canviz score`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import canviz
from canviz.cli.arguments import ColumnFlags, DateOrder, DecimalMark, Encoding, Overwrite
from canviz.cli.inspect import print_evaluation
from canviz.cli.terminal import check_output, progress_bar, say, write_output


def train(
    data: Annotated[Path, typer.Argument(help="An event log, or prepared rows with histories.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    items: Annotated[Path | None, typer.Option(help="A table of item names and fields.")] = None,
    users: Annotated[Path | None, typer.Option(help="A table of user fields.")] = None,
    test: Annotated[Path | None, typer.Option(help="Prepared rows to test on, used whole.")] = None,
    column: ColumnFlags = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="can, din, pool, or a model of the recipe. Repeatable."),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML recipe.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, show_default="by data size")] = None,
    seed: Annotated[int | None, typer.Option(min=0, show_default="0")] = None,
    device: Annotated[str | None, typer.Option(show_default="cuda when present, else cpu")] = None,
    sample_users: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Read only this share of the users.")
    ] = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    overwrite: Overwrite = False,
) -> None:
    """Train models on your data, and write a run."""
    from canviz.ingest.options import Inputs, parse_column_flags
    from canviz.runs.manifest import Source
    from canviz.training.recipe import load_recipe
    from canviz.training.watcher import Watcher

    read = {"encoding": encoding, "date_order": date_order, "decimal": decimal}
    columns = parse_column_flags(column or [])
    recipe = load_recipe(
        config,
        model or (),
        epochs,
        seed=seed,
        device=device,
        read=read | {"columns": columns, "sample_users": sample_users},
    )
    from canviz.training.pipeline import train_run  # after the checks, as torch is slow to load

    with progress_bar() as show:

        class Printer(Watcher):
            def progress(self, task: str, done: float) -> None:
                show(task, done)

            def loaded(self, source: Source, test_cases: int) -> None:
                say("\n".join(source.describe(test_cases)))

        inputs = Inputs(data=data, items=items, users=users, test=test)
        train_run(inputs, recipe, out, overwrite, Printer())
    say()
    print_evaluation(canviz.open(out))
    say(f"\nOpen it with: canviz serve {shlex.quote(str(out))}")


def score(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    rows: Annotated[Path, typer.Argument(help="Prepared rows: user, item and histories.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    column: ColumnFlags = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    overwrite: Overwrite = False,
) -> None:
    """Add each model's logit and score to prepared rows."""
    from canviz.api.scoring import score_rows
    from canviz.ingest.options import parse_column_flags
    from canviz.tables.export import safe_csv

    explorer = canviz.open(run)
    last = explorer.models[-1]
    check_output(out, overwrite, f",{last}_logit,{last}_score\r\n")
    read = {"encoding": encoding, "date_order": date_order, "decimal": decimal}
    told = parse_column_flags(column or [])
    with progress_bar() as show:
        scored, notes = score_rows(explorer, rows, told, read, show)
    say("\n".join(notes))
    write_output(out, safe_csv(scored))
    say(f"Wrote {len(scored):,} rows to {out}")
