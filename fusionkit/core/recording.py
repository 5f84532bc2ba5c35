"""A recording as plugins see it. Nothing is read until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Protocol

import attrs
import numpy as np

from fusionkit.core.component import Component
from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array, State, digest, state_digest
from fusionkit.core.waveform import (
    FRAME_RATE,
    Sound,
    Span,
    conditioned,
    file_spans,
    file_times,
    levelled,
    only_frames,
    resample,
)

WORKING_RATE = 16000


class Audio(Protocol):
    """A source of samples: one channel of a file or array, cut to a selection in its own time."""

    @property
    def digest(self) -> str:
        """A checksum of the content and the selection."""

    @property
    def size(self) -> int:
        """Roughly how many bytes it takes, for sizing batches."""

    def read(self, highest_rate: int | None) -> Sound:
        """New float32 samples, at a rate of at most `highest_rate`."""


class Store(Protocol):
    """What computes a recording's sound and features once, with the fitted components."""

    def sound(self, key: object, read: Callable[[], Sound]) -> Sound: ...

    def features(self, extractor: Component, recording: Recording) -> State: ...

    def degraded(
        self, recording: Recording, how: Component, seed: int, alike: bool
    ) -> Recording: ...


@attrs.frozen(eq=False)
class Recording:
    """One person's speech: audio, a transcript or precomputed vectors.

    `speaker` is known only in the training data that `fit` is given. `id` is for messages.
    """

    id: str
    audio: Audio | None = None
    speaker: str | None = None
    words: tuple[str, ...] | None = None
    vectors: Mapping[str, Array] = attrs.Factory(dict)
    store: Store | None = attrs.field(default=None, repr=False)

    @cached_property
    def key(self) -> str:
        """A checksum of the content."""
        vectors = state_digest(self.vectors) if self.vectors else ""
        return digest(self.audio and self.audio.digest, self.words, vectors)

    def sound(self, highest_rate: int | None = WORKING_RATE) -> Sound:
        """The selected audio without digital silence or offset, and at a standard level."""
        if (audio := self.audio) is None:
            raise FusionkitError(f"{self.id} has no audio, and the system needs some.")

        def read() -> Sound:
            sound = audio.read(highest_rate)
            sound = sound if isinstance(audio, Derived) else conditioned(sound)
            sound.samples.flags.writeable = False
            return sound

        return self.store.sound((audio.digest, highest_rate), read) if self.store else read()

    def waveform(self, highest_rate: int | None = WORKING_RATE) -> tuple[Array, int]:
        """Read-only samples and their rate: the file's own, unless that is above `highest_rate`."""
        return self.sound(highest_rate)[:2]

    def samples(self, rate: int) -> Array:
        """The waveform at this rate."""
        return resample(*self.waveform(max(rate, WORKING_RATE)), rate)

    def features(self, extractor: Component) -> State:
        """The extractor's output, computed once."""
        return self._store().features(extractor, self)

    def cropped(self, start: float, end: float) -> Recording:
        """A recording of its own, made of these seconds of the waveform."""
        return self.derived(
            Derived(self, (start, end), partial(_crop, start, end), crop=(start, end))
        )

    def masked(self, frames: Array) -> Recording:
        """These 10 ms frames only. Frame features are sliced from the whole recording's."""
        if isinstance(self.audio, Derived) and self.audio.frames is not None:
            return self.audio.source.masked(np.intersect1d(frames, self.audio.frames))
        frames = np.asarray(frames, np.int32)
        step = state_digest({"frames": frames})
        return self.derived(Derived(self, step, partial(only_frames, frames), frames=frames))

    def degraded(self, degradation: Component, seed: int, *, alike: bool = False) -> Recording:
        """A copy through a degradation. Random draws follow the seed and the content, or with
        `alike` the seed alone, so that several recordings can share one condition."""
        return self._store().degraded(self, degradation, seed, alike)

    def derived(self, audio: Derived) -> Recording:
        return attrs.evolve(self, audio=audio, words=None, vectors={})

    def _store(self) -> Store:
        if self.store is None:
            raise FusionkitError(f"{self.id} is not part of a run, so it has no features.")
        return self.store


@attrs.frozen(eq=False)
class Derived:
    """Audio made from another recording's. `step` names the change, and `code` its plugin's key."""

    source: Recording
    step: object
    change: Callable[[Array, int], Array]
    code: str = ""
    frames: Array | None = None
    crop: Span | None = None

    @cached_property
    def digest(self) -> str:
        return digest(self.source.key, self.step, self.code)

    @property
    def size(self) -> int:
        return self.source.audio.size if self.source.audio else 0

    def read(self, highest_rate: int | None) -> Sound:
        sound = self.source.sound(highest_rate)
        spans = file_times(sound, *self.crop) if self.crop else sound.spans
        if self.frames is not None:
            # A frame's edge that is no neighbour's begins or ends a stretch.
            edges = np.setxor1d(self.frames, self.frames + 1)
            spans = file_spans(sound, edges.reshape(-1, 2) / FRAME_RATE)
        return sound._replace(samples=self.change(sound.samples, sound.rate), spans=spans)


def _crop(start: float, end: float, samples: Array, rate: int) -> Array:
    return levelled(samples[int(start * rate) : int(end * rate)], rate)
