"""Speech as a source and a filter: short-time spectra, their envelopes, and the way back."""

import numpy as np
import scipy.fft

from fusionkit import Array

_WINDOW_SECONDS = 0.032
# Shorter than the period of any speaking voice, so that harmonics stay out of the envelope.
_LIFTER_SECONDS = 0.002


def spectra_of(samples: Array, rate: int) -> Array:
    """Bins × frames."""
    from scipy.signal import stft

    size = _size(rate)
    padded = np.pad(samples, (0, max(size - len(samples), 0)))
    return np.asarray(stft(padded, nperseg=size, noverlap=size * 3 // 4)[2])


def samples_of(spectra: Array, rate: int, length: int) -> Array:
    from scipy.signal import istft

    size = _size(rate)
    return np.asarray(istft(spectra, nperseg=size, noverlap=size * 3 // 4)[1][:length], np.float32)


def log_envelopes(spectra: Array, rate: int) -> Array:
    """The smooth part of each frame's log magnitudes."""
    magnitudes = np.abs(spectra)
    cepstra = scipy.fft.dct(np.log(magnitudes + 1e-4 * magnitudes.mean() + 1e-12), axis=0)
    cepstra[int(_LIFTER_SECONDS * rate) :] = 0
    return np.asarray(scipy.fft.idct(cepstra, axis=0))


def _size(rate: int) -> int:
    return round(_WINDOW_SECONDS * rate / 4) * 4
