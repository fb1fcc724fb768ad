"""`canviz explain`, `check` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from canviz.cli.arguments import Adapters, AsJson, ModelName, Output, Overwrite, RunFolder
from canviz.cli.terminal import opened, progress_bar, say, say_json, say_table
from canviz.errors import InputError

FAULT = 1
ROWS_EXPLAINED = 10


def explain(
    case: Annotated[list[int], typer.Option(help="A case number, from 0. Repeatable.")],
    run: RunFolder = None,
    adapter: Adapters = None,
    output: Output = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Why these cases got their scores."""
    explorer = opened(run, adapter, output)
    cases, model = [explorer.case(number) for number in case], explorer.pair(model)[0]
    if as_json:
        say_json([one.explain(model) for one in cases])
        return
    for one in cases:
        say(one.caption())
        say("\n".join([*one.sentences(model), *one.notes(model)]) + "\n")
        table = one.behaviours(model)
        top = table.loc[
            table["removal_effect"].fillna(table["attention"]).abs().nlargest(ROWS_EXPLAINED).index
        ]
        rows = [
            [
                f"{row['name']} ({row['sequence']})",
                *(
                    f"{row[key]:+.3f}".replace("+nan", "")
                    for key in ("attention", "removal_effect", "shapley")
                ),
            ]
            for row in top.to_dict("records")
        ]
        if rows:
            header = f"Largest {len(rows)} effects of {len(table)}"
            say_table([header, "Attention", "Removal effect", "Shapley"], rows)
            say()


def check(
    run: RunFolder = None,
    adapter: Adapters = None,
    output: Output = None,
    model: ModelName = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Move a threshold, such as stuck=0.95."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Diagnose gates, attention and weights. Exits with 1 on a fault."""
    try:
        moved = {name: float(value) for name, value in (t.split("=") for t in threshold or [])}
    except ValueError as error:
        raise InputError("--threshold takes NAME=NUMBER, such as stuck=0.95.") from error
    explorer = opened(run, adapter, output)
    with progress_bar() as show:
        result = explorer.check(model, moved, show)
    if as_json:
        say_json(result)
    for warning in result["warnings"]:
        say(f"Warning: {warning}", error=as_json)
    for name, entry in {} if as_json else result["models"].items():
        clean = "not fully checked" if entry["not_checked"] else "no fault"
        say(f"{name}: {'FAULT' if entry['fault'] else clean}")
        for line in filter(None, (entry["verdict"], entry["not_checked"])):
            say(f"  {line}")
        for finding in entry["findings"]:
            say(f"  {'Fault' if finding['fault'] else 'Note'}: {finding['advice']}")
        if entry["recipe"]:
            say(
                "  The first of these, as a recipe:\n    " + entry["recipe"].replace("\n", "\n    ")
            )
    if any(entry["fault"] for entry in result["models"].values()):
        raise typer.Exit(FAULT)


def report(
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    run: RunFolder = None,
    adapter: Adapters = None,
    output: Output = None,
    case: Annotated[
        list[int] | None, typer.Option(help="Repeatable.", show_default="three featured cases")
    ] = None,
    user_ids: Annotated[bool, typer.Option("--user-ids", help="Name users by their ids.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """One HTML file to forward: a summary, the model comparison and chosen cases."""
    from canviz.runs.writer import check_output, write_whole

    check_output(out, overwrite, '<meta name="generator" content="canviz">')
    explorer = opened(run, adapter, output)
    with progress_bar() as show:
        content = explorer.report(case or (), user_ids=user_ids, progress=show)
    write_whole(out, content.encode())
    say(f"Wrote {out}")
