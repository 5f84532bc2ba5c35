import attrs
import numpy as np
from scipy.ndimage import maximum_filter

from fusionkit import Array, Extractor, Recording, State, provides, uses
from fusionkit_plugins.dsp.framing import frame_count, power_spectra, windows

_RATE, _SIZE, _STEP_FRAMES = 8000, 512, 2
_WINDOW = np.hanning(_SIZE).astype(np.float32)
_BAND = slice(16, 216)
_NEIGHBOURHOOD = 7, 11
_PARTNERS, _MOST_STEPS = 6, 31


@attrs.frozen
class Landmarks(Extractor):
    """An audio fingerprint: pairs of spectral peaks, which survive noise, codecs and telephones."""

    name = "landmarks"
    gives = ("codes", "frames", "length")

    keep: Extractor | None = uses("none", "Which frames to use; `none` for all", needs="time")

    def extract(self, state: State, recording: Recording) -> State:
        samples = recording.samples(_RATE)
        steps = np.arange(0, length := frame_count(samples, _RATE), _STEP_FRAMES)
        if self.keep:
            steps = np.intersect1d(steps, recording.features(self.keep)["time"])
        start, blocks = 0, []
        for frames in windows(samples, _RATE, _SIZE, steps):
            blocks.append(_peaks(frames) + np.array([start, 0]))
            start += len(frames)
        rows, line = np.concatenate(blocks).T
        step = steps[rows] // _STEP_FRAMES
        first = np.arange(max(len(step) - _PARTNERS, 0)).repeat(_PARTNERS)
        second = first + np.resize(np.arange(1, _PARTNERS + 1), len(first))
        gaps = step[second] - step[first]
        near = gaps <= _MOST_STEPS
        codes = line[first] << 13 | line[second] << 5 | gaps
        return {
            "length": length,
            "codes": codes[near].astype(np.int32),
            "frames": (step[first][near] * _STEP_FRAMES).astype(np.int32),
        }


def _peaks(frames: Array) -> Array:
    """The step and the line of each local maximum that is not faint for speech of our level."""
    powers = power_spectra(frames, _WINDOW, _SIZE)[:, _BAND]
    return np.argwhere((powers == maximum_filter(powers, _NEIGHBOURHOOD)) & (powers > 0.1))


fusionkit_components = provides(Landmarks)
