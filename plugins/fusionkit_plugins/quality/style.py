from functools import partial

import attrs
import numpy as np
from scipy.ndimage import uniform_filter1d

from fusionkit import (
    FRAME_RATE,
    Array,
    Context,
    Extractor,
    Meaning,
    QualityEstimator,
    Recording,
    State,
    Table,
    provides,
    uses,
)
from fusionkit_plugins.dsp.framing import cosine_basis, log_bands

_MIN_FRAMES = 10


@attrs.frozen
class Style(QualityEstimator):
    """Speaking style: the mean, range and skew of pitch and of energy, and the rate of speech.

    Pitch is in semitones from the nearer of the background's low and high voices, so it needs no
    label for the speaker's sex.
    """

    name = "style"

    pitch: Extractor = uses("pitch", "The pitch tracker", needs="pitch")

    @property
    def attributes(self) -> tuple[str, ...]:
        shapes = [
            f"{of}_{what}" for of in ("pitch", "energy") for what in ("mean", "range", "skew")
        ]
        return (*shapes, "rate")

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            "pitch_mean": Meaning(
                "Pitch", "semitones", "From the nearer of a typical low and a typical high voice."
            ),
            "pitch_range": Meaning("Pitch range", "semitones", "The span of its middle 90%."),
            "pitch_skew": Meaning("Pitch skew", "", "Positive where it leaps up more than down."),
            "energy_mean": Meaning(
                "Voiced level", "dB", "After the recording is brought to a standard level."
            ),
            "energy_range": Meaning("Level range", "dB", "The span of its middle 90%."),
            "energy_skew": Meaning(
                "Level skew", "", "Positive where a few moments are much louder."
            ),
            "rate": Meaning(
                "Speaking rate", "per s", "Turns of the spectrum's slope in voiced speech."
            ),
        }

    def fit(self, context: Context) -> State:
        means = np.array(
            list(context.map(partial(_mean_pitch, self.pitch), context.background, 32))
        )
        means = np.sort(means[np.isfinite(means)])
        if len(means) < 2:
            return {"voices": _semitones(np.array([115.0, 205.0]))}
        # The exact two-means split: the one with the most variance between the groups.
        below, sums = np.arange(1, len(means)), (means - means.mean()).cumsum()[:-1]
        cut = int(np.argmax(sums**2 / (below * (len(means) - below)))) + 1
        return {"voices": np.array([means[:cut].mean(), means[cut:].mean()])}

    def measure(self, state: State, recording: Recording) -> Array:
        voiced = recording.features(self.pitch)
        if len(voiced["time"]) < _MIN_FRAMES:
            return np.full(len(self.attributes), np.nan)
        pitch = _semitones(voiced["pitch"])
        pitch -= state["voices"][np.argmin(np.abs(state["voices"] - pitch.mean()))]
        spectra = log_bands(recording.samples(8000), 8000)
        tilt = uniform_filter1d(spectra @ cosine_basis(spectra.shape[1], 2)[:, 1], 7)
        turns = np.flatnonzero(np.diff(np.diff(tilt) > 0)) + 1
        rate = np.isin(turns, voiced["time"]).sum() * FRAME_RATE / len(pitch)
        return np.array([*_shape(pitch), *_shape(voiced["energy"]), rate])

    def describe(self, state: State) -> list[Table]:
        hertz = (2 ** (state["voices"] / 12)).tolist()
        return [Table("Reference pitches, in Hz", ("low voices", "high voices"), [hertz])]


def _semitones(hertz: Array) -> Array:
    return np.asarray(12 * np.log2(hertz, dtype=float))


def _mean_pitch(tracker: Extractor, recording: Recording) -> float:
    pitch = recording.features(tracker)["pitch"]
    return float(_semitones(pitch).mean()) if len(pitch) >= _MIN_FRAMES else np.nan


def _shape(values: Array) -> tuple[float, float, float]:
    low, high = np.percentile(values, [5, 95])
    centred = values - values.mean()
    return values.mean(), high - low, np.mean(centred**3) / (centred.std() ** 3 + 1e-12)


fusionkit_components = provides(Style)
