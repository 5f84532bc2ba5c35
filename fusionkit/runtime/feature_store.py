"""Fitted states and the features that follow from them, reachable from every worker."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fusionkit.core.calls import degrade_with
from fusionkit.core.component import Component
from fusionkit.core.errors import FusionkitError, PluginError, blame
from fusionkit.core.interfaces import Degradation, Extractor
from fusionkit.core.recording import Derived, Recording
from fusionkit.core.state import Array, State, as_state, digest, state_digest
from fusionkit.core.waveform import Sound, levelled
from fusionkit.runtime.cache import Cache
from fusionkit.runtime.files import atomic_file
from fusionkit.runtime.keys import Installation, recipe
from fusionkit.runtime.memory import Memory
from fusionkit.runtime.packing import packed_parts, unpack


@attrs.frozen(eq=False)
class SharedState:
    """A state that tasks refer to. It reaches each worker once, through the run's folder."""

    digest: str
    at_hand: State | None
    folder: str | None = None
    memory: Memory | None = None

    def get(self) -> State:
        if self.at_hand is not None:
            return self.at_hand
        assert self.memory
        return self.memory.fetch("shared", self.digest, self._read)

    def _read(self) -> State:
        path = Path(f"{self.folder}/{self.digest}.state")
        try:
            return unpack(path.read_bytes())
        except (OSError, ValueError) as error:
            raise FusionkitError(
                f"A worker cannot read {path}. All workers need the cache folder, at the same path."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        at_hand = None if self.folder else self.at_hand
        return SharedState, (self.digest, at_hand, self.folder, self.memory)


@attrs.define(eq=False)
class FeatureStore:
    """The fitted extractors and degradations of one model, and what they compute.

    `folder` is set when other processes take part. Without a `cache`, nothing is written.
    """

    cache: Cache | None = None
    folder: Path | None = None
    memory: Memory = attrs.Factory(Memory)
    installation: Installation = attrs.Factory(Installation)
    fitted: dict[Component, SharedState] = attrs.field(factory=dict, init=False)
    _keys: dict[Component, str] = attrs.field(factory=dict, init=False)

    def with_states(self, states: Mapping[Any, State]) -> "FeatureStore":
        """A store for another model, with the same cache and workers."""
        store = attrs.evolve(self)
        for component, state in states.items():
            store.add(component, state)
        return store

    def share(self, state: State) -> SharedState:
        name = state_digest(state := as_state(state))
        if self.folder is None or not state:
            return SharedState(name, state)
        if not (path := self.folder / f"{name}.state").exists():
            with atomic_file(path, durable=False) as file:
                file.writelines(packed_parts(state))
        return SharedState(name, state, str(self.folder), self.memory)

    def add(self, component: Component, state: State) -> None:
        """Takes in a fitted component, after its parts."""
        shared = self.fitted[component] = self.share(state)
        self._keys[component] = digest(self.unfitted_key(component), shared.digest)

    def state(self, component: Component) -> State:
        if component not in self.fitted:
            raise PluginError(
                f"'{component.name}' was used, but no component holds it in a `uses` field."
            )
        return self.fitted[component].get()

    def session(self, extractor: Extractor) -> State:
        state = self.state(extractor)
        with blame(extractor.name, "opening its session"):
            key = extractor, self.key(extractor)
            return self.memory.fetch("sessions", key, partial(extractor.open_session, state))

    def key(self, component: Component) -> str:
        """A key for the code, settings and shared states of a component and its parts."""
        if component not in self._keys:
            self._keys[component] = self.unfitted_key(component)
        return self._keys[component]

    def unfitted_key(self, component: Component) -> str:
        # Files and libraries can change between runs, and so matter only to the cache on disk.
        return digest(recipe(component, self.key), self.cache and self.installation.key(component))

    def cached(self, key: tuple[object, ...], compute: Callable[[], State]) -> State:
        if self.cache is None:
            return as_state(compute())
        return self.cache.fetch(self._entry(key), lambda: as_state(compute()))

    def _entry(self, key: tuple[object, ...]) -> str:
        return digest(self.installation.engine_key, *key)

    def bind(self, recording: Recording, *, labelled: bool = False) -> Recording:
        """The recording with features from this store and, unless `labelled`, with no speaker."""
        audio, speaker = recording.audio, recording.speaker if labelled else None
        if recording.store is self and recording.speaker == speaker:
            return recording
        if isinstance(audio, Derived):
            audio = attrs.evolve(audio, source=self.bind(audio.source, labelled=labelled))
        return attrs.evolve(recording, audio=audio, speaker=speaker, store=self)

    def sound(self, key: object, read: Callable[[], Sound]) -> Sound:
        return self.memory.fetch("sounds", key, read)

    def features(self, extractor: Component, recording: Recording) -> State:
        assert isinstance(extractor, Extractor)
        audio = recording.audio
        if extractor.framewise and isinstance(audio, Derived) and audio.frames is not None:
            whole = audio.source.features(extractor)
            kept = np.isin(whole["time"], audio.frames)
            return {name: values[kept] for name, values in whole.items()}

        def extract() -> State:
            with blame(extractor.name, f"extracting from {recording.id}"):
                found = extractor.extract(self.session(extractor), self.bind(recording))
                return _checked(extractor, found)

        return self._kept(extractor, recording, extract)

    def extract_batch(self, extractor: Extractor, recordings: Sequence[Recording]) -> None:
        """Computes the missing features in one call, where the extractor has a way to."""
        if not batches(extractor):
            return
        missing = [self.bind(r) for r in recordings if not self._has(extractor, r)]
        with blame(extractor.name, "extracting a batch"):
            batch = extractor.extract_batch(self.session(extractor), missing) if missing else ()
            for recording, found in zip(missing, batch, strict=True):
                self._kept(extractor, recording, partial(_checked, extractor, found))

    def _has(self, extractor: Extractor, recording: Recording) -> bool:
        key = self.key(extractor), recording.key
        return self.memory.has("features", key) or bool(
            self.cache and self.cache.path(self._entry(key)).exists()
        )

    def _kept(self, extractor: Extractor, recording: Recording, make: Callable[[], State]) -> State:
        key = self.key(extractor), recording.key
        make = partial(self.cached, key, make) if extractor.worth_caching else make
        return self.memory.fetch("features", key, make)

    def degraded(self, recording: Recording, how: Component, seed: int, alike: bool) -> Recording:
        assert isinstance(how, Degradation)
        seeds = [seed] if alike else [seed, int(_history(recording), 16)]
        step = (how.name, seed, "alike") if alike else (how.name, seed)
        audio = Derived(recording, step, partial(self._degrade, how, seeds), self.key(how))
        return attrs.evolve(recording.derived(audio), words=recording.words)

    def _degrade(self, how: Degradation, seeds: list[int], samples: Array, rate: int) -> Array:
        rng = np.random.default_rng(seeds)
        return levelled(degrade_with(how, self.state(how), samples, rate, rng), rate)


def batches(extractor: Extractor) -> bool:
    return type(extractor).extract_batch is not Extractor.extract_batch


def _history(recording: Recording) -> str:
    """Like its `key`, but blind to plugins' code, so that an edit there changes no random draw."""
    if isinstance(audio := recording.audio, Derived):
        return digest(_history(audio.source), audio.step)
    return recording.key


def _checked(extractor: Extractor, found: State) -> State:
    features = as_state(found)
    if extractor.framewise and (
        "time" not in features
        or any(np.shape(values)[:1] != features["time"].shape for values in features.values())
    ):
        raise ValueError("framewise features need `time`, and a row for each frame")
    return features
