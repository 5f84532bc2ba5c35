"""Kaldi's log mel filter bank, on which pretrained speaker networks are trained."""

from typing import Literal

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from fusionkit import Array

RATE, BANDS = 16000, 80
_LENGTH, _HOP, _FFT_SIZE = 400, 160, 512
_EMPHASIS, _LOWEST_HERTZ = 0.97, 20
_BLOCK_FRAMES = 256


def _triangles() -> Array:
    """Bins × bands. Kaldi's triangles are straight on the mel scale, not in hertz."""
    mels = np.log1p(np.fft.rfftfreq(_FFT_SIZE, 1 / RATE) / 700)
    edges = np.linspace(np.log1p(_LOWEST_HERTZ / 700), mels[-1], BANDS + 2)
    bands = [np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)]
    return np.array(bands, np.float32).T


_TRIANGLES = _triangles()
_WINDOWS = {"hamming": np.hamming(_LENGTH), "povey": np.hanning(_LENGTH) ** 0.85}


def kaldi_fbank(samples: Array, window: Literal["hamming", "povey"]) -> Array:
    """Frames × 80 bands from float32 samples at 16 kHz: 25 ms every 10 ms, without dither.

    kaldi-native-fbank gives the same values, but takes over a tenth of a cold run.
    """
    if len(samples) < _LENGTH:
        return np.empty((0, BANDS), np.float32)
    frames, taper = sliding_window_view(samples, _LENGTH)[::_HOP], _WINDOWS[window].astype("f4")
    energies = np.empty((len(frames), BANDS), np.float32)
    for start in range(0, len(frames), _BLOCK_FRAMES):
        block = frames[start : start + _BLOCK_FRAMES]
        block = block - block.mean(1, keepdims=True)
        block[:, 1:] -= _EMPHASIS * block[:, :-1]
        block[:, 0] *= 1 - _EMPHASIS
        spectra = scipy.fft.rfft(block * taper, _FFT_SIZE)
        energies[start : start + len(block)] = (spectra.real**2 + spectra.imag**2) @ _TRIANGLES
    return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)))
