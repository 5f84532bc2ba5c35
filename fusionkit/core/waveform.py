"""Brings samples to one form, so that gain, offset and padding cannot change a result."""

from typing import NamedTuple, TypeAlias

import numpy as np
import soxr

from fusionkit.core.errors import UnusableAudioError
from fusionkit.core.state import Array

FRAME_RATE = 100
MIN_SECONDS = 0.25
LEVEL = 0.05
_SILENCE_FRAMES = 10
_ACTIVE_DECIBELS = 25
Span: TypeAlias = tuple[float, float]


class Sound(NamedTuple):
    """One channel of samples. `notes` tell the user what was odd about the file.

    `spans` are the stretches of the file, in seconds, that the samples come from, end to end.
    Without any, the samples' time is the file's.
    """

    samples: Array
    rate: int
    notes: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()


def file_times(sound: Sound, start: float, end: float) -> tuple[Span, ...]:
    """The stretches of the file that these seconds of the sound come from."""
    return file_spans(sound, np.array([[start, end]]))


def file_spans(sound: Sound, stretches: Array) -> tuple[Span, ...]:
    """The same for many stretches of the sound: rows of start and end, in order and apart."""
    spans = np.array(sound.spans or [(0, len(sound.samples) / sound.rate)], float)
    joins = np.r_[0, np.cumsum(spans[:, 1] - spans[:, 0])]
    cuts = np.union1d(joins.round(9), np.clip(stretches, 0, joins[-1]).round(9))
    pieces = np.c_[cuts[:-1], cuts[1:]]
    pieces = pieces[np.searchsorted(np.ravel(stretches), pieces.mean(1)) % 2 == 1]
    source = np.searchsorted(joins[1:-1], pieces.mean(1))
    times = (pieces + (spans[source, 0] - joins[source])[:, None]).round(6)
    return tuple((start, end) for start, end in times.tolist() if start < end)


def resample(samples: Array, rate: int, new_rate: int) -> Array:
    """The samples at another rate."""
    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def frames_of(samples: Array, rate: int) -> Array:
    """A view of the samples in rows of 10 ms."""
    hop = round(rate / FRAME_RATE)
    return samples[: len(samples) // hop * hop].reshape(-1, hop)


def frame_powers(samples: Array, rate: int) -> Array:
    """The mean square of the samples in each 10 ms frame."""
    frames = frames_of(samples, rate)
    return np.asarray(np.einsum("ij,ij->i", frames, frames) / frames.shape[1])


def active_frames(powers: Array) -> Array:
    """The frames within 25 dB of the loud ones, where a click or two do not count as loud."""
    loud = np.percentile(powers, 99) if len(powers) else 0
    return np.asarray(powers > loud * 10 ** (-_ACTIVE_DECIBELS / 10))


def active_level(samples: Array, rate: int) -> float:
    """The RMS of the active frames, which pauses do not lower."""
    powers = frame_powers(samples, rate)
    active = powers[active_frames(powers)]
    return float(np.sqrt(active.mean())) if len(active) else 0.0


def levelled(samples: Array, rate: int) -> Array:
    """A copy at the standard level."""
    return samples * np.float32(LEVEL / max(active_level(samples, rate), 1e-9))


def only_frames(frames: Array, samples: Array, rate: int) -> Array:
    """The samples of these 10 ms frames, end to end."""
    count = len(samples) * FRAME_RATE // rate
    lengths = np.diff(np.arange(count + 1) * rate // FRAME_RATE)
    kept = np.repeat(np.isin(np.arange(count), frames), lengths)
    return np.asarray(samples[: len(kept)][kept])


def conditioned(sound: Sound) -> Sound:
    """The sound without digital silence or offset, at the standard level. It is overwritten."""
    samples, rate = sound.samples, sound.rate
    if len(samples) < MIN_SECONDS * rate:
        raise UnusableAudioError(f"it is too short ({len(samples) / rate:.2f} s)")
    low, high = samples.min(), samples.max()
    if not np.isfinite(low) or not np.isfinite(high):
        raise UnusableAudioError("it holds samples that are not numbers")
    if low == high:
        raise UnusableAudioError("it is silent: every sample is the same")
    samples /= max(-low, high)
    sound = _without_digital_silence(sound)
    samples = sound.samples
    if len(samples) < MIN_SECONDS * rate:
        raise UnusableAudioError("it is digital silence but for a moment")
    samples -= samples.mean(dtype=np.float64)
    samples *= LEVEL / max(active_level(samples, rate), 1e-9)
    return sound


def _flat(frames: Array) -> Array:
    return np.asarray(np.ptp(frames, axis=1) < 1e-5)


def _without_digital_silence(sound: Sound) -> Sound:
    samples, frames = sound.samples, frames_of(sound.samples, sound.rate)
    if not _flat(frames[::_SILENCE_FRAMES]).any():
        return sound
    edges = np.flatnonzero(np.diff(_flat(frames), prepend=False, append=False)).reshape(-1, 2)
    edges = edges[edges[:, 1] - edges[:, 0] >= _SILENCE_FRAMES]
    if not len(edges):
        return sound
    kept = np.r_[0, edges.ravel(), len(frames)].reshape(-1, 2) * frames.shape[1]
    # Closing the gaps in place spares a second copy of a long recording.
    length = 0
    for start, end in kept:
        samples[length : length + end - start] = samples[start:end]
        length += end - start
    return sound._replace(samples=samples[:length], spans=file_spans(sound, kept / sound.rate))
