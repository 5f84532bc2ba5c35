import attrs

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

    def extract(self, state: State, recording: Recording) -> State:
        found = recording.features(self.streams)
        return {"time": found["time"][found["stream"] < self.count]}


fusionkit_components = provides(BestStreams)
