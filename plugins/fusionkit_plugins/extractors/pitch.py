from functools import cache

import attrs
import numpy as np
from scipy.ndimage import binary_opening, median_filter

from fusionkit import Array, Extractor, Recording, State, provides, setting
from fusionkit_plugins.common.framing import decibels, power_spectra, windows

_RATE, _LENGTH, _SIZE = 4000, 180, 256
_STEPS_PER_OCTAVE = 40
_OCTAVE_COST = 0.04
_JUMP_COST, _FREE_OCTAVES = 0.25, 0.3
_RANGE_DECIBELS = 32
_VOTING_FRAMES = 19
_WINDOW = np.hanning(_LENGTH + 2)[1:-1].astype(np.float32)


@cache
def _lag_matrix(low: float, high: float) -> tuple[Array, Array]:
    """Candidate pitches, and a matrix from a power spectrum to lag 0 and each one's correlation."""
    pitches = low * 2 ** (
        np.arange(np.log2(high / low) * _STEPS_PER_OCTAVE + 1) / _STEPS_PER_OCTAVE
    )
    hertz = np.fft.rfftfreq(_SIZE, 1 / _RATE)
    cosines = np.cos(2 * np.pi * hertz[:, None] * np.r_[0, 1 / pitches])
    window = np.abs(np.fft.rfft(_WINDOW, _SIZE)) ** 2 * np.r_[0.5, np.ones(len(hertz) - 1)]
    # Harmonics up to 1.5 kHz carry the period, also where a telephone removed the fundamental.
    band = np.interp(hertz, [40, 90, 900, 1600], [0, 1, 1, 0])
    matrix = band[:, None] * cosines / (window @ cosines / window.sum())
    return np.log2(pitches).astype(np.float32), matrix.astype(np.float32)


@attrs.frozen
class Pitch(Extractor):
    """Pitch and energy of the voiced frames, by autocorrelation. It works on telephone speech."""

    name = "pitch"
    framewise = True
    gives = ("time", "pitch", "energy", "clarity")

    low: float = setting(60.0, "The lowest pitch, in Hz", minimum=55, maximum=200)
    high: float = setting(450.0, "The highest pitch, in Hz", minimum=250, maximum=800)
    voicing: float = setting(0.55, "The least correlation of a voiced frame", minimum=0, maximum=1)

    def extract(self, state: State, recording: Recording) -> State:
        return self.track(recording.samples(_RATE))

    def track(self, samples: Array) -> State:
        """From samples at 4 kHz."""
        octaves, matrix = _lag_matrix(self.low, self.high)
        powers, periodic, blocks = [], [], []
        for frames in windows(samples, _RATE, _LENGTH):
            lags = power_spectra(frames, _WINDOW, _SIZE) @ matrix
            correlations = lags[:, 1:] / (lags[:, :1] + 1e-12)
            # Only local peaks count: a rumble correlates well at every short lag.
            inner = correlations[:, 1:-1]
            peaks = inner * ((inner >= correlations[:, :-2]) & (inner > correlations[:, 2:]))
            periodic.append(chosen := peaks.max(1) > self.voicing)
            powers.append(lags[:, 0].copy())
            blocks.append((peaks[chosen], correlations[chosen]))
        energy = decibels(np.concatenate(powers))
        candidates = voiced = np.concatenate(periodic)
        if voiced.any():
            voiced = voiced & (energy > np.percentile(energy[voiced], 95) - _RANGE_DECIBELS)
            voiced = binary_opening(voiced, np.ones(3, bool))
        peaks, correlations = (
            np.concatenate(p)[voiced[candidates]] for p in zip(*blocks, strict=True)
        )
        merit = peaks + _OCTAVE_COST * octaves[1:-1]
        # Octave errors are brief, so the neighbouring voiced frames outvote them.
        around = median_filter(merit.argmax(1), _VOTING_FRAMES, mode="reflect")
        distance = np.abs(octaves[1:-1, None] - octaves[1:-1])
        merit -= (_JUMP_COST * np.clip(distance - _FREE_OCTAVES, 0, 0.5))[around]
        best = merit.argmax(1) + 1
        before, at, after = (correlations[np.arange(len(best)), best + i] for i in (-1, 0, 1))
        shift = np.clip((before - after) / np.minimum(2 * (before - 2 * at + after), -1e-9), -1, 1)
        return {
            "time": np.flatnonzero(voiced).astype(np.int32),
            "pitch": 2 ** (octaves[best] + shift / _STEPS_PER_OCTAVE),
            "energy": energy[voiced],
            "clarity": np.clip(at, 0, 1),
        }


fusionkit_components = provides(Pitch)
