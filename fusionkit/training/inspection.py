"""Reads each recording of a corpus once, to find those that are unusable or repeated."""

from collections.abc import Mapping, Sequence

import attrs

from fusionkit.core.errors import raise_all
from fusionkit.core.recording import Recording
from fusionkit.core.state import State
from fusionkit.formats.data import Corpus
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.runtime.engine import Engine


@attrs.frozen
class Inspection:
    """By a recording's key: why it is unusable, its seconds, and the checksum of its samples."""

    problems: Mapping[str, str]
    durations: Mapping[str, float]
    checksums: Mapping[str, str]


def inspect_corpus(engine: Engine, corpus: Corpus) -> Inspection:
    """Raises FusionkitError where parts share speakers or audio, even in another file format."""
    raise_all(corpus.problems())
    parts = filter(None, (corpus.background, corpus.dev, corpus.eval))
    found = _inspect(engine, [*corpus.noise, *(r for part in parts for r in part.recordings)])
    raise_all(corpus.problems(lambda recording: found.checksums.get(recording.key, "")))
    return found


def _inspect(engine: Engine, recordings: Sequence[Recording]) -> Inspection:
    keys, names = [recording.key for recording in recordings], ("problem", "duration", "checksum")

    def read() -> State:
        found = list(
            engine.map(Pipeline(engine.store).measure, recordings, "Reading the audio", 32)
        )
        return {name: [getattr(measurement, name) for measurement in found] for name in names}

    found = engine.store.cached(("inspection", keys), read)
    return Inspection(*(dict(zip(keys, found[name].tolist(), strict=True)) for name in names))
