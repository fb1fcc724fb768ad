"""`canviz evaluate`, `explain`, `check` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import canviz
from canviz.cli.arguments import AsJson, ModelName, Overwrite, RunFolder
from canviz.cli.terminal import check_output, progress_bar, say, say_json, say_table, write_output
from canviz.errors import InputError
from canviz.locations import DEMO

if TYPE_CHECKING:
    from canviz.api.explorer import Explorer

FAULT = 1
ROWS_EXPLAINED = 10


def evaluate(run: RunFolder = None, as_json: AsJson = False) -> None:
    """AUC, GAUC and log loss of each model on the held-out cases."""
    explorer = canviz.open(run)
    if as_json:
        say_json(explorer.evaluate())
        for warning in explorer.manifest.source.warnings:
            say(f"Warning: {warning}", error=True)
    else:
        print_evaluation(explorer)


def print_evaluation(explorer: "Explorer") -> None:
    result = explorer.evaluate()
    for warning in result["warnings"]:
        say(f"Warning: {warning}")
    entries = result["models"] | {"repeat-count rule": result["repeat_count_rule"]}
    rows = [
        [
            name,
            *("" if m.get(key) is None else f"{m[key]:.4f}" for key in ("auc", "gauc", "log_loss")),
        ]
        for name, m in entries.items()
        if m
    ]
    say_table(["Model", "AUC", "GAUC", "Log loss"], rows)
    say(explorer.coverage())
    if len(explorer.models) > 1:
        say(explorer.compare().verdict())


def explain(
    case: Annotated[list[int], typer.Option(help="A case number, from 0. Repeatable.")],
    run: RunFolder = None,
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Why these cases got their scores."""
    explorer = canviz.open(run)
    cases, model = [explorer.case(number) for number in case], explorer.pair(model)[0]
    if as_json:
        say_json([one.explain(model) for one in cases])
        return
    for one in cases:
        outcome = explorer.wording.outcome(one.facts["label"]).lower()
        say(f"Case {one.number}, {explorer.wording.user} {one.facts['user']}, {outcome}")
        say("\n".join(one.sentences(model)) + "\n")
        table = one.behaviours(model)
        top = table.loc[table["removal_effect"].abs().nlargest(ROWS_EXPLAINED).index]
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
    model: ModelName = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Move a threshold, such as stuck=0.95."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Diagnose gates, attention and weights. Exits with 1 on a fault."""
    from canviz.api.explorer import Explorer
    from canviz.runs.run import Run

    try:
        moved = {name: float(value) for name, value in (t.split("=") for t in threshold or [])}
    except ValueError as error:
        raise InputError("--threshold takes NAME=NUMBER, such as stuck=0.95.") from error
    explorer = Explorer(Run(run or DEMO, allow_nan_weights=True))
    with progress_bar() as show:
        result = explorer.check(model, moved, show)
    if as_json:
        say_json(result)
    for name, entry in {} if as_json else result["models"].items():
        say(f"{name}: {'FAULT' if entry['fault'] else 'no fault'}")
        if entry["verdict"]:
            say(f"  {entry['verdict']}")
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
    case: Annotated[
        list[int] | None, typer.Option(help="Repeatable.", show_default="three featured cases")
    ] = None,
    user_ids: Annotated[bool, typer.Option("--user-ids", help="Name users by their ids.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """One HTML file to forward: a summary, the model comparison and chosen cases."""
    check_output(out, overwrite, '<meta name="generator" content="canviz">')
    explorer = canviz.open(run)
    with progress_bar() as show:
        content = explorer.report(case or (), user_ids=user_ids, progress=show)
    write_output(out, content.encode())
    say(f"Wrote {out}")
