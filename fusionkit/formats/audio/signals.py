"""Tells one signal on several channels or tracks from different signals, such as two people."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr

from fusionkit.core.state import Array

_RATE, _FRAME = 8000, 400
_EXCERPT_SECONDS, _MOST_DELAY_SECONDS = 60, 0.1
# A click is shorter than this many frames, and a word is not.
_FEW_FRAMES = 4
_LEAST_CORRELATION = 0.7


class Signal(NamedTuple):
    """What is kept of a channel: the power of every 50 ms, and the first minute of samples."""

    powers: Array
    excerpt: Array


class Listener:
    """Makes a `Signal` of each channel, from blocks of samples × channels."""

    def __init__(self, rate: int, channels: int) -> None:
        self._resampler = soxr.ResampleStream(rate, _RATE, channels, quality="LQ")
        self._rest = np.empty((0, channels), np.float32)
        self._powers, self._excerpt, self._length = [self._rest], [self._rest], 0

    def add(self, block: Array) -> None:
        block = self._resampler.resample_chunk(np.nan_to_num(block).copy(order="C"))
        self._excerpt.append(block[: max(_EXCERPT_SECONDS * _RATE - self._length, 0)].copy())
        self._length += len(block)
        block = np.concatenate([self._rest, block])
        whole, self._rest = np.split(block, [len(block) // _FRAME * _FRAME])
        frames = np.ascontiguousarray(whole.T).reshape(block.shape[1], -1, _FRAME)
        self._powers.append(frames.var(axis=2, dtype=np.float64).T)

    def signals(self) -> list[Signal]:
        powers, excerpts = np.concatenate(self._powers).T, np.concatenate(self._excerpt).T
        return [Signal(*pair) for pair in zip(powers, excerpts, strict=True)]


def only_signal(signals: Sequence[Signal]) -> int | None:
    """The first signal about as loud as any, if the others are its copies or hold no sound."""
    energies = np.array([signal.powers.sum() for signal in signals])
    main = int(np.argmax(energies >= energies.max() / 2))
    if not energies[main]:
        return main
    others = [signal for number, signal in enumerate(signals) if number != main]
    same = all(_is_idle(s, signals[main]) or _is_copy(s, signals[main]) for s in others)
    return main if same else None


def _is_idle(signal: Signal, main: Signal) -> bool:
    """Silence, or a faint and steady hiss or hum."""
    share = signal.powers.sum() / main.powers.sum()
    return bool(share < 1e-7 or (share < 1e-2 and _above_floor(signal.powers).sum() < _FEW_FRAMES))


def _is_copy(signal: Signal, main: Signal) -> bool:
    """The same wave at some gain and delay, and never a sound of its own."""
    length = max(len(signal.powers), len(main.powers))
    own, expected = (np.pad(s.powers, (0, length - len(s.powers))) for s in (signal, main))
    expected = expected * own.sum() / expected.sum()
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(expected, 2), 5).max(axis=1)
    audible = _above_floor(own) & (own > 3e-3 * np.percentile(own, 99))
    if (audible & (own > 3 * nearby)).sum() >= _FEW_FRAMES:
        return False
    return _correlation(signal.excerpt, main.excerpt) >= _LEAST_CORRELATION


def _above_floor(powers: Array) -> Array:
    return np.asarray(powers > 10 * np.percentile(powers, 10))


def _correlation(first: Array, second: Array) -> float:
    """The largest in size over small delays."""
    first, second = (np.asarray(x - x.mean(), np.float64) for x in (first, second))
    if not (scale := np.linalg.norm(first) * np.linalg.norm(second)):
        return 1.0
    if len(first) == len(second) and (aligned := abs(first @ second) / scale) > 0.99:
        return float(aligned)
    lags = round(_MOST_DELAY_SECONDS * _RATE)
    size = 1 << (max(len(first), len(second)) + lags).bit_length()
    products = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj())
    return float(np.abs(np.r_[products[:lags], products[-lags:]]).max() / scale)
