"""Front ends: from samples at 16 kHz to what a network reads, a row for every 10 ms."""

import copy
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from fusionkit import Array
from fusionkit_plugins.dsp.kaldi_fbank import HOP, LENGTH, RATE, kaldi_fbank

FRONT_ENDS = ("wespeaker", "3d-speaker", "nemo", "waveform")
_BLOCK_FRAMES = 1000
_KEPT_NOISE_SECONDS = 41


def frame_count(samples: Array) -> int:
    return max(1 + (len(samples) - LENGTH) // HOP, 0)


def features(samples: Array, frontend: str, rows: Array | None = None) -> Array:
    """A row for each frame, or for those in `rows`: 80 bands or, for `waveform`, 160 samples."""
    rows = np.arange(frame_count(samples)) if rows is None else rows
    if frontend == "wespeaker":
        return kaldi_fbank(samples * np.float32(32768), "hamming", rows)
    if frontend == "nemo":
        return kaldi_fbank(samples, "hann", rows, slaney=True, remove_offset=False)
    if frontend == "waveform":
        return np.asarray(samples[: len(samples) // HOP * HOP].reshape(-1, HOP)[rows + 1])
    return kaldi_fbank(samples, "povey", rows)


def network_input(batch: Array, frontend: str) -> Array:
    """A batch of `features`, each normalised by itself and laid out as its toolkit does."""
    if frontend == "waveform":
        return batch.reshape(len(batch), -1)
    centred: Array = batch - batch.mean(1, keepdims=True)
    if frontend == "nemo":
        return np.asarray(centred / (batch.std(1, keepdims=True) + 1e-5)).transpose(0, 2, 1)
    return centred


def chunk_features(
    samples: Array, frontend: str, chunks: Sequence[Array], noise: float
) -> Iterator[Array]:
    """The `features` of each chunk of rising frame numbers, with fixed noise of this RMS added.

    The noise is added block by block, so that a long recording is never copied.
    """
    rows, sizes = np.concatenate(chunks), [len(chunk) for chunk in reversed(chunks)]
    waiting = list[Array]()
    for first, draws in zip(range(0, rows[-1] + 1, _BLOCK_FRAMES), _noise(), strict=False):
        start, end = np.searchsorted(rows, [first, first + _BLOCK_FRAMES])
        block = samples[first * HOP :][: len(draws)]
        noisy = block + np.float32(noise) * draws[: len(block)]
        waiting.append(features(noisy, frontend, rows[start:end] - first))
        while sizes and sum(map(len, waiting)) >= sizes[-1]:
            ready, rest = np.split(np.concatenate(waiting), [sizes.pop()])
            waiting = [rest]
            yield ready


def _noise() -> Iterator[Array]:
    """One fixed stream of noise, as the overlapping pieces that blocks of frames cover."""
    step, (draws, rng) = _BLOCK_FRAMES * HOP, _first_noise()
    rng = copy.deepcopy(rng)
    while True:
        if len(draws) < step + LENGTH - HOP:
            draws = np.concatenate([draws, rng.standard_normal(step, np.float32)])
        yield draws[: step + LENGTH - HOP]
        draws = draws[step:]


@cache
def _first_noise() -> tuple[Array, np.random.Generator]:
    """The stream's start, which is all that most recordings need, and what draws the rest."""
    rng = np.random.default_rng(0)
    return rng.standard_normal(_KEPT_NOISE_SECONDS * RATE, np.float32), rng
