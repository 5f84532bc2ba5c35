"""What a process keeps at hand for one run or one `Recognizer`."""

import threading
import uuid
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any, Literal, TypeVar

from cachetools import LRUCache

from fusionkit.core.state import leaves
from fusionkit.core.waveform import Sound

Value = TypeVar("Value")
Shelf = Literal["sounds", "features", "shared", "sessions"]


class Memory:
    """Bounded caches that threads may share. A worker has its own for the run that it serves."""

    def __init__(self, name: str = "") -> None:
        self._name, self._lock = name or uuid.uuid4().hex, threading.Lock()
        self._shelves: dict[Shelf, LRUCache[Hashable, Any]] = {
            "sounds": _bounded(megabytes=48, at_least=2),
            "features": _bounded(megabytes=64, at_least=8),
            "shared": _bounded(megabytes=256, at_least=8),
            "sessions": LRUCache(64),
        }

    def has(self, shelf: Shelf, key: Hashable) -> bool:
        with self._lock:
            return key in self._shelves[shelf]

    def fetch(self, shelf: Shelf, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            value: Value | None = self._shelves[shelf].get(key)
        if value is None:
            value = compute()
            with self._lock:
                self._shelves[shelf][key] = value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return _memory_of_run, (self._name,)


@lru_cache(maxsize=1)
def _memory_of_run(name: str) -> Memory:
    """On a worker, one task's memory serves the next, until another run's task arrives."""
    return Memory(name)


def _bounded(megabytes: int, at_least: int) -> LRUCache[Hashable, Any]:
    """The newest `at_least` stay, however large."""
    return LRUCache(megabytes << 20, partial(_size, (megabytes << 20) // at_least))


def _size(most: int, value: Any) -> int:
    state = {"samples": value.samples} if isinstance(value, Sound) else value
    return min(most, sum(array.nbytes + 200 for _, array in leaves(state)) or 200)
