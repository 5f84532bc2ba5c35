import attrs
import numpy as np
from scipy.special import expit

from fusionkit import (
    Array,
    Context,
    Extractor,
    Meaning,
    QualityEstimator,
    Recording,
    State,
    provides,
    uses,
)
from fusionkit_plugins.learning.augmentation import Steps
from fusionkit_plugins.learning.embedding_classes import class_odds, fit_classes
from fusionkit_plugins.learning.vectors import gathered


@attrs.frozen
class Conditions(QualityEstimator):
    """For each step of a degradation chain, the posterior that a recording has been through it.

    It is read from the embedding, and learned from degraded copies of the background.
    """

    name = "conditions"

    vectors: Extractor = uses("network", "What gives each recording its vector", needs="vector")
    augmentation: Steps = uses(
        {"use": "chain", "steps": ["room", "noise", "telephone"], "chances": [0.4]},
        "The `chain` whose steps are the conditions",
    )

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(f"{step.name}{n}" for n, step in enumerate(self.augmentation.steps, 1))

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            name: Meaning(
                f"Signs of {step.name}",
                "0 to 1",
                f"The probability of an effect like the simulated `{step.name}` of training.",
            )
            for name, step in zip(self.attributes, self.augmentation.steps, strict=True)
        }

    def fit(self, context: Context) -> State:
        copies, applied = self.augmentation.training_copies(context)
        vectors, present = gathered(context, self.vectors, copies)
        return fit_classes(vectors, applied[present])

    def measure(self, state: State, recording: Recording) -> Array:
        return np.asarray(expit(class_odds(state, recording.features(self.vectors))))


fusionkit_components = provides(Conditions)
