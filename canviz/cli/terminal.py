"""Output for people: results on standard output, progress and warnings on standard error."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console

import canviz
from canviz.progress import Progress

if TYPE_CHECKING:
    from canviz.api.explorer import Explorer
    from canviz.api.result import Result

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", error: bool = False) -> None:
    """Control characters in a user's text could drive the terminal, so they are blanked."""
    print(_CONTROL.sub(" ", text), file=sys.stderr if error else sys.stdout, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def opened(run: Path | None, adapter: list[Path] | None = None, **options: bool) -> "Explorer":
    """Whatever an adapter's file prints goes to standard error, where it cannot spoil the JSON."""
    with redirect_stdout(sys.stderr):
        return canviz.open(run, adapter, **options)


def say_result(result: "Result") -> None:
    say(result.sentence)
    if len(result.rows):
        say_table(*result.spelt_table())
    say(result.method + f"\nTo try, in a recipe:\n{result.recipe}" * bool(result.recipe))


def say_table(header: list[str], rows: list[list[str]]) -> None:
    """The first column is aligned left, the others right."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
    for first, *others in (header, *rows):
        cells = [" " * (w - cell_len(c)) + c for c, w in zip(others, widths[1:], strict=True)]
        say("  ".join([first + " " * (widths[0] - cell_len(first)), *cells]))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. In a log, a line at each task's start and at each quarter."""
    console = Console(stderr=True)
    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn())
    display = bars.Progress(*columns, bars.TimeRemainingColumn(), console=console, transient=True)
    bar, last = display.add_task("Starting"), ("", -1)

    def show(task: str, done: float) -> None:
        nonlocal last
        if task != last[0]:
            display.reset(bar, description=task, total=1)
        display.update(bar, completed=done)
        if (task, int(done * 4)) != last and not console.is_terminal:
            say(f"{task}: {done:.0%}", error=True)
        last = task, int(done * 4)

    if console.is_terminal:
        display.start()
    try:
        yield show
    finally:
        if console.is_terminal:
            display.stop()
