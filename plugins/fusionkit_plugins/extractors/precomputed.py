import attrs
import numpy as np

from fusionkit import Extractor, Recording, State, provides, setting


@attrs.frozen
class Precomputed(Extractor):
    """Embeddings that another program made, read from each data folder. It needs no audio."""

    name = "precomputed"
    gives = ("vector",)

    file: str = setting("xvector", "The name of the .scp, .ark or .npz file", names="vectors")

    @property
    def has_time_axis(self) -> bool:
        return False

    def extract(self, state: State, recording: Recording) -> State:
        vector = recording.vectors.get(self.file)
        if vector is None or not np.isfinite(vector).all() or not vector.any():
            return {}
        return {"vector": vector}


fusionkit_components = provides(Precomputed)
