"""Front ends: from samples at 16 kHz to what a network reads, a row for every 10 ms."""

from collections.abc import Iterator, Sequence

import numpy as np

from fusionkit import Array
from fusionkit_plugins.dsp.kaldi_fbank import HOP, LENGTH, kaldi_fbank

FRONT_ENDS = ("wespeaker", "3d-speaker", "nemo", "waveform")
_BLOCK_FRAMES = 500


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
    rng, rows = np.random.default_rng(0), np.concatenate(chunks)
    sizes = [len(chunk) for chunk in reversed(chunks)]
    noisy, waiting = np.empty(0, np.float32), list[Array]()
    for first in range(0, rows[-1] + 1, _BLOCK_FRAMES):
        overlap = noisy[_BLOCK_FRAMES * HOP :]
        fresh = samples[first * HOP + len(overlap) : (first + _BLOCK_FRAMES - 1) * HOP + LENGTH]
        fresh = fresh + np.float32(noise) * rng.standard_normal(len(fresh), np.float32)
        noisy = np.concatenate([overlap, fresh])
        start, end = np.searchsorted(rows, [first, first + _BLOCK_FRAMES])
        waiting.append(features(noisy, frontend, rows[start:end] - first))
        while sizes and sum(map(len, waiting)) >= sizes[-1]:
            ready, rest = np.split(np.concatenate(waiting), [sizes.pop()])
            waiting = [rest]
            yield ready
