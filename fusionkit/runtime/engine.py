"""Maps work over items: in this process, on local cores or on a cluster."""

import io
import logging
import math
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import attrs

from fusionkit.core.component import Component
from fusionkit.core.context import Item, Result
from fusionkit.core.errors import FusionkitError
from fusionkit.core.registry import FILE_MODULE_PREFIX, import_file
from fusionkit.runtime.feature_store import FeatureStore
from fusionkit.runtime.keys import source_digest
from fusionkit.runtime.threads import one_thread

_LOG_EVERY_SECONDS = 30
log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class Engine:
    """An open workspace: a store of features, and the workers that fill it."""

    store: FeatureStore
    progress: bool = False

    @property
    def is_parallel(self) -> bool:
        return self.store.folder is not None

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "", chunk: int = 8
    ) -> Iterator[Result]:
        """`work` on each item, in order, up to `chunk` items to a task."""
        parallel = self.is_parallel and len(items) > chunk
        results: Iterable[Result]
        results = _on_workers(work, items, chunk) if parallel else map(work, items)
        if self.progress and label and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            console = Console(stderr=True)
            results = track(results, label, len(items), console=console, transient=True)
            label = ""
        started = logged = time.monotonic()
        for done, result in enumerate(results, 1):
            if label and time.monotonic() - logged > _LOG_EVERY_SECONDS:
                log.info("%s: %.0f%%", label, 100 * done / len(items))
                logged = time.monotonic()
            yield result
        if label and (seconds := time.monotonic() - started) > 3:
            log.info("%s: %.0f s", label, seconds)


def _on_workers(
    work: Callable[[Item], Result], items: Sequence[Item], chunk: int
) -> Iterator[Result]:
    from joblib import Parallel, delayed, effective_n_jobs

    # Tasks shrink towards the end, so that the workers finish together.
    ends, workers = [0], max(effective_n_jobs(None), 1)
    while left := len(items) - ends[-1]:
        ends.append(ends[-1] + min(chunk, math.ceil(left / workers)))
    # After an error or Ctrl-C, the tasks under way finish: abandoned ones print tracebacks.
    errors: list[BaseException] = []
    tasks = (delayed(_task)(*_packed(work, items[a:b])) for a, b in pairwise(ends) if not errors)
    with _first_interrupt_into(errors):
        for results in Parallel(return_as="generator", batch_size=1)(tasks):
            if isinstance(results, FusionkitError):
                errors.append(results)
            elif not errors:
                yield from results
    if errors:
        raise errors[0]


@contextmanager
def _first_interrupt_into(errors: list[BaseException]) -> Iterator[None]:
    def defer(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        errors.append(KeyboardInterrupt())
        log.info("Finishing the tasks under way. Press Ctrl-C again to stop at once.")

    on_main_thread = threading.current_thread() is threading.main_thread()
    if ours := on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, defer)
    try:
        yield
    except BrokenExecutor:
        # A worker that is still starting dies of the interrupt.
        if not errors:
            raise
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _packed(work: object, items: object) -> tuple[dict[str, Any], bytes]:
    """A task, and the plugins that a worker must have to open it. It is sent, never stored."""
    import cloudpickle

    plugins: dict[str, Any] = {}

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, Component) and (module := type(obj).__module__) != "__main__":
                file = sys.modules[module].__file__
                plugins[f"{obj.kind} '{obj.name}'"] = (
                    module,
                    type(obj).__qualname__,
                    source_digest(type(obj)),
                    file if module.startswith(FILE_MODULE_PREFIX) else None,
                )
            return super().reducer_override(obj)

    buffer = io.BytesIO()
    Packer(buffer).dump((work, items))
    return plugins, buffer.getvalue()


def _task(plugins: dict[str, Any], task: bytes) -> list[Any] | FusionkitError:
    try:
        return _run(plugins, task)
    except FusionkitError as error:
        error.add_note(f"In a worker: {traceback.format_exc()}")
        return error


def _run(plugins: dict[str, Any], task: bytes) -> list[Any]:
    for name, (module_name, class_name, source, file) in plugins.items():
        try:
            module = import_file(Path(file)) if file else __import__(module_name, fromlist=["*"])
            cls = None if "." in class_name else getattr(module, class_name)
        except (ImportError, OSError, AttributeError) as error:
            raise FusionkitError(
                f"A worker lacks the {name} ({error}). Install the same plugins on every worker."
            ) from error
        if cls and source_digest(cls) != source:
            raise FusionkitError(f"A worker has other code for the {name}. Update or restart it.")
    work, items = pickle.loads(task)
    with one_thread:
        return [work(item) for item in items]
