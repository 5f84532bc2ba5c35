"""Fitted states and the features that follow from them, reachable from every worker."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fusionkit.core.cache import Cache, Memory
from fusionkit.core.components import Component, Extractor
from fusionkit.core.errors import FusionkitError, PluginError, blame
from fusionkit.core.files import atomic_file
from fusionkit.core.keys import digest, recipe
from fusionkit.core.recording import Recording
from fusionkit.core.state import State, as_state, read_state, state_digest, write_state

_features = Memory(megabytes=64, at_least=8)
_shared = Memory(megabytes=256, at_least=8)


@attrs.frozen(eq=False)
class Shared:
    """A state that tasks refer to. It reaches each worker once, through the run's folder."""

    digest: str
    folder: str | None
    at_hand: State | None = None

    def get(self) -> State:
        if self.at_hand is not None:
            return self.at_hand
        return _shared.fetch(self.digest, self._read)

    def _read(self) -> State:
        path = Path(f"{self.folder}/{self.digest}.npz")
        try:
            return read_state(path)
        except (OSError, ValueError) as error:
            raise FusionkitError(
                f"A worker cannot read {path}. All workers need the cache folder, at the same path."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.digest, self.folder, None if self.folder else self.at_hand)


@attrs.define(eq=False)
class Store:
    """`folder` is set when other processes take part. Without a `cache`, nothing is written."""

    cache: Cache | None = None
    folder: Path | None = None
    fitted: dict[Component, Shared] = attrs.Factory(dict)
    _keys: dict[Component, str] = attrs.Factory(dict)

    def share(self, state: State) -> Shared:
        state = as_state(state)
        name = state_digest(state)
        if self.folder is None or not state:
            return Shared(name, None, state)
        path = self.folder / f"{name}.npz"
        if not path.exists():
            with atomic_file(path, durable=False) as file:
                write_state(file, state)
        return Shared(name, str(self.folder), state)

    def add(self, component: Component, state: State) -> None:
        self.fitted[component] = self.share(state)

    def state(self, component: Component) -> State:
        if component not in self.fitted:
            raise PluginError(
                f"'{component.name}' was used, but no component holds it in a `uses` field."
            )
        return self.fitted[component].get()

    def key(self, component: Component) -> str:
        """Follows the code, the settings and the shared states of a component and its parts."""
        if component not in self._keys:
            shared = self.fitted.get(component)
            self._keys[component] = digest(self.unfitted_key(component), shared and shared.digest)
        return self._keys[component]

    def unfitted_key(self, component: Component) -> str:
        return recipe(component, self.key)

    def cached(self, key: tuple[object, ...], compute: Callable[[], State]) -> State:
        if self.cache is None:
            return as_state(compute())
        return self.cache.fetch(digest(*key), lambda: as_state(compute()))

    def bound(self, recording: Recording) -> Recording:
        return attrs.evolve(recording, store=self)

    def features(self, extractor: Extractor, recording: Recording) -> State:
        def extract() -> State:
            with blame(extractor.name, f"extracting from {recording.id}"):
                features = as_state(extractor.extract(self.state(extractor), recording))
                if extractor.framewise and (
                    "time" not in features
                    or any(np.shape(v)[:1] != features["time"].shape for v in features.values())
                ):
                    raise ValueError("framewise features need `time`, and a row for each frame")
            return features

        key = (self.key(extractor), recording.key)
        return _features.fetch((self.cache, key), lambda: self.cached(key, extract))
