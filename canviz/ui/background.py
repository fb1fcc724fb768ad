"""Work done ahead of a viewer's next click, once the browser has had time to draw."""

import threading
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

from canviz.errors import InputError
from canviz.views.explorer import Explorer

_warmed: WeakSet[Explorer] = WeakSet()
_busy = threading.Lock()


def warm_up(explorer: Explorer) -> None:
    """The first page draws without torch. Load it, and the models, while that page is read."""
    if explorer not in _warmed:
        _warmed.add(explorer)
        later(lambda: explorer.case(0).sentences(), 2.5)


def later(work: Callable[[], object], seconds: float) -> None:
    """One job at a time, and none queued: guesses must never crowd out real requests."""

    def attempt() -> None:
        if _busy.acquire(blocking=False):
            try:
                with suppress(InputError):  # a page that needs the result will report it
                    work()
            finally:
                _busy.release()

    timer = threading.Timer(seconds, attempt)
    timer.daemon = True
    timer.start()
