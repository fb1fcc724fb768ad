"""Work done on a guess at a viewer's next click. It gives way to any real request."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from weakref import WeakSet

from canviz.errors import InputError
from canviz.progress import Progress
from canviz.views.explorer import Explorer

_warmed: WeakSet[Explorer] = WeakSet()
_guessing = threading.Lock()
_requests: set[object] = set()


class _GiveWayError(Exception):
    """A page is being drawn for someone."""


@contextmanager
def real_request() -> Iterator[None]:
    """While any viewer is in this block, no guess starts, and one that has started stops."""
    _requests.add(request := object())
    try:
        yield
    finally:
        _requests.discard(request)


def prepare_overview(explorer: Explorer) -> None:
    """A browser takes a second to load Streamlit. Meanwhile, work out the first page."""

    def prepare(progress: Progress) -> None:
        overview = explorer.overview()
        for step in (overview.bars_panel, lambda: overview.figure().to_json(), overview.sentences):
            progress("Preparing", 0)
            step()

    later(prepare, 0)


def warm_up(explorer: Explorer) -> None:
    """The first page draws without torch. Load it, and the models, while that page is read."""

    def load(progress: Progress) -> None:
        for model in explorer.pair():
            explorer.case(0).effects(model)
            progress("Loading", 0)
        _warmed.add(explorer)

    if explorer not in _warmed:
        later(load, 2.5)


def later(work: Callable[[Progress], object], seconds: float) -> None:
    """Try `work` after a while, if the server is idle then. It must report its progress often,
    since that is where it is stopped."""

    def give_way(task: str, done: float) -> None:
        if _requests:
            raise _GiveWayError

    def attempt() -> None:
        if not _requests and _guessing.acquire(blocking=False):
            try:
                with suppress(_GiveWayError, InputError):  # a page that needs it will report that
                    work(give_way)
            finally:
                _guessing.release()

    timer = threading.Timer(seconds, attempt)
    timer.daemon = True
    timer.start()
