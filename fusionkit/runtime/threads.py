"""Keeps the numerical libraries on one thread while fusionkit computes."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


class _OneThread(ContextDecorator):
    """One thread for each task keeps sums in one order, whatever the number of workers.

    Some libraries have a limit for each thread, which each caller sets and restores. Others have
    one for the process, which the first caller to enter sets and the last to leave restores. That
    is done from a spare thread, so that it reaches only the libraries of the second sort.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shared_limit: Any = None
        self._own_limits: dict[int, list[ExitStack]] = {}

    def __enter__(self) -> None:
        with self._lock:
            if not self._own_limits:
                self._libraries = _loaded_libraries(len(sys.modules))
                self._shared_limit = _in_spare_thread(lambda: self._libraries.limit(limits=1))
            own = self._own_limits.setdefault(threading.get_ident(), [])
            own.append(stack := ExitStack())
            stack.enter_context(self._libraries.limit(limits=1))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            own = self._own_limits[threading.get_ident()]
            own.pop().close()
            if not own:
                del self._own_limits[threading.get_ident()]
            if not self._own_limits:
                _in_spare_thread(self._shared_limit.restore_original_limits)


@lru_cache(1)
def _loaded_libraries(module_count: int) -> Any:
    """Finding them takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def _in_spare_thread(work: Any) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


one_thread = _OneThread()
