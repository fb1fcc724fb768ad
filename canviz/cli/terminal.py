"""Output for people: results on standard output, progress and warnings on standard error."""

import json
import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from canviz.errors import InputError
from canviz.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", error: bool = False) -> None:
    """Control characters in a user's text could drive the terminal, so they are blanked."""
    print(_CONTROL.sub(" ", text), file=sys.stderr if error else sys.stdout, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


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


def check_output(path: Path, overwrite: bool, signature: str) -> None:
    """An earlier output of the same command, known by its `signature`, may be replaced unasked."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise InputError(f"{path} cannot be written: give a file name in a folder that exists.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            head = file.read(2**16)
        if head and signature.encode() not in head:
            raise InputError(f"{path} already exists. Choose another --out, or pass --overwrite.")


def write_output(path: Path, content: bytes) -> None:
    """All of it or nothing."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.write_bytes(content)
        os.replace(partial, path)
    except OSError as error:
        raise InputError(f"{path} could not be written: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)
