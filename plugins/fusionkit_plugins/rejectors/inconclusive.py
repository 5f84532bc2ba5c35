import attrs
import numpy as np

from fusionkit import Array, Rejector, State, Trials, provides, setting


@attrs.frozen
class Inconclusive(Rejector):
    """Leaves a trial undecided when its LLR is close to the threshold."""

    name = "inconclusive"
    decision = "inconclusive"

    width: float = setting(1.0, "How close, in natural-log units to either side", minimum=0)

    def reject(self, state: State, trials: Trials) -> Array:
        assert trials.llr is not None
        reasons = np.array(["", f"the LLR is within {self.width:g} of the threshold"], object)
        return np.asarray(reasons[(np.abs(trials.llr - trials.threshold) < self.width).astype(int)])


fusionkit_components = provides(Inconclusive)
