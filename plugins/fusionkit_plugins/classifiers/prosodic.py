import attrs
import numpy as np

from fusionkit import Array, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.learning.svm import FrequencySvm

_BINS = 50
_MIN_FRAMES = 30


@attrs.frozen
class Prosodic(FrequencySvm):
    """The prosodic level: distributions of pitch and energy, and of their joint rises and falls."""

    name = "prosodic"

    pitch: Extractor = uses("pitch", "The pitch tracker", needs="pitch")
    keep: Extractor | None = uses("none", "Use only frames that this also keeps", needs="time")
    step: int = setting(3, "The frames that one rise or fall spans", minimum=1, maximum=20)

    def frequencies(self, prepared: State, recording: Recording) -> Array | None:
        if self.keep:
            recording = recording.masked(recording.features(self.keep)["time"])
        voiced = recording.features(self.pitch)
        time, octaves, energy = voiced["time"], np.log2(voiced["pitch"]), voiced["energy"]
        if len(time) < max(_MIN_FRAMES, 3 * self.step + 1):
            return None
        loudness = energy - np.percentile(energy, 90)
        counts = [_histogram(octaves, np.log2(60), np.log2(450)), _histogram(loudness, -32, 8)]
        step = self.step
        tokens = 2 * (octaves[step:] > octaves[:-step]) + (energy[step:] > energy[:-step])
        grams = tokens
        for length in (2, 3):
            grams = 4 * grams[:-step] + tokens[(length - 1) * step :]
            unbroken = time[length * step :] - time[: -length * step] == length * step
            counts.append(np.bincount(grams[unbroken], minlength=4**length))
        return np.concatenate([count / max(count.sum(), 1) for count in counts])


def _histogram(values: Array, low: float, high: float) -> Array:
    return np.histogram(np.clip(values, low, high - 1e-4), _BINS, (low, high))[0]


fusionkit_components = provides(Prosodic)
