"""Ctrl-C and the signals that ask a process to stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def status_after(number: int) -> int:
    """The exit status by which a shell knows that the signal `number` ended a process."""
    return 128 + number


@contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that temporary files are cleared away."""
    unhandled = [number for number in TERMINATING if signal.getsignal(number) == signal.SIG_DFL]
    with _handling(unhandled, lambda number, _: sys.exit(status_after(number))):
        yield


@contextmanager
def postponed() -> Iterator[list[int]]:
    """Hold back requests to stop until the block ends. A second Ctrl-C is not held back.

    Yields the list of the signals that are waiting, so that long work can end early.
    """
    waiting: list[int] = []

    def hold(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in waiting:
            waiting.clear()
            raise KeyboardInterrupt
        waiting.append(number)

    numbers = (signal.SIGINT, *TERMINATING)
    heeded = [n for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)]
    try:
        with _handling(heeded, hold):
            yield waiting
    finally:
        for number in waiting:
            signal.raise_signal(number)


@contextmanager
def _handling(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = ()  # only the main thread is ever interrupted
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
