"""What degradations share: drawing settings, mixing at an SNR, and sources of sound."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy.fft

from fusionkit import Array, Context, FusionkitError, Recording, State, active_level, resample

_RATE = 16000


def draw(values: Sequence[float], rng: np.random.Generator) -> float:
    """One value is itself. Two are the ends of a range."""
    return float(rng.uniform(min(values), max(values)))


def scaled_to(noise: Array, speech: Array, rate: int, snr: float) -> Array:
    """The noise, `snr` dB below the speech's active level."""
    gain = active_level(speech, rate) * 10 ** (-snr / 20) / (np.sqrt(np.mean(noise**2)) + 1e-12)
    return np.asarray(noise * np.float32(gain))


def filtered(samples: Array, rate: int, hertz: Array, decibels: Array) -> Array:
    """With these gains, interpolated, and no delay."""
    size = scipy.fft.next_fast_len(len(samples) + rate // 8, real=True)
    gains = 10 ** (np.interp(np.fft.rfftfreq(size, 1 / rate), hertz, decibels) / 20)
    spectrum = scipy.fft.rfft(samples, size) * gains.astype(np.float32)
    return np.asarray(scipy.fft.irfft(spectrum, size)[: len(samples)])


def coloured(samples: Array, rate: int, rng: np.random.Generator, slope: float = 0.0) -> Array:
    """With a random smooth spectrum, tilted by `slope` dB per octave."""
    hertz = np.geomspace(40, 8000, 10)
    return filtered(samples, rate, hertz, slope * np.log2(hertz / 500) + rng.normal(0, 4, 10))


def synthetic_noise(length: int, rate: int, rng: np.random.Generator) -> Array:
    """From white to brown, and from steady to gusty."""
    noise = coloured(rng.standard_normal(length, np.float32), rate, rng, rng.uniform(-6, 0.5))
    knots = rng.normal(0, rng.uniform(0, 0.5), 2 + int(length / rate * rng.uniform(0.3, 6)))
    swell = np.interp(np.linspace(0, len(knots) - 1, length), range(len(knots)), np.exp(knots))
    return np.asarray(noise * swell, np.float32)


def collect(context: Context, recordings: Sequence[Recording], seconds: float) -> State:
    """Excerpts of up to 200 recordings, `seconds` in all, end to end."""
    chosen = [recordings[number] for number in context.rng.permutation(len(recordings))[:200]]
    clips = list(context.map(partial(_excerpt, seconds / max(len(chosen), 1)), chosen))
    return (
        {"sound": np.concatenate(clips), "ends": np.cumsum([len(c) for c in clips])}
        if clips
        else {}
    )


def _excerpt(seconds: float, recording: Recording) -> Array:
    samples, length = recording.samples(_RATE), int(seconds * _RATE)
    start = max(len(samples) - length, 0) // 2
    return samples[start : start + length].astype(np.float16)


def voices(context: Context) -> State:
    if not context.background:
        raise FusionkitError("Babble and crosstalk need other voices. Give some with --voices.")
    return collect(context, context.background, 600)


def played(clips: State, length: int, rate: int, rng: np.random.Generator) -> Array:
    """One of the collected clips from a random place, looped, a little faster or slower."""
    bounds = np.r_[0, clips["ends"]]
    number = rng.integers(len(clips["ends"]))
    clip = clips["sound"][bounds[number] : bounds[number + 1]]
    source_rate = int(_RATE * rng.choice([0.9, 1.0, 1.1]))
    needed = length * source_rate // rate + 64
    looped = np.resize(np.roll(clip, rng.integers(len(clip))), needed).astype(np.float32)
    return np.resize(resample(looped, source_rate, rate), length)


def ambience(clips: State, length: int, rate: int, rng: np.random.Generator) -> Array:
    """Recorded noise, recoloured, or at times synthetic noise; always that without any clips."""
    if clips and rng.random() < 0.7:
        return coloured(played(clips, length, rate, rng), rate, rng)
    return synthetic_noise(length, rate, rng)


def gate(length: int, rate: int, seconds: Sequence[float], rng: np.random.Generator) -> Array:
    """Ones and zeros in turn, each lasting a draw from `seconds`."""
    count = int(length / rate / min(seconds)) + 2
    lengths = np.ceil(rng.uniform(min(seconds), max(seconds), count) * rate).astype(int)
    return np.repeat((np.arange(count) + rng.integers(2)) % 2 == 0, lengths)[:length]
