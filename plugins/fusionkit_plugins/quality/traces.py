import attrs
import numpy as np
import scipy.linalg

from fusionkit import (
    Context,
    Extractor,
    Meaning,
    QualityEstimator,
    Recording,
    State,
    provides,
    setting,
    uses,
)
from fusionkit_plugins.learning.augmentation import Steps
from fusionkit_plugins.learning.back_end import shrunk_covariance
from fusionkit_plugins.learning.vectors import gathered, unit


@attrs.frozen
class Traces(QualityEstimator):
    """How far a vector lies along the directions in which one degradation moves vectors.

    Strangers behind one voice changer sound alike, yet clear and familiar. This gives them away.
    """

    name = "traces"

    vectors: Extractor = uses("network", "What gives each recording its vector", needs="vector")
    augmentation: Steps = uses(
        {"use": "chain", "steps": ["voice-shift"], "copies": 500},
        "A `chain` whose first step is the degradation",
    )
    directions: int = setting(4, "How many directions", minimum=1)
    floor: float = setting(
        0.0, "Lower strengths count as this, so that ordinary speech gives no cue", minimum=0
    )

    @property
    def attributes(self) -> tuple[str, ...]:
        return ("strength",)

    @property
    def meanings(self) -> dict[str, Meaning]:
        title = f"Likeness to `{self.augmentation.steps[0].name}`"
        usual = f"About {max(self.floor, 0.7):g} for speech like the training data."
        return {"strength": Meaning(title, "log", usual)}

    def fit(self, context: Context) -> State:
        copies, applied = self.augmentation.training_copies(context)
        vectors, present = gathered(context, self.vectors, [*context.background, *copies])
        changed = np.r_[np.zeros(len(context.background), bool), applied[:, 0]][present]
        vectors -= (centre := vectors[~changed].mean(0))
        theirs, usual = (shrunk_covariance(vectors[rows], 0.1) for rows in (changed, ~changed))
        directions = scipy.linalg.eigh(theirs, usual)[1][:, -self.directions :]
        return {"centre": centre, "directions": directions}

    def measure(self, state: State, recording: Recording) -> list[float]:
        if (vector := recording.features(self.vectors).get("vector")) is None:
            return [np.nan]
        along = (unit(vector) - state["centre"]) @ state["directions"]
        return [max(float(np.log1p(np.mean(along**2))), self.floor)]


fusionkit_components = provides(Traces)
