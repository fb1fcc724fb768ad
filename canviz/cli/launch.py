"""`canviz export` and `canviz launch`."""

from pathlib import Path
from typing import Annotated

import typer

from canviz.cli.arguments import Adapters, AsJson, ModelName, Overwrite, RunFolder
from canviz.cli.terminal import opened, progress_bar, say, say_json, say_result


def export(
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    run: RunFolder = None,
    model: ModelName = None,
    overwrite: Overwrite = False,
) -> None:
    """A model as ONNX, checked against torch, with its inputs and vocabulary beside it."""
    with progress_bar() as show:
        result = opened(run).launch(model, show).export(out, overwrite)
    say(f"{result.sentence} {result.method}\nWrote {out} and {out.with_suffix('.inputs.json')}")


def launch(
    run: RunFolder = None,
    adapter: Adapters = None,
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
    from canviz.api.launch import CHECKS

    explorer, answers = opened(run, adapter), {}
    obstacles = {name: explorer.launch(model).obstacle(name) for name in check or CHECKS}
    for name, obstacle in obstacles.items():
        if obstacle and not check:
            answers[name] = {"does_not_apply": obstacle}
            say(f"{CHECKS[name].title}: {obstacle}\n", error=as_json)
            continue
        with progress_bar() as show:
            result = explorer.launch(model, show).check(name)
        answers[name] = result.to_dict()
        if not as_json:
            say(f"{CHECKS[name].title}:")
            say_result(result)
            say()
    if as_json:
        say_json({"model": explorer.pair(model)[0], "checks": answers})
