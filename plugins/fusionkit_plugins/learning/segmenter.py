import attrs

from fusionkit import Extractor, setting


@attrs.frozen
class Segmenter(Extractor):
    """Sorts frames into `count` streams, 0 being the best, and passes on their `value`."""

    framewise = True
    gives = ("time", "stream", "value")

    count: int = setting(5, "The number of streams", minimum=1, maximum=20)
