from collections.abc import Sequence

import attrs

from fusionkit import Array, Extractor, Recording, State, provides, uses
from fusionkit_plugins.learning.probe_parts import PartScorer


@attrs.frozen
class Pruned(PartScorer):
    """Scores only the frames of the test that a detector keeps. Enrolment is left whole."""

    name = "pruned"

    keep: Extractor = uses("energy-vad", "Which frames to score", needs="time")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.inner.columns

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        kept = [(probe, probe.features(self.keep)["time"]) for probe in probes]
        parts = [[probe.masked(time) if len(time) else None] for probe, time in kept]
        return self.score_parts(state, models, parts, pairs)[:, 0]


fusionkit_components = provides(Pruned)
