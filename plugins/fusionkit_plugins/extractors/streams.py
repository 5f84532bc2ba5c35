import attrs
import numpy as np

from fusionkit import Array, Extractor, Recording, State, provides, uses
from fusionkit_plugins.learning.segmenter import Segmenter


@attrs.frozen
class Streams(Segmenter):
    """Sorts a recording's frames into ordered streams, by k-means on their intelligibility."""

    name = "streams"

    ranking: Extractor = uses("intelligibility", "What gives each frame its value", needs="value")

    def extract(self, state: State, recording: Recording) -> State:
        ranked = recording.features(self.ranking)
        borders = cluster_borders(ranked["value"], self.count)
        stream = len(borders) - np.searchsorted(borders, ranked["value"], "right")
        return {"time": ranked["time"], "value": ranked["value"], "stream": stream.astype(np.int8)}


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
