import attrs
import numpy as np
from scipy.ndimage import uniform_filter1d

from fusionkit import FRAME_RATE, Array, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.learning.segmenter import Segmenter


@attrs.frozen
class Streams(Segmenter):
    """Sorts a recording's frames into ordered streams, by k-means on their intelligibility."""

    name = "streams"

    ranking: Extractor = uses("intelligibility", "What gives each frame its value", needs="value")
    context: float = setting(
        0.0,
        "Half of a frame's value is the mean over this many seconds around it",
        minimum=0,
        maximum=60,
    )

    def extract(self, state: State, recording: Recording) -> State:
        ranked = recording.features(self.ranking)
        value = ranked["value"]
        if self.context and len(value):
            width = 2 * int(self.context * FRAME_RATE / 2) + 1
            value = (value + uniform_filter1d(value, width)) / 2
        borders = cluster_borders(value, self.count)
        stream = len(borders) - np.searchsorted(borders, value, "right")
        return {"time": ranked["time"], "value": value, "stream": stream.astype(np.int8)}


def cluster_borders(values: Array, count: int) -> Array:
    """Lloyd's k-means in one dimension, from evenly spaced quantiles, so without randomness."""
    if not len(values):
        return np.empty(0)
    ordered = np.sort(values).astype(float)
    sums = np.r_[0, ordered.cumsum()]
    centres = np.unique(np.quantile(ordered, (np.arange(count) + 0.5) / count))
    for _ in range(100):
        borders = (centres[1:] + centres[:-1]) / 2
        ends = np.unique(np.r_[0, np.searchsorted(ordered, borders), len(ordered)])
        previous, centres = centres, np.diff(sums[ends]) / np.diff(ends)
        if np.array_equal(previous, centres):
            break
    return np.asarray(borders)


fusionkit_components = provides(Streams)
