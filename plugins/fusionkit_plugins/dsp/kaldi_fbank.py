"""Kaldi's log mel filter bank, on which pretrained speaker networks are trained."""

from functools import cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusionkit import Array

RATE, BANDS = 16000, 80
LENGTH, HOP, _FFT_SIZE = 400, 160, 512
_EMPHASIS, _LOWEST_HERTZ = 0.97, 20
_BLOCK_FRAMES = 128
_HERTZ = np.fft.rfftfreq(_FFT_SIZE, 1 / RATE)
_WINDOWS = {
    "hamming": np.hamming(LENGTH),
    "povey": np.hanning(LENGTH) ** 0.85,
    "hann": np.hanning(LENGTH + 1)[:-1],
}


@cache
def _kaldi_triangles() -> Array:
    """Bins × bands. Kaldi's triangles are straight on the mel scale, not in hertz."""
    mels = np.log1p(_HERTZ / 700)
    edges = np.linspace(np.log1p(_LOWEST_HERTZ / 700), mels[-1], BANDS + 2)
    bands = [np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)]
    return np.array(bands, np.float32).T


@cache
def _slaney_triangles() -> Array:
    """Bins × bands, of equal area, on a scale that is linear up to 1 kHz (15 mel)."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_HERTZ[-1] / 1000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    corners = sliding_window_view(edges, 3)
    bands = [np.interp(_HERTZ, hertz, [0, 2 / np.ptp(hertz), 0]) for hertz in corners]
    return np.array(bands, np.float32).T


def kaldi_fbank(
    samples: Array,
    window: Literal["hamming", "povey", "hann"],
    rows: Array | None = None,
    *,
    slaney: bool = False,
    remove_offset: bool = True,
) -> Array:
    """Frames × 80 bands from float32 samples at 16 kHz: 25 ms every 10 ms, without dither.

    `rows` picks frames. kaldi-native-fbank gives the same values, several times more slowly.
    """
    import scipy.fft

    if len(samples) < LENGTH:
        return np.empty((0, BANDS), np.float32)
    frames, taper = sliding_window_view(samples, LENGTH)[::HOP], _WINDOWS[window].astype("f4")
    rows = np.arange(len(frames)) if rows is None else rows
    triangles = _slaney_triangles() if slaney else _kaldi_triangles()
    energies = np.empty((len(rows), BANDS), np.float32)
    for start in range(0, len(rows), _BLOCK_FRAMES):
        block = frames[rows[start : start + _BLOCK_FRAMES]]
        if remove_offset:
            block -= block.mean(1, keepdims=True)
        block[:, 1:] -= _EMPHASIS * block[:, :-1]
        block[:, 0] *= 1 - _EMPHASIS
        spectra = scipy.fft.rfft(block * taper, _FFT_SIZE)
        energies[start : start + len(block)] = (spectra.real**2 + spectra.imag**2) @ triangles
    return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)))
