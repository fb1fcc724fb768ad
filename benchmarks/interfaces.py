"""Each command and each call of the Python API, on the demo and on a million cases."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import canviz
from benchmarks.common import record
from benchmarks.generated import million_run
from canviz.locations import DEMO

EXAMPLE = Path(__file__).parents[1] / "docs" / "examples"
CALLS = {
    "case.sentences, loading the models": lambda run: run.case(1).sentences(),
    "case.sentences": lambda run: run.case(20).sentences(),
    "case.behaviours": lambda run: run.case(20).behaviours(),
    "case.what_if": lambda run: run.case(20).what_if(hide=[0]).sentences(),
    "cases": lambda run: run.cases("Confidently wrong"),
    "gates": lambda run: run.gates().figure(),
    "gates, on a slice": lambda run: run.gates(where="Candidate: in the history").table(),
    "heads": lambda run: run.heads().figure(),
    "attention": lambda run: run.attention().checks(),
    "compare": lambda run: run.compare().to_dict(),
    "report": lambda run: run.report(),
}


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return round(time.perf_counter() - began, 2)


def command(*words: object) -> None:
    done = subprocess.run(
        [sys.executable, "-m", "canviz", *map(str, words)], capture_output=True, check=False
    )
    if done.returncode > 1:
        raise RuntimeError(done.stderr)


def commands(run: Path, folder: str) -> dict[str, float]:
    flags = {
        "evaluate --brief": [],
        "evaluate": [],
        "explain": ["--case", 20],
        "check": [],
        "report": ["--out", f"{folder}/report.html"],
        "export": ["--out", f"{folder}/can.onnx"],
    }
    return {name: seconds(command, *name.split(), run, *own) for name, own in flags.items()}


def calls(path: Path) -> dict[str, float]:
    run = canviz.open(path)
    return {"open": seconds(canviz.open, path)} | {
        name: seconds(call, run) for name, call in CALLS.items()
    }


def launch_checks() -> dict[str, float]:
    demo = canviz.open()
    found = {name: seconds(demo.launch().check, name) for name in demo.launch().available()}
    return found | {"static": seconds(demo.launch("can-fields").check, "static")}


def adapted() -> dict[str, float]:
    """The hand-written CAN of the examples, on its 2,000 rows."""
    run = canviz.open(adapter=EXAMPLE / "handwritten_can.py")
    named = ("case.sentences", "case.behaviours", "gates", "heads", "attention")
    return {name: seconds(CALLS[name], run) for name in named}


def main() -> None:
    runs = {"demo": DEMO, "million": million_run()}
    with tempfile.TemporaryDirectory() as folder:
        by_command = {name: commands(run, folder) for name, run in runs.items()}
    record("commands_s", {"--help": seconds(command, "--help")} | by_command)
    record("python_s", {name: calls(run) for name, run in runs.items()} | {"adapted": adapted()})
    record("launch_checks_s", launch_checks())


if __name__ == "__main__":
    main()
