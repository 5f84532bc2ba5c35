import attrs
import numpy as np
from scipy.ndimage import uniform_filter1d

from fusionkit import Extractor, Recording, State, frame_powers, provides, setting
from fusionkit_plugins.dsp.framing import decibels, kept


@attrs.frozen
class EnergyVad(Extractor):
    """Keeps the frames that are near the loud ones in energy, and well above the quiet ones."""

    name = "energy-vad"
    framewise = True
    gives = ("time",)

    range: float = setting(25.0, "How many dB below the loud frames speech may be", minimum=0)
    rise: float = setting(
        0.3, "The least share of the way from quiet to loud, in dB", minimum=0, maximum=1
    )

    def extract(self, state: State, recording: Recording) -> State:
        powers = frame_powers(recording.samples(8000), 8000)
        if not len(powers):
            return {"time": kept(powers)}
        levels = decibels(np.abs(uniform_filter1d(powers, 3)))
        quiet, loud = np.percentile(levels, [5, 99])
        return {"time": kept(levels > max(loud - self.range, quiet + self.rise * (loud - quiet)))}


fusionkit_components = provides(EnergyVad)
