import attrs

from fusionkit import Array, Context, Recording, State, provides, uses
from fusionkit_plugins.learning.alignment import Aligner
from fusionkit_plugins.learning.svm import FrequencySvm


@attrs.frozen
class Phonetic(FrequencySvm):
    """The phonetic level: how often each Gaussian is among a frame's closest, in an SVM."""

    name = "phonetic"

    ubm: Aligner = uses("ubm", "The background model; its `top` says how many Gaussians count")

    def prepare(self, context: Context) -> State:
        return {"size": len(context.state(self.ubm)["weights"])}

    def frequencies(self, prepared: State, recording: Recording) -> Array | None:
        return self.ubm.shares(recording, int(prepared["size"]))


fusionkit_components = provides(Phonetic)
