import attrs
import numpy as np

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
from fusionkit_plugins.learning.vectors import gathered, leading_directions, unit

_SHRINKAGE = 0.1


@attrs.frozen
class Familiarity(QualityEstimator):
    """A vector's length, and its `distance` from the training vectors: log Mahalanobis²."""

    name = "familiarity"

    vectors: Extractor = uses("network", "What gives each recording its vector", needs="vector")
    augmentation: Steps | None = uses("none", "A `chain` whose degraded copies are familiar too")
    dimensions: int = setting(192, "The most directions whose variance is learned", minimum=1)

    @property
    def attributes(self) -> tuple[str, ...]:
        return "norm", "distance"

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            "norm": Meaning(
                "Length of the voice vector",
                "",
                "It changes with the amount and clarity of speech.",
            ),
            "distance": Meaning(
                "Distance from the training voices",
                "log",
                "About 0 for speech like the training data. Higher is less familiar.",
            ),
        }

    def fit(self, context: Context) -> State:
        copies = self.augmentation.training_copies(context)[0] if self.augmentation else []
        vectors = gathered(context, self.vectors, [*context.background, *copies])[0]
        vectors -= (centre := vectors.mean(0))
        count = min(self.dimensions, len(vectors) // 4, vectors.shape[1])
        directions = leading_directions(vectors, count, context.rng)
        variances, total = ((vectors @ directions.T) ** 2).mean(0), (vectors**2).sum(1).mean()
        # The other directions share what is left.
        rest = max(total - variances.sum(), 0) / max(vectors.shape[1] - count, 1)
        floor = _SHRINKAGE * total / vectors.shape[1] + 1e-12
        return {
            "centre": centre,
            "directions": directions,
            "variances": variances + floor,
            "rest": rest + floor,
        }

    def measure(self, state: State, recording: Recording) -> list[float]:
        if (vector := recording.features(self.vectors).get("vector")) is None:
            return [np.nan, np.nan]
        centred = unit(vector) - state["centre"]
        squares = (state["directions"] @ centred) ** 2
        outside = max(centred @ centred - squares.sum(), 0)
        distance = (squares / state["variances"]).sum() + outside / state["rest"]
        return [float(np.linalg.norm(vector)), float(np.log(distance / len(vector) + 1e-12))]


fusionkit_components = provides(Familiarity)
