"""`canviz train`, `sweep` and `canviz score`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import canviz
from canviz.cli.arguments import (
    ColumnFlags,
    Data,
    DateOrder,
    DecimalMark,
    Device,
    Encoding,
    HistoryOrder,
    ItemColumnFlags,
    Items,
    Overwrite,
    Test,
    UserColumnFlags,
    Users,
)
from canviz.cli.evaluate import print_metrics
from canviz.cli.exits import INCOMPLETE
from canviz.cli.terminal import progress_bar, say, say_table


def train(
    data: Data,
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    items: Items = None,
    users: Users = None,
    test: Test = None,
    column: ColumnFlags = None,
    item_column: ItemColumnFlags = None,
    user_column: UserColumnFlags = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="can, din, pool, can-fields, can-micro, dien, dsin, bst, "
            "deepfm, xdeepfm, or a model of the recipe. Repeatable.",
            show_default="can, din and pool",
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML recipe.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, show_default="by data size")] = None,
    seed: Annotated[int | None, typer.Option(min=0, show_default="0")] = None,
    device: Device = None,
    sample_users: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Read only this share of the users.")
    ] = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    history_order: HistoryOrder = None,
    overwrite: Overwrite = False,
) -> None:
    """Train models on your data, and write a run. Run it again to resume."""
    from canviz.ingest.options import Inputs
    from canviz.runs.manifest import Provenance
    from canviz.training.recipe import load_recipe
    from canviz.training.watcher import Watcher

    read = {
        "encoding": encoding,
        "date_order": date_order,
        "decimal": decimal,
        "history_order": history_order,
    }
    recipe = load_recipe(
        config,
        model or (),
        epochs,
        seed=seed,
        device=device,
        read=read | _roles(column, item_column, user_column) | {"sample_users": sample_users},
    )
    from canviz.training.pipeline import train_run  # after the checks, as torch is slow to load

    with progress_bar() as show:

        class Printer(Watcher):
            def progress(self, task: str, done: float) -> None:
                show(task, done)

            def loaded(self, source: Provenance, test_cases: int) -> None:
                say("\n".join(source.describe(test_cases)))

            def note(self, text: str) -> None:
                say(text, error=True)

        inputs = Inputs(data=data, items=items, users=users, test=test)
        written = train_run(inputs, recipe, out, overwrite, Printer())
    try:
        say()
        explorer = canviz.open(written.folder)
        print_metrics(explorer, explorer.doubts)  # the other warnings came with the reading
        say(f"\nOpen it with: canviz serve {shlex.quote(str(written.folder))}")
    finally:
        _tell(written.shortfalls)
    if written.shortfalls:
        raise typer.Exit(INCOMPLETE)


def sweep(
    data: Data,
    config: Annotated[Path, typer.Option(help="A TOML recipe with a [sweep] table.")],
    out: Annotated[Path, typer.Option(help="The sweep's folder. Run it again to resume.")],
    items: Items = None,
    users: Users = None,
    test: Test = None,
    column: ColumnFlags = None,
    item_column: ItemColumnFlags = None,
    user_column: UserColumnFlags = None,
    device: Device = None,
) -> None:
    """Vary a recipe's options one at a time, over several seeds, and chart the results."""
    from canviz.ingest.options import Inputs
    from canviz.runs.writer import write_whole
    from canviz.training.recipe import load_recipe

    recipe = load_recipe(config, device=device, read=_roles(column, item_column, user_column))
    from canviz.training.sweep import run_sweep

    inputs = Inputs(data=data, items=items, users=users, test=test)
    with progress_bar() as show:
        failures = run_sweep(inputs, recipe, out, show, lambda text: say(text, error=True))
    results = canviz.open_sweep(out)
    write_whole(out / "sweep.html", results.report().encode())
    for warning in results.warnings:
        say(f"Warning: {warning}")
    say(results.verdict())
    say_table(*results.spelt_table())
    say(f"The chart is in {out / 'sweep.html'}")
    if failures:
        _tell(failures)
        raise typer.Exit(INCOMPLETE)


def score(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    rows: Annotated[Path, typer.Argument(help="Prepared rows: user, item and histories.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    column: ColumnFlags = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    history_order: HistoryOrder = None,
    overwrite: Overwrite = False,
) -> None:
    """Add each model's logit and score to prepared rows."""
    from canviz.ingest.options import parse_column_flags
    from canviz.runs.writer import check_output, write_whole
    from canviz.tables.export import safe_csv
    from canviz.views.scoring import score_rows

    explorer = canviz.open(run)
    last = explorer.models[-1]
    check_output(out, overwrite, f",{last}_logit,{last}_score\r\n")
    read = {
        "encoding": encoding,
        "date_order": date_order,
        "decimal": decimal,
        "history_order": history_order,
    }
    told = parse_column_flags(column or [])
    with progress_bar() as show:
        scored, notes = score_rows(explorer, rows, told, read, show)
    say("\n".join(notes))
    write_whole(out, safe_csv(scored))
    say(f"Wrote {len(scored):,} rows to {out}")


def _roles(*flags: list[str] | None) -> dict[str, object]:
    """The flags for the main file, the item table and the user table, as options for reading."""
    from canviz.ingest.options import ROLES, parse_column_flags

    return {file: parse_column_flags(given or []) for file, given in zip(ROLES, flags, strict=True)}


def _tell(shortfalls: list[str]) -> None:
    for sentence in shortfalls:
        say(sentence, error=True)
