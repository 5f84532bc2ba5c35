import attrs
import numpy as np

from fusionkit import Context, Extractor, Recording, State, provides, uses
from fusionkit_plugins.learning.alignment import Aligner


@attrs.frozen
class Occupancy(Extractor):
    """The square root of each Gaussian's share of the frames: what kinds of sound there are."""

    name = "occupancy"
    gives = ("vector",)

    ubm: Aligner = uses("ubm", "The background model")

    def fit(self, context: Context) -> State:
        return {"size": len(context.state(self.ubm)["weights"])}

    def extract(self, state: State, recording: Recording) -> State:
        shares = self.ubm.shares(recording, int(state["size"]))
        return {} if shares is None else {"vector": np.sqrt(shares, dtype=np.float32)}


fusionkit_components = provides(Occupancy)
