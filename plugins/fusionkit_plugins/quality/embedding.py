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
    uses,
)
from fusionkit_plugins.learning.vectors import gathered, unit

_COHORT, _NEAREST = 1000, 20


@attrs.frozen
class Embedding(QualityEstimator):
    """An embedding's length, and its `likeness` to the closest ones in the background."""

    name = "embedding"

    vectors: Extractor = uses("network", "What gives each recording its vector", needs="vector")

    @property
    def attributes(self) -> tuple[str, ...]:
        return "norm", "likeness"

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            "norm": Meaning(
                "Length of the voice vector",
                "",
                "It changes with the amount and clarity of speech.",
            ),
            "likeness": Meaning(
                "Likeness to training voices",
                "−1 to 1",
                "The mean cosine with the closest training recordings. Lower is less familiar.",
            ),
        }

    def fit(self, context: Context) -> State:
        chosen = context.rng.permutation(len(context.background))[:_COHORT]
        return {
            "cohort": gathered(context, self.vectors, [context.background[n] for n in chosen])[0]
        }

    def measure(self, state: State, recording: Recording) -> list[float]:
        if (vector := recording.features(self.vectors).get("vector")) is None:
            return [np.nan, np.nan]
        return [
            float(np.linalg.norm(vector)),
            np.sort(state["cohort"] @ unit(vector))[-_NEAREST:].mean(),
        ]


fusionkit_components = provides(Embedding)
