"""The runs that this server has open. Viewers share them, and choose among them by key."""

import os
from functools import lru_cache
from pathlib import Path

import canviz
from canviz.cache import Cache
from canviz.errors import InputError
from canviz.report.wording import shortened
from canviz.ui import access
from canviz.views import saved_runs
from canviz.views.explorer import Explorer

RUN_VARIABLE = "CANVIZ_RUN"
MOST_OPEN = 8

_default: list[Explorer] = []
_opened = Cache(MOST_OPEN)
_key_of = lru_cache(1)(saved_runs.key_of)


def set_default(explorer: Explorer) -> None:
    """Show this run to viewers whose address names none."""
    _default[:] = [explorer]


def default_run() -> Explorer:
    """The run that was set, or else the one that the environment names, or else the demo."""
    if not _default:
        set_default(canviz.open(os.environ.get(RUN_VARIABLE)))
    return _default[0]


def open_run(path: Path) -> str:
    """Open a run's folder or zip, or a recording, and return its key. None can hold code."""
    key = keep_open(canviz.open(path))
    saved_runs.remember(key, path.expanduser())
    return key


def keep_open(explorer: Explorer) -> str:
    """Return the key by which to find this run. The one that was used longest ago makes room."""
    key = saved_runs.key_of(explorer)
    _opened.put(key, explorer)
    return key


def find(key: str) -> Explorer:
    """The run with this key, opened again if need be. A shared app opens nothing by itself."""
    found: Explorer | None = _opened.peek(key)
    if found is None and _default and key == _key_of(_default[0]):
        return _default[0]
    return found or _opened.get(key, lambda: _reopened(key))


def open_runs() -> dict[str, str]:
    """The name of each open run, by its key. The default run is first, and its key is empty."""
    runs: dict[str, Explorer] = {"": default_run()} | dict(sorted(_opened.items()))
    return {
        key: shortened(run.run.name or run.about.title, 40) + ("" if key else " (first)")
        for key, run in runs.items()
    }


def _reopened(key: str) -> Explorer:
    found = None if access.is_shared() else saved_runs.reopen(key)
    if found is None:
        raise InputError(
            f"This link is to the run “{shortened(key, 60)}”, which this server cannot find. It "
            "may have been moved or trained again, or be a model that was opened from Python."
        )
    return found
