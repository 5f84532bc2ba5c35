"""Windows on the 10 ms grid that all frame features share, and mel spectra."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from fusionkit import FRAME_RATE, Array

_BLOCK_FRAMES = 512


def frame_count(samples: Array, rate: int) -> int:
    return len(samples) * FRAME_RATE // rate


def windows(samples: Array, rate: int, length: int, time: Array | None = None) -> Iterator[Array]:
    """Blocks of windows, each centred on its frame. There is at least one, perhaps empty."""
    time = np.arange(frame_count(samples, rate)) if time is None else time.astype(np.int64)
    if len(samples) < length:
        samples = np.pad(samples, (0, length - len(samples)))
    centres = (2 * time + 1) * rate // (2 * FRAME_RATE)
    starts = np.clip(centres - length // 2, 0, len(samples) - length)
    view = sliding_window_view(samples, length)
    for first in range(0, max(len(starts), 1), _BLOCK_FRAMES):
        yield view[starts[first : first + _BLOCK_FRAMES]]


def power_spectra(frames: Array, window: Array, size: int) -> Array:
    padded = np.zeros((len(frames), size), np.float32)
    np.multiply(frames, window, out=padded[:, : len(window)])
    spectra = scipy.fft.rfft(padded)
    return np.asarray(np.square(spectra.real) + np.square(spectra.imag))


@cache
def filter_bank(rate: int, size: int, bands: int, low: float, high: float, mel: bool) -> Array:
    """Bins × bands: triangles, evenly spaced in mels or in hertz."""
    edges = np.linspace(low, high, bands + 2)
    if mel:
        edges = np.geomspace(700 + low, 700 + high, bands + 2) - 700
    hertz = np.fft.rfftfreq(size, 1 / rate)
    triangles = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.array(triangles, np.float32).T


def log_bands(
    samples: Array,
    rate: int,
    *,
    bands: int = 24,
    low: float = 100.0,
    high: float = 3800.0,
    mel: bool = True,
    emphasis: float = 0.0,
) -> Array:
    """Frames × bands: natural-log energies in 25 ms Hamming windows."""
    length = rate // 40
    size = 1 << (length - 1).bit_length()
    window = np.hamming(length).astype(np.float32)
    bank = filter_bank(rate, size, bands, low, high, mel)
    # Pre-emphasis as a gain on each bin spares a pass over the samples.
    tilt = 1 + emphasis**2 - 2 * emphasis * np.cos(np.linspace(0, np.pi, len(bank)))
    bank = bank * tilt[:, None].astype(np.float32)
    blocks = [power_spectra(block, window, size) @ bank for block in windows(samples, rate, length)]
    energies = np.concatenate(blocks)
    energies += 1e-8
    return np.asarray(np.log(energies, out=energies))


def cosine_basis(bands: int, count: int) -> Array:
    """Bands × count: the orthonormal DCT-II."""
    return np.asarray(scipy.fft.dct(np.eye(bands, dtype=np.float32), norm="ortho")[:, :count])


def decibels(power: Array) -> Array:
    return np.asarray(10 * np.log10(power + 1e-12))


def kept(mask: Array) -> Array:
    """A mask over the frames as a `time` array."""
    return np.flatnonzero(mask).astype(np.int32)
