import attrs
import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from fusionkit import (
    FRAME_RATE,
    Array,
    Extractor,
    Meaning,
    QualityEstimator,
    Recording,
    State,
    frame_powers,
    provides,
    uses,
)
from fusionkit_plugins.dsp.framing import decibels, frame_count, power_spectra, windows

_MOST_FRAMES = 1000
_EMPTY_DECIBELS = 30


@attrs.frozen
class Signal(QualityEstimator):
    """Net speech, SNR in dB, bandwidth in Hz, the share of clipped samples, and how voiced it is.

    `movement` is how fast the pitch moves, in semitones a second, and `modulation` how deeply the
    level swings at the rate of syllables, in dB. Music, tones and noise lack one or the other.
    """

    name = "signal"
    additive = ("seconds",)

    pitch: Extractor = uses("pitch", "The pitch tracker", needs="clarity")

    @property
    def attributes(self) -> tuple[str, ...]:
        return "seconds", "snr", "bandwidth", "clipping", "voicing", "movement", "modulation"

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            "seconds": Meaning(
                "Net speech", "s", "Voiced sound, and a tenth of a second around it."
            ),
            "snr": Meaning(
                "Signal-to-noise ratio", "dB", "How far the voice rises above the quietest moments."
            ),
            "bandwidth": Meaning(
                "Bandwidth", "Hz", "Where the spectrum ends: below 4,000 for a telephone."
            ),
            "clipping": Meaning(
                "Clipping", "0 to 1", "The share of samples near the extremes. Overload raises it."
            ),
            "voicing": Meaning(
                "Voicing", "0 to 1", "How periodic the speech is: low in whispers, high in tones."
            ),
            "movement": Meaning(
                "Pitch movement", "semitones/s", "How fast the pitch moves. Held notes have little."
            ),
            "modulation": Meaning(
                "Loudness swing",
                "dB",
                "How the level moves with syllables. Noise and echo lower it.",
            ),
        }

    def measure(self, state: State, recording: Recording) -> list[float]:
        samples, rate = recording.waveform()
        voiced = recording.features(self.pitch)
        powers = frame_powers(samples, rate)
        near_voice = np.zeros(len(powers), bool)
        near_voice[voiced["time"][voiced["time"] < len(powers)]] = True
        speech = maximum_filter1d(near_voice, 21)
        levels = decibels(np.abs(uniform_filter1d(powers, 5)))
        steps = np.abs(np.diff(12 * np.log2(voiced["pitch"])))[np.diff(voiced["time"]) == 1]
        swings = np.abs(levels - uniform_filter1d(levels, 41))
        return [
            speech.sum() / FRAME_RATE,
            np.percentile(levels[near_voice], 75) - np.percentile(levels, 5) if speech.any() else 0,
            bandwidth(samples, rate),
            _clipping(samples),
            voiced["clarity"].sum() / max(speech.sum(), 1),
            np.median(steps) * FRAME_RATE if len(steps) else 0,
            swings[speech].mean() if speech.any() else 0,
        ]


def bandwidth(samples: Array, rate: int) -> float:
    """Where the spectrum ends, whatever rate the file was saved at."""
    size, count = round(0.032 * rate), frame_count(samples, rate)
    time = np.arange(0, count, count // _MOST_FRAMES + 1)
    window = np.blackman(size).astype(np.float32)
    spectrum = sum(
        power_spectra(f, window, size).sum(0) for f in windows(samples, rate, size, time)
    )
    hertz, levels = np.fft.rfftfreq(size, 1 / rate), decibels(np.asarray(spectrum))
    reference = np.median(levels[(hertz > 1000) & (hertz <= 3000)])
    present = levels > reference - _EMPTY_DECIBELS
    # A resampler leaves faint images of a narrow band above a gap, which are not speech.
    gap = (hertz > 3500) & (hertz < 4500) & ~present
    if (
        gap.any()
        and np.median(levels[(hertz > 4700) & (hertz < 7000)] if rate > 9600 else -999)
        < reference - 20
    ):
        return float(hertz[gap][0])
    return float(hertz[present][-1])


def _clipping(samples: Array) -> float:
    """The share of samples within 5% of either extreme, where lone spikes set no extreme."""
    sample = np.sort(samples[:: len(samples) // 150_000 + 1])
    low, high = sample[[len(sample) // 1000, -1 - len(sample) // 1000]]
    return float(np.mean((sample <= 0.95 * low) | (sample >= 0.95 * high)))


fusionkit_components = provides(Signal)
