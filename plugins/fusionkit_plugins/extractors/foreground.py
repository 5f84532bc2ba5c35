import attrs
import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from fusionkit import FRAME_RATE, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.dsp.framing import decibels, frame_count, kept

_SYLLABLE_FRAMES = 9
_PHRASE_FRAMES = 101


@attrs.frozen
class Foreground(Extractor):
    """Keeps the turns of the loudest voice, and drops the pauses that hold a far side's echo."""

    name = "foreground"
    framewise = True
    gives = ("time",)

    pitch: Extractor = uses("pitch", "The pitch tracker", needs="clarity")
    within: Extractor | None = uses("none", "Keep only frames that this also keeps", needs="time")
    sounds: Extractor | None = uses(
        "none", "Frames that may hold a voice. A loud tone outside them hides none", needs="time"
    )
    range: float = setting(7.0, "How many dB below a typical peak a syllable may be", minimum=0)
    gap: float = setting(1.5, "The longest gap within a turn, in seconds", minimum=0)
    margin: float = setting(0.25, "Seconds kept on each side of a turn", minimum=0)

    def extract(self, state: State, recording: Recording) -> State:
        voiced = recording.features(self.pitch)
        if self.sounds:
            allowed = np.isin(voiced["time"], recording.features(self.sounds)["time"])
            voiced = {name: values[allowed] for name, values in voiced.items()}
        if not len(voiced["time"]):
            return {"time": voiced["time"]}
        count = max(frame_count(*recording.waveform()), voiced["time"][-1] + 1)
        # Periodic energy, so that a loud noise does not pass for the speaker.
        periodic = np.zeros(count)
        periodic[voiced["time"]] = 10 ** (voiced["energy"] / 10) * voiced["clarity"] ** 2
        levels = decibels(np.abs(uniform_filter1d(periodic, _SYLLABLE_FRAMES)))
        typical_peak = np.percentile(maximum_filter1d(levels, _PHRASE_FRAMES)[voiced["time"]], 70)
        loud = levels > typical_peak - self.range
        gap, margin = (2 * int(s * FRAME_RATE / 2) + 1 for s in (self.gap, 2 * self.margin))
        turns = minimum_filter1d(maximum_filter1d(np.r_[True, loud, True], gap), gap)[1:-1]
        time = kept(maximum_filter1d(turns, margin))
        for other in filter(None, (self.within, self.sounds)):
            time = np.intersect1d(time, recording.features(other)["time"], assume_unique=True)
        return {"time": time}


fusionkit_components = provides(Foreground)
