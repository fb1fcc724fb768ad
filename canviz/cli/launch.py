"""`canviz export` and `canviz launch`."""

from pathlib import Path
from typing import Annotated

import typer

from canviz.cli.arguments import Adapters, AsJson, ModelName, Output, Overwrite, RunFolder
from canviz.cli.terminal import opened, progress_bar, say, say_json, say_result
from canviz.errors import InputError


def export(
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    run: RunFolder = None,
    model: ModelName = None,
    overwrite: Overwrite = False,
) -> None:
    """A model as ONNX, checked against torch, with its inputs and vocabulary beside it."""
    with progress_bar() as show:
        result = opened(run).launch(model, show).export(out, overwrite)
    say(f"{result.verdict()} {result.method}\nWrote {out} and {out.with_suffix('.inputs.json')}")


def launch(
    run: RunFolder = None,
    adapter: Adapters = None,
    output: Output = None,
    model: ModelName = None,
    check: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="export, precision, latency, onnx-latency, "
            "history, stale, cache or static. Repeatable.",
            show_default="all that apply",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure what each serving shortcut costs a model."""
    from canviz.launch import CHECKS

    explorer = opened(run, adapter, output)
    obstacles = {name: explorer.launch(model).obstacle(name) for name in check or CHECKS}
    if check and all(obstacles.values()):
        raise InputError(obstacles[check[0]])
    for warning in explorer.warnings:
        say(f"Warning: {warning}", error=True)
    outcomes = {}
    for name in obstacles:
        with progress_bar() as show:
            outcomes[name] = outcome = explorer.launch(model, show).attempt(name)
        if outcome.result is None:
            say(f"{CHECKS[name].title}: {outcome.sentence}\n", error=as_json)
        elif not as_json:
            say(f"{CHECKS[name].title}:")
            say_result(outcome.result)
            say()
    if as_json:
        answers = {name: outcome.to_dict() for name, outcome in outcomes.items()}
        say_json({"model": explorer.pair(model)[0], "checks": answers})
    for outcome in outcomes.values():
        if outcome.error and not isinstance(outcome.error, InputError):
            raise outcome.error
    # A skipped check is an error only if it was asked for by name.
    lost = [n for n, outcome in outcomes.items() if outcome.error or (check and obstacles[n])]
    if lost:
        raise InputError(f"No result from {', '.join(lost)}. {outcomes[lost[0]].sentence}")
