import attrs
import numpy as np
import scipy.fft
from scipy.ndimage import binary_opening, maximum_filter1d, minimum_filter1d

from fusionkit import Array, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.dsp.framing import frame_count, kept, windows

_RATE, _SIZE, _STEP_FRAMES = 8000, 256, 2
_WINDOW = np.hanning(_SIZE).astype(np.float32)
_GAP_STEPS, _MARGIN_STEPS = 13, 7
# In bins: the two rows of telephone keys, the lowest ringing tone, and a tone's width.
_KEY_ROWS, _LOWEST_TONE, _AROUND = (slice(20, 33), slice(36, 55)), 12, np.arange(-3, 4)
_PURITY, _HELD_STEPS = 0.96, 11


@attrs.frozen
class Toneless(Extractor):
    """Drops beeps, ringing, key tones and held notes, and keeps every other frame."""

    name = "toneless"
    framewise = True
    gives = ("time",)

    within: Extractor | None = uses("none", "Keep only frames that this also keeps", needs="time")
    steadiness: float = setting(
        15.0, "A tone's next 20 ms can be predicted to within this many dB", minimum=0
    )

    def extract(self, state: State, recording: Recording) -> State:
        samples = recording.samples(_RATE)
        count = frame_count(samples, _RATE)
        steps = np.arange(0, count, _STEP_FRAMES)
        if not count:
            return {"time": kept(steps)}
        tonal = np.concatenate([*map(self._tonal, windows(samples, _RATE, _SIZE, steps))])
        tonal = minimum_filter1d(
            maximum_filter1d(tonal, _GAP_STEPS + _MARGIN_STEPS - 1), _GAP_STEPS
        )
        time = kept(~np.repeat(tonal, _STEP_FRAMES)[:count])
        if self.within:
            time = np.intersect1d(time, recording.features(self.within)["time"], assume_unique=True)
        return {"time": time}

    def _tonal(self, frames: Array) -> Array:
        spectra = scipy.fft.rfft(frames * _WINDOW)
        powers = spectra.real**2 + spectra.imag**2
        total, peaks = powers.sum(1) + 1e-12, powers.argmax(1)
        low, high = (powers[:, row].sum(1) / total for row in _KEY_ROWS)
        keys = (low + high > _PURITY) & (np.minimum(low, high) > 0.15)
        # A steady or fading sinusoid turns by one angle in each step. A voice never quite does.
        errors = np.abs(spectra[2:] * spectra[:-2] - spectra[1:-1] ** 2).sum(1)
        steady = np.zeros(len(frames), bool)
        steady[1:-1] = errors < total[1:-1] * 10 ** (-self.steadiness / 20)
        line = np.take_along_axis(powers, (peaks[:, None] + _AROUND) % powers.shape[1], 1).sum(1)
        held = np.where(line > _PURITY * total, peaks, 0)
        lowest, highest = minimum_filter1d(held, _HELD_STEPS), maximum_filter1d(held, _HELD_STEPS)
        beeps = maximum_filter1d((lowest >= _LOWEST_TONE) & (highest - lowest <= 3), _HELD_STEPS)
        return np.asarray(beeps | binary_opening(steady | keys, [True, True]))


fusionkit_components = provides(Toneless)
