"""canviz explains click-through models that read a user's behaviour history."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from canviz.errors import InputError
from canviz.locations import DEMO

if TYPE_CHECKING:
    from canviz.api.explorer import Explorer

__all__ = ["InputError", "open"]


def open(run: str | PathLike[str] | None = None) -> "Explorer":
    """Open a run folder, or the demo."""
    # Late, so that importing canviz costs nothing.
    from canviz.api.explorer import Explorer
    from canviz.runs.run import Run

    return Explorer(Run(DEMO if run is None else Path(run).expanduser()))
