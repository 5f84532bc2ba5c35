from functools import cache

import attrs
import numpy as np
from scipy.ndimage import binary_opening, median_filter

from fusionkit import Array, Extractor, Recording, State, provides, setting
from fusionkit_plugins.dsp.framing import decibels, kept, power_spectra, windows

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
        bonus, found, blocks = _OCTAVE_COST * octaves[1:-1], [], []
        for frames in windows(samples, _RATE, _LENGTH):
            lags = power_spectra(frames, _WINDOW, _SIZE) @ matrix
            correlations = lags[:, 1:] / (lags[:, :1] + 1e-12)
            peaks = _peaks(correlations)
            periodic = peaks.max(1) > self.voicing
            found.append((decibels(lags[:, 0]), periodic, (peaks + bonus).argmax(1)))
            blocks.append(correlations[periodic])
        energy, periodic, guesses = map(np.concatenate, zip(*found, strict=True))
        voiced = periodic
        if voiced.any():
            voiced = voiced & (energy > np.percentile(energy[voiced], 95) - _RANGE_DECIBELS)
            voiced = binary_opening(voiced, np.ones(3, bool))
        # Octave errors are brief, so the neighbouring voiced frames outvote them.
        guesses[voiced] = median_filter(guesses[voiced], _VOTING_FRAMES, mode="reflect")
        distance = np.abs(octaves[1:-1, None] - octaves[1:-1])
        jump_costs = _JUMP_COST * np.clip(distance - _FREE_OCTAVES, 0, 0.5)
        arounds = np.split(
            guesses[periodic], np.cumsum([len(block) for block in blocks[:-1]], dtype=int)
        )
        chosen = [
            _refined(block, (_peaks(block) + bonus - jump_costs[around]).argmax(1) + 1, octaves)
            for block, around in zip(blocks, arounds, strict=True)
        ]
        pitch, clarity = np.hstack(chosen)[:, voiced[periodic]]
        return {"time": kept(voiced), "pitch": pitch, "energy": energy[voiced], "clarity": clarity}


def _peaks(correlations: Array) -> Array:
    """Only local peaks count: a rumble correlates well at every short lag."""
    inner = correlations[:, 1:-1]
    return np.asarray(inner * ((inner >= correlations[:, :-2]) & (inner > correlations[:, 2:])))


def _refined(correlations: Array, best: Array, octaves: Array) -> Array:
    """The pitch at the top of a parabola through each best candidate, and its correlation."""
    before, at, after = (correlations[np.arange(len(best)), best + i] for i in (-1, 0, 1))
    shift = np.clip((before - after) / np.minimum(2 * (before - 2 * at + after), -1e-9), -1, 1)
    return np.array([2 ** (octaves[best] + shift / _STEPS_PER_OCTAVE), np.clip(at, 0, 1)])


fusionkit_components = provides(Pitch)
