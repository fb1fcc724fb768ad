"""Results that viewers share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from cachetools import Cache as Store
from cachetools import LRUCache, cached


class Cache:
    """Keeps the most recently used results. Callers who want the same one wait for the first."""

    def __init__(self, size: int) -> None:
        self._results: LRUCache[Hashable, Any] = LRUCache(size)
        self._lock = threading.Condition()
        keeping = cached(self._results, key=lambda key, _: key, condition=self._lock)
        self._get: Callable[..., Any] = keeping(lambda _, compute: compute())

    def get[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result kept under `key`, which `compute` makes if there is none."""
        result: T = self._get(key, compute)
        return result

    def put(self, key: Hashable, result: object) -> None:
        """Keep `result` under `key`, in place of any earlier one."""
        with self._lock:
            self._results[key] = result

    def drop(self, key: Hashable) -> None:
        """Forget the result under `key`, if there is one."""
        with self._lock:
            self._results.pop(key, None)

    def peek(self, key: Hashable) -> Any:
        """The result if it is ready, else None."""
        with self._lock:
            return self._results.get(key)

    def items(self) -> list[tuple[Any, Any]]:
        """Each key and its result. Looking at them counts as no use."""
        with self._lock:
            return [(key, Store.__getitem__(self._results, key)) for key in self._results]
