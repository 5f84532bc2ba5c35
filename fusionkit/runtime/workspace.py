"""Where work runs, and where its results are kept."""

import contextlib
import signal
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from fusionkit.core.errors import FusionkitError
from fusionkit.runtime.cache import Cache, default_folder, default_limit
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.feature_store import FeatureStore
from fusionkit.runtime.threads import one_thread


@attrs.frozen(kw_only=True)
class Workspace:
    """Where work runs. `jobs` defaults to all cores, and `cache=None` keeps no results."""

    cache: Path | None = attrs.field(
        factory=default_folder, converter=attrs.converters.optional(Path)
    )
    cache_limit_gb: float = attrs.Factory(default_limit)
    jobs: int | None = None
    cluster: str | None = None
    progress: bool = False

    def open_cache(self) -> Cache | None:
        """The cache, if it has one."""
        if self.cache is None:
            return None
        self.cache.mkdir(0o700, parents=True, exist_ok=True)
        return Cache(self.cache.absolute(), self.cache_limit_gb)

    @contextlib.contextmanager
    def open(self) -> Iterator["Engine"]:
        """A context in which the workers run."""
        if self.jobs is not None and self.jobs < 1:
            raise FusionkitError("--jobs must be at least 1.")
        if self.cluster and self.cache is None:
            raise FusionkitError("A cluster needs a cache folder that all workers share.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(one_thread)
            if cache := self.open_cache():
                cache.runs.mkdir(exist_ok=True)
                stack.callback(cache.trim)
            folder = None
            if self.cluster or self.jobs != 1:
                run = tempfile.TemporaryDirectory("", "run-", cache.runs if cache else None, True)
                folder = Path(stack.enter_context(run))
                stack.enter_context(self._backend(stack))
            yield Engine(FeatureStore(cache, folder), self.progress)

    def _backend(self, stack: contextlib.ExitStack) -> Any:
        from joblib import parallel_config

        if not self.cluster:
            # joblib replaces a worker whose memory grew a lot, as it does on a long recording.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            return parallel_config(
                "loky", n_jobs=self.jobs or -1, inner_max_num_threads=1, initializer=_start_worker
            )
        try:
            from distributed import Client
        except ImportError as error:
            raise FusionkitError("--cluster needs fusionkit's extra `cluster`.") from error
        try:
            stack.enter_context(Client(self.cluster, timeout=10))
        except (OSError, ValueError) as error:
            raise FusionkitError(f"No scheduler answers at {self.cluster}: {error}") from error
        return parallel_config("dask", n_jobs=-1, wait_for_workers_timeout=60)


def _start_worker() -> None:
    # On Ctrl-C, the main process stops the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


IN_PROCESS = Workspace(cache=None, jobs=1)
