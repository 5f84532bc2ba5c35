"""Results kept on disk between runs, by key."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import State
from fusionkit.runtime.files import atomic_file
from fusionkit.runtime.packing import packed_parts, unpack

# Release 0.1 wrote .npz files, which count towards the limit until they are trimmed.
_ENTRY = re.compile(r"[0-9a-f]{40}\.(state|npz)|\.[0-9a-f]{32}\.partial")
_ABANDONED_SECONDS = 3 * 24 * 3600


def default_folder() -> Path:
    """The folder of the user's cache, which `FUSIONKIT_CACHE` may name."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("FUSIONKIT_CACHE") or user_cache_path("fusionkit"))


def default_limit() -> float:
    try:
        return float(os.environ.get("FUSIONKIT_CACHE_GB") or 20)
    except ValueError as error:
        raise FusionkitError("FUSIONKIT_CACHE_GB must be a number of gigabytes.") from error


@attrs.frozen
class Cache:
    """A folder of features, states and scores. Past `limit_gb`, the longest unused go."""

    folder: Path = attrs.field(factory=default_folder, converter=Path)
    limit_gb: float = attrs.Factory(default_limit)

    @property
    def runs(self) -> Path:
        """Where running commands leave what their workers need."""
        return self.folder / "fusionkit-runs"

    def path(self, key: str) -> Path:
        """The file in which this key's value is kept."""
        return self.folder / key[:2] / f"{key}.state"

    def fetch(self, key: str, compute: Callable[[], State]) -> State:
        """The stored value, or `compute()` where it is missing or damaged."""
        path = self.path(key)
        with contextlib.suppress(OSError, ValueError):
            state = unpack(path.read_bytes())
            os.utime(path)
            return state
        state = compute()
        with atomic_file(path, durable=False) as file:
            file.writelines(packed_parts(state))
        return state

    def _entries(self, shards: str = "[0-9a-f][0-9a-f]") -> Iterator[tuple[float, int, Path]]:
        """Last use, size and path. Files that fusionkit did not write are not entries."""
        for shard in self.folder.glob(f"{shards}/"):
            for entry in os.scandir(shard):
                if _ENTRY.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        yield entry.stat().st_mtime, entry.stat().st_size, Path(entry)

    def info(self) -> dict[str, Any]:
        """The folder, its size and its limit."""
        sizes = [size for _, size, _ in self._entries()]
        usage = {"entries": len(sizes), "bytes": sum(sizes), "limit_gb": self.limit_gb}
        return {"folder": str(self.folder), **usage}

    def clear(self) -> int:
        """Removes every entry, and what killed runs left. Returns the bytes freed."""
        shutil.rmtree(self.runs, ignore_errors=True)
        return attrs.evolve(self, limit_gb=0).trim()

    def trim(self) -> int:
        """Removes the entries longest unused until the rest fit. Returns the bytes freed."""
        # Keys spread evenly, so one sixteenth of a large cache shows whether it is near its limit.
        sample = [size for _, size, _ in self._entries("0[0-9a-f]")]
        roomy = len(sample) > 500 and 16 * sum(sample) < 0.6e9 * self.limit_gb
        entries = [] if roomy else list(self._entries())
        excess, freed = sum(size for _, size, _ in entries) - 1e9 * self.limit_gb, 0
        for used, size, path in sorted(entries) if excess > 0 else []:
            being_written = path.suffix == ".partial" and time.time() - used < 600
            if freed < excess and not being_written:
                path.unlink(missing_ok=True)
                freed += size
        for run in self.runs.glob("run-*/"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - run.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(run, ignore_errors=True)
        return freed
