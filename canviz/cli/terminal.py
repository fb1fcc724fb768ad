"""Output for people: results on standard output, progress and warnings on standard error."""

import codecs
import io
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
    from canviz.report.result import Measurement
    from canviz.views.explorer import Explorer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")

# These set the direction of all that follows them on a line, canviz's own words included.
_DIRECTION = re.compile(r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_IN_ASCII = {
    "→": "->",
    "←": "<-",
    "−": "-",
    "–": "-",
    "—": "-",
    "×": "x",
    "±": "+/-",
    "…": "...",
    "≥": ">=",
    "≤": "<=",
    "≈": "~",
    "“": '"',
    "”": '"',
    "‘": "'",
    "’": "'",
    "·": "-",
}


def say(text: str = "", error: bool = False) -> None:
    """Print `text` on standard output or, with `error`, on standard error."""
    print(_harmless(text), file=sys.stderr if error else sys.stdout, flush=True)


def tolerate_any_encoding() -> None:
    """Spell out what the output's encoding lacks. On Windows, a file gets cp1252 or GBK."""
    codecs.register_error("canviz-spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="canviz-spell")


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(sign, ascii(sign)[1:-1]) for sign in lacking), error.end


def _harmless(text: str) -> str:
    """Control characters in a user's text could drive the terminal, so they are blanked."""
    return _DIRECTION.sub("", _CONTROL.sub(" ", text))


def say_json(value: object) -> None:
    """Print `value` as JSON, in ASCII."""
    print(json.dumps(value, indent=1, allow_nan=False))


def opened(
    run: Path | None, adapter: list[Path] | None = None, output: str | None = None
) -> Explorer:
    """Whatever an adapter's file prints goes to standard error, where it cannot spoil the JSON."""
    with redirect_stdout(sys.stderr):
        return canviz.open(run, adapter, output)


def say_result(result: Measurement) -> None:
    """Print a check's `result`: its verdict, table, method and any recipe."""
    from canviz.report.result import spelt_table

    say(result.verdict())
    if len(table := result.table()):
        say_table(*spelt_table(table))
    say(result.method)
    if result.recipe:
        say(f"To try, in a recipe:\n{result.recipe}")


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
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
    )
    display = bars.Progress(*columns, bars.TimeRemainingColumn(), console=console, transient=True)
    bar, last = display.add_task("Starting"), ("", -1)

    def show(task: str, done: float) -> None:
        nonlocal last
        if task != last[0]:
            display.reset(bar, description=_harmless(task), total=1)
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
