"""Where work runs, and where its results are kept."""

import contextlib
import functools
import io
import logging
import pickle
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np
from threadpoolctl import threadpool_limits

from fusionkit.core.cache import Cache, default_folder, default_limit
from fusionkit.core.components import Component
from fusionkit.core.errors import FusionkitError
from fusionkit.core.keys import source_digest
from fusionkit.core.registry import FILE_MODULE_PREFIX, import_file
from fusionkit.core.store import Store

Item = TypeVar("Item")
Result = TypeVar("Result")
log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True)
class Workspace:
    """How to run. `jobs` defaults to all cores, and `cache=None` keeps nothing between runs."""

    cache: Path | None = attrs.field(
        factory=default_folder, converter=attrs.converters.optional(Path)
    )
    cache_limit_gb: float = attrs.Factory(default_limit)
    jobs: int | None = None
    cluster: str | None = None
    progress: bool = False

    @contextlib.contextmanager
    def open(self) -> Iterator["Engine"]:
        if self.jobs is not None and self.jobs < 1:
            raise FusionkitError("--jobs must be at least 1.")
        if self.cluster and self.cache is None:
            raise FusionkitError("A cluster needs a cache folder that all workers share.")
        with contextlib.ExitStack() as stack:
            # One thread per task keeps sums in one order, whatever the number of workers.
            stack.enter_context(threadpool_limits(1))
            cache = Cache(self.cache.absolute(), self.cache_limit_gb) if self.cache else None
            if cache:
                cache.folder.mkdir(0o700, parents=True, exist_ok=True)
                cache.runs.mkdir(exist_ok=True)
                stack.callback(cache.trim)
            folder = None
            if self.cluster or self.jobs != 1:
                run = tempfile.TemporaryDirectory("", "run-", cache.runs if cache else None, True)
                folder = Path(stack.enter_context(run))
                stack.enter_context(self._backend(stack))
            yield Engine(Store(cache, folder), self.progress)

    def _backend(self, stack: contextlib.ExitStack) -> Any:
        from joblib import parallel_config

        if not self.cluster:
            # joblib replaces a worker whose memory grew, as it does on loading a network.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            return parallel_config("loky", n_jobs=self.jobs or -1, inner_max_num_threads=1)
        try:
            from distributed import Client
        except ImportError as error:
            raise FusionkitError("--cluster needs fusionkit's extra `cluster`.") from error
        try:
            stack.enter_context(Client(self.cluster, timeout=10))
        except (OSError, ValueError) as error:
            raise FusionkitError(f"No scheduler answers at {self.cluster}: {error}") from error
        return parallel_config("dask", n_jobs=-1, wait_for_workers_timeout=60)


IN_PROCESS = Workspace(cache=None, jobs=1)


@attrs.frozen(eq=False)
class Engine:
    store: Store
    progress: bool = False

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "", chunk: int = 8
    ) -> Iterator[Result]:
        """`work` on each item, in order, `chunk` items to a task."""
        chunks = [items[start : start + chunk] for start in range(0, len(items), chunk)]
        results: Iterable[list[Result]]
        if self.store.folder is None or len(chunks) < 2:
            results = ([work(item) for item in part] for part in chunks)
        else:
            from joblib import Parallel, delayed

            tasks = (delayed(_run)(*_packed(work, part)) for part in chunks)
            results = Parallel(return_as="generator", batch_size=1, pre_dispatch="3*n_jobs")(tasks)
        if self.progress and label and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            results = track(
                results, label, len(chunks), console=Console(stderr=True), transient=True
            )
        started = time.monotonic()
        for part in results:
            yield from part
        if label and (seconds := time.monotonic() - started) > 3:
            log.info("%s: %.0f s", label, seconds)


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


@functools.cache
def _use_one_thread(modules_loaded: int) -> None:
    """Called again only after an import, which may have brought another thread pool."""
    threadpool_limits(1)
    # Once it has freed a block this large, glibc reuses memory and stops faulting in fresh pages.
    np.empty(31 << 20, np.uint8)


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
    _use_one_thread(len(sys.modules))
    return [work(item) for item in items]
