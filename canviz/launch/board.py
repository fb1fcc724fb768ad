"""The app's Launch checks. They run on the server, one at a time, and their results are kept."""

import json
import logging
import platform
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue

import pandas as pd
import plotly.io

from canviz.launch import Launch
from canviz.locations import cache_folder
from canviz.report.result import Measurement
from canviz.runs.writer import write_whole

_log = logging.getLogger("canviz")


@dataclass(frozen=True)
class Kept:
    """A check's result, and a sentence on when and where it was measured."""

    result: Measurement
    origin: str


# Each is by the path at which a result is kept.
_results: dict[Path, Kept] = {}
_failures: dict[Path, str] = {}
_waiting: list[Path] = []  # the first is being measured
_queue: SimpleQueue[tuple[Launch, str, Path]] = SimpleQueue()
_starting = threading.Lock()
_worker: list[threading.Thread] = []


class Board:
    """The checks of `launch`, as all viewers see them. `key` names its run and model for good."""

    def __init__(self, launch: Launch, key: str) -> None:
        self._launch, self._folder = launch, cache_folder() / "launch" / version("canviz") / key

    def start(self, names: Iterable[str]) -> None:
        """Measure these checks afresh. Timings would suffer from company, so they queue."""
        with _starting:
            for name in names:
                if (path := self._path(name)) not in _waiting:
                    _failures.pop(path, None)
                    _waiting.append(path)
                    _queue.put((self._launch, name, path))
            if not _worker:
                _worker.append(threading.Thread(target=_work, daemon=True))
                _worker[0].start()

    def activity(self, name: str) -> str | None:
        """The word "Running" or "Waiting", if the check has been started and is not over."""
        waiting = list(_waiting)
        if self._path(name) not in waiting:
            return None
        return "Running" if waiting[0] == self._path(name) else "Waiting"

    def failure(self, name: str) -> str | None:
        """How the check failed, if its last attempt did."""
        return _failures.get(self._path(name))

    def kept(self, name: str) -> Kept | None:
        """The check's last result, even from before the server started."""
        if (path := self._path(name)) not in _results:
            with suppress(OSError, ValueError, LookupError, TypeError):  # then it is run again
                _results[path] = _parsed(path.read_bytes())
        return _results.get(path)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"


def _work() -> None:
    while True:
        _measure(*_queue.get())


def _measure(launch: Launch, name: str, path: Path) -> None:
    try:
        launch.forget(name)
        outcome = launch.attempt(name)
        if outcome.result is None:
            _failures[path] = outcome.sentence
            _log.error("The %s check failed", name, exc_info=outcome.error)
            return
        origin = f"Measured on {platform.node()}, {datetime.now():%d %b %Y at %H:%M}."
        _results[path] = kept = Kept(outcome.result, origin)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, _spelt(kept))
    except Exception:
        _log.exception("The result of the %s check cannot be kept", name)
    finally:
        _waiting.remove(path)


def _spelt(kept: Kept) -> bytes:
    result, figure = kept.result, kept.result.figure()
    stored = {
        "verdict": result.verdict(),
        "table": result.table().to_dict("list"),
        "figure": figure and figure.to_json(),
        "method": result.method,
        "recipe": result.recipe,
        "origin": kept.origin,
    }
    return json.dumps(stored).encode()


def _parsed(content: bytes) -> Kept:
    stored = json.loads(content)
    draw = stored["figure"] and partial(plotly.io.from_json, stored["figure"])
    table = pd.DataFrame(stored["table"])
    result = Measurement(stored["verdict"], table, draw, stored["method"], stored["recipe"])
    return Kept(result, stored["origin"])
