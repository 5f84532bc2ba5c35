"""A recording as plugins see it. Nothing is read until it is asked for."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import attrs
import numpy as np

from fusionkit.core.cache import Memory
from fusionkit.core.components import Component, Degradation, Extractor
from fusionkit.core.errors import FusionkitError, blame
from fusionkit.core.keys import digest
from fusionkit.core.state import Array, State, as_state, state_digest
from fusionkit.core.waveform import FRAME_RATE, LEVEL, active_level, conditioned, resample

WORKING_RATE = 16000
_audio = Memory(megabytes=48, at_least=2)


class Audio(Protocol):
    """Where samples come from."""

    @property
    def digest(self) -> str:
        """Follows the content, the channel and the segment."""

    @property
    def size(self) -> int:
        """Roughly how many bytes it takes, for sizing batches."""

    def read(self, highest_rate: int | None) -> tuple[Array, int]:
        """A new float32 array of one channel, and its rate, lowered to `highest_rate`."""


class Fitted(Protocol):
    """Where features, and the states of fitted components, come from."""

    def key(self, component: Component) -> str: ...

    def state(self, component: Component) -> State: ...

    def features(self, extractor: Extractor, recording: Recording) -> State: ...


@attrs.frozen(eq=False)
class Recording:
    id: str
    audio: Audio | None = None
    speaker: str | None = None
    words: tuple[str, ...] | None = None
    vectors: Mapping[str, Array] = attrs.Factory(dict)
    store: Fitted | None = attrs.field(default=None, repr=False)

    @cached_property
    def key(self) -> str:
        vectors = state_digest(self.vectors) if self.vectors else ""
        return digest(self.audio and self.audio.digest, self.words, vectors)

    @property
    def history(self) -> str:
        """Like `key`, but blind to plugins' code, so that an edit there changes no random draw."""
        audio = self.audio
        return digest(audio.source.history, audio.step) if isinstance(audio, Derived) else self.key

    def waveform(self, highest_rate: int | None = WORKING_RATE) -> tuple[Array, int]:
        """Read-only samples and their rate: the file's own, unless that is above `highest_rate`.

        Digital silence and any offset are removed, and the level is standard.
        """
        if self.audio is None:
            raise FusionkitError(f"{self.id} has no audio, and the system needs some.")
        audio = self.audio

        def read() -> State:
            samples, rate = audio.read(highest_rate)
            if not isinstance(audio, Derived):
                samples = conditioned(samples, rate)
            return as_state({"samples": samples, "rate": rate})

        found = _audio.fetch((audio.digest, highest_rate), read)
        return found["samples"], int(found["rate"])

    def samples(self, rate: int) -> Array:
        """The waveform at this rate."""
        return resample(*self.waveform(max(rate, WORKING_RATE)), rate)

    def features(self, extractor: Extractor) -> State:
        """The extractor's output, computed once."""
        if isinstance(self.audio, Masked) and extractor.framewise:
            whole = self.audio.source.features(extractor)
            kept = np.isin(whole["time"], self.audio.frames)
            return {name: values[kept] for name, values in whole.items()}
        return self._store().features(extractor, self)

    def cropped(self, start: float, end: float) -> Recording:
        """A recording of its own, made of these seconds."""
        return self._derived(Cropped(self, start, end), words=None)

    def masked(self, frames: Array) -> Recording:
        """These 10 ms frames only. Frame features are sliced from the whole recording's."""
        if isinstance(self.audio, Masked):
            return self.audio.source.masked(np.intersect1d(frames, self.audio.frames))
        return self._derived(Masked(self, np.asarray(frames, np.int32)), words=None)

    def degraded(self, degradation: Degradation, seed: int) -> Recording:
        code = self._store().key(degradation)
        return self._derived(Degraded(self, degradation, code, seed), self.words)

    def _derived(self, audio: Audio, words: tuple[str, ...] | None) -> Recording:
        return attrs.evolve(self, audio=audio, words=words, vectors={})

    def _store(self) -> Fitted:
        if self.store is None:
            raise FusionkitError(f"{self.id} is not part of a run, so it has no features.")
        return self.store


@attrs.frozen(eq=False)
class Derived(ABC):
    source: Recording

    @property
    @abstractmethod
    def step(self) -> object:
        """What is done to the source."""

    @cached_property
    def digest(self) -> str:
        return digest(self.source.key, self.step)

    @property
    def size(self) -> int:
        return self.source.audio.size if self.source.audio else 0


@attrs.frozen(eq=False)
class Cropped(Derived):
    start: float
    end: float

    @property
    def step(self) -> object:
        return self.start, self.end

    def read(self, highest_rate: int | None) -> tuple[Array, int]:
        samples, rate = self.source.waveform(highest_rate)
        return _levelled(samples[int(self.start * rate) : int(self.end * rate)], rate), rate


@attrs.frozen(eq=False)
class Masked(Derived):
    frames: Array

    @property
    def step(self) -> object:
        return hashlib.sha256(self.frames.tobytes()).hexdigest()

    def read(self, highest_rate: int | None) -> tuple[Array, int]:
        samples, rate = self.source.waveform(highest_rate)
        count = len(samples) * FRAME_RATE // rate
        lengths = np.diff(np.arange(count + 1) * rate // FRAME_RATE)
        kept = np.repeat(np.isin(np.arange(count), self.frames), lengths)
        return samples[: len(kept)][kept], rate


@attrs.frozen(eq=False)
class Degraded(Derived):
    degradation: Degradation
    code: str
    seed: int

    @property
    def step(self) -> object:
        return self.degradation.name, self.seed

    @property
    def digest(self) -> str:
        return digest(self.source.key, self.step, self.code)

    def read(self, highest_rate: int | None) -> tuple[Array, int]:
        samples, rate = self.source.waveform(highest_rate)
        state = self.source._store().state(self.degradation)
        rng = np.random.default_rng([self.seed, int(self.source.history, 16)])
        return _levelled(degrade_with(self.degradation, state, samples, rate, rng), rate), rate


def degrade_with(
    degradation: Degradation, state: State, samples: Array, rate: int, rng: np.random.Generator
) -> Array:
    """`degradation.apply`, checked."""
    with blame(degradation.name, "degrading"):
        result = np.asarray(degradation.apply(state, samples, rate, rng), np.float32)
        if result.shape != samples.shape or not np.isfinite(result).all():
            raise ValueError("it must return as many samples as it was given, all finite")
    return result


def _levelled(samples: Array, rate: int) -> Array:
    return samples * np.float32(LEVEL / max(active_level(samples, rate), 1e-9))
