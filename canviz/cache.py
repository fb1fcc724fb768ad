"""A small cache that viewers share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, cast


class Memo:
    """Keeps the most recently used results. Callers who want the same one wait for the first."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._slots: OrderedDict[Hashable, tuple[threading.Lock, list[Any]]] = OrderedDict()
        self._lock = threading.Lock()

    def get[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            computing, result = self._slots.setdefault(key, (threading.Lock(), []))
            self._slots.move_to_end(key)
            if len(self._slots) > self._size:
                self._slots.popitem(last=False)
        with computing:
            if not result:
                result.append(compute())
        return cast(T, result[0])

    def peek(self, key: Hashable) -> Any:
        """The result if it is ready, else None."""
        with self._lock:
            return next(iter(self._slots[key][1]), None) if key in self._slots else None
