import attrs
import numpy as np

from fusionkit import Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.learning.segmenter import Segmenter


@attrs.frozen
class BestStreams(Extractor):
    """Keeps the frames of the best streams. Use it wherever a `keep` is asked for."""

    name = "best-streams"
    framewise = True
    gives = ("time",)

    streams: Segmenter = uses("streams", "What sorts the frames into streams")
    count: int = setting(3, "How many streams to keep", minimum=1)
    within: Extractor | None = uses("none", "Keep only frames that this also keeps", needs="time")

    def extract(self, state: State, recording: Recording) -> State:
        found = recording.features(self.streams)
        time = found["time"][found["stream"] < self.count]
        if self.within:
            time = np.intersect1d(time, recording.features(self.within)["time"], assume_unique=True)
        return {"time": time}


fusionkit_components = provides(BestStreams)
