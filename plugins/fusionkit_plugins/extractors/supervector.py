from collections.abc import Mapping

import attrs
import numpy as np

from fusionkit import Context, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.learning.alignment import Aligner


@attrs.frozen
class Supervector(Extractor):
    """A recording's MAP-adapted means as one vector, scaled so that distances approximate KL."""

    name = "supervector"
    gives = ("vector",)

    ubm: Aligner = uses("ubm", "The background model")
    relevance: float = setting(4.0, "The MAP relevance factor", minimum=0.01)

    def part_states(self, state: State) -> Mapping[str, str | None]:
        return {"ubm": ""}

    def fit(self, context: Context) -> State:
        return context.state(self.ubm)

    def extract(self, state: State, recording: Recording) -> State:
        if (offsets := self.ubm.adapted(state, [recording], self.relevance)) is None:
            return {}
        return {"vector": (offsets * np.sqrt(state["weights"], dtype=np.float32)[:, None]).ravel()}


fusionkit_components = provides(Supervector)
