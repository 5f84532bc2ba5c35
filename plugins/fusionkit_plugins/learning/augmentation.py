"""Cropped and degraded copies of the background. Equal settings give the same, cached, copies."""

from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np

from fusionkit import FRAME_RATE, Array, Context, Degradation, Extractor, Recording, setting, uses
from fusionkit_plugins.dsp.framing import frame_count

_MOST_PER_RECORDING = 16


@attrs.frozen
class Steps(Degradation):
    steps: tuple[Degradation, ...] = uses(["telephone", "codec"], "The degradations, in order")
    chances: tuple[float, ...] = setting((1.0,), "One for all, or one each", minimum=0, maximum=1)
    copies: int = setting(4000, "For training: the most copies of the background", minimum=1)
    seconds: tuple[float, ...] = setting(
        (2.5, 12.0), "For training: the range of a copy's length", minimum=0.5
    )
    keep: Extractor | None = uses(
        "none", "For training: the frames that copies are cut from", needs="time"
    )

    def __attrs_post_init__(self) -> None:
        if len(self.chances) not in (1, len(self.steps)):
            raise ValueError("`chances` needs one value, or one for each step.")

    def draw(self, rng: np.random.Generator) -> Array:
        """Which steps apply this time."""
        return np.asarray(rng.random(len(self.steps)) < self.chances)

    def training_copies(self, context: Context) -> tuple[list[Recording], Array]:
        """Equally many for each speaker, and copies × steps: what each has been through."""
        speakers: dict[str | None, list[Recording]] = {}
        for recording in context.background:
            speakers.setdefault(recording.speaker, []).append(recording)
        each = min(-(-self.copies // len(speakers)), _MOST_PER_RECORDING * 4)
        times = context.map(partial(_usable_frames, self.keep), context.background, 32)
        usable = {r.key: time for r, time in zip(context.background, times, strict=True)}
        copies, applied = [], []
        for own in speakers.values():
            for number in range(min(each, _MOST_PER_RECORDING * len(own))):
                source = own[number % len(own)]
                if len(usable[source.key]) >= FRAME_RATE:
                    rng = np.random.default_rng([context.seed, number, int(source.key, 16)])
                    applied.append(chosen := self.draw(rng))
                    copy = _excerpt(source, usable[source.key], self.seconds, rng)
                    for step in np.flatnonzero(chosen):
                        copy = copy.degraded(self.steps[step], number)
                    copies.append(copy)
        return copies, np.array(applied, bool).reshape(len(copies), len(self.steps))


def _usable_frames(keep: Extractor | None, recording: Recording) -> Array:
    if keep:
        return np.asarray(recording.features(keep)["time"])
    return np.arange(frame_count(*recording.waveform()), dtype=np.int32)


def _excerpt(
    source: Recording, time: Array, seconds: Sequence[float], rng: np.random.Generator
) -> Recording:
    length = min(seconds) * (max(seconds) / min(seconds)) ** rng.random()
    count = min(int(length * FRAME_RATE), len(time))
    start = rng.integers(len(time) - count + 1)
    return source.masked(time[start : start + count]).cropped(0, count / FRAME_RATE)
