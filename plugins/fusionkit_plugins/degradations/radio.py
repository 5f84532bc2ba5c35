import attrs
import numpy as np
import scipy.fft
from scipy.ndimage import median_filter, uniform_filter1d

from fusionkit import Array, Degradation, State, provides, resample, setting
from fusionkit_plugins.dsp.noise import draw, scaled_to
from fusionkit_plugins.dsp.source_filter import samples_of, spectra_of

_RATE, _HOP = 8000, 64
_SHORTEST_PERIOD, _LONGEST_PERIOD = 20, 115
_VOICING = 0.5


@attrs.frozen
class Radio(Degradation):
    """A linear-predictive vocoder, as in digital radio. It keeps pitch and a coarse envelope."""

    name = "radio"

    order: tuple[float, ...] = setting(
        (8.0, 12.0), "The predictor's: a value or a range", minimum=2, maximum=32
    )
    frame: tuple[float, ...] = setting(
        (0.02, 0.05), "The seconds that one envelope stands for", minimum=0.008, maximum=1
    )

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        order, frames = round(draw(self.order, rng)), round(draw(self.frame, rng) * _RATE / _HOP)
        narrow = resample(samples, rate, _RATE)
        powers = np.abs(spectra_of(narrow, _RATE)).T.astype(float) ** 2
        correlations = scipy.fft.irfft(powers)
        source = _source(correlations, len(narrow), rng)
        envelopes = _envelopes(uniform_filter1d(correlations[:, : order + 1], frames, 0), powers)
        vocoded = samples_of(spectra_of(source, _RATE) * envelopes.T, _RATE, len(narrow))
        vocoded = np.resize(resample(vocoded, _RATE, rate), len(samples))
        return scaled_to(vocoded, samples, rate, 0)


def _source(correlations: Array, length: int, rng: np.random.Generator) -> Array:
    """Pulses at each frame's period, or noise where it has none."""
    window = np.hanning(correlations.shape[1])
    taper = scipy.fft.irfft(np.abs(scipy.fft.rfft(window)) ** 2) / (window @ window)
    lags = np.arange(_SHORTEST_PERIOD, _LONGEST_PERIOD)
    likeness = correlations[:, lags] / (correlations[:, :1] + 1e-20) / np.sqrt(taper[lags])
    periods = median_filter(lags[likeness.argmax(1)], 5).repeat(_HOP)[:length]
    voiced = (likeness.max(1) > _VOICING).repeat(_HOP)[:length]
    pulses = np.diff(np.floor(np.cumsum(1 / periods)), prepend=0) * np.sqrt(periods)
    return np.where(voiced, pulses - periods**-0.5, rng.standard_normal(length)).astype(np.float32)


def _envelopes(correlations: Array, powers: Array) -> Array:
    """Frames × bins: the gains of each frame's all-pole filter."""
    order = correlations.shape[1] - 1
    lags = np.abs(np.subtract.outer(np.arange(order), np.arange(order)))
    ridge = (1e-4 * np.abs(correlations[:, :1, None]) + 1e-20) * np.eye(order)
    predictors = np.linalg.solve(correlations[:, lags] + ridge, correlations[:, 1:, None])[..., 0]
    errors = np.abs(correlations[:, 0] - (predictors * correlations[:, 1:]).sum(1))
    inverse = scipy.fft.rfft(np.c_[np.ones(len(errors)), -predictors], 2 * powers.shape[1] - 2)
    return np.asarray(np.sqrt(errors)[:, None] / (np.abs(inverse) + 1e-6))


fusionkit_components = provides(Radio)
