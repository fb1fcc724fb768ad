"""The runs that this server has open. Viewers share them, and choose among them by key."""

import os
from pathlib import Path

import canviz
from canviz.cache import Cache
from canviz.views.explorer import Explorer

RUN_VARIABLE = "CANVIZ_RUN"
MOST_OPEN = 8

_default: list[Explorer] = []
_opened = Cache(MOST_OPEN)


def set_default(explorer: Explorer) -> None:
    """Show this run to viewers whose address names none."""
    _default[:] = [explorer]


def default_run() -> Explorer:
    """The run that was set, or else the one that the environment names, or else the demo."""
    if not _default:
        set_default(canviz.open(os.environ.get(RUN_VARIABLE)))
    return _default[0]


def open_run(path: Path) -> str:
    """Open a run folder or a recording, and return its key. Neither can hold code."""
    return keep_open(canviz.open(path))


def keep_open(explorer: Explorer) -> str:
    """Return the key by which to find this run. The one that was used longest ago makes room."""
    key = explorer.fingerprint()
    _opened.put(key, explorer)
    return key


def find(key: str) -> Explorer | None:
    """The run with this key, if it is still open."""
    found: Explorer | None = _opened.peek(key)
    return found
