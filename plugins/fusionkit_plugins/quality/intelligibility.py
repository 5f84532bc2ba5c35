import attrs
import numpy as np

from fusionkit import (
    FRAME_RATE,
    Extractor,
    Meaning,
    QualityEstimator,
    Recording,
    State,
    provides,
    uses,
)


@attrs.frozen
class IntelligibilityQuality(QualityEstimator):
    """A recording's intelligibility likelihood: its mean, its best tenth, and the time above 0."""

    name = "il"

    model: Extractor = uses("intelligibility", "The intelligibility model", needs="value")

    @property
    def attributes(self) -> tuple[str, ...]:
        return "mean", "high", "share", "seconds"

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            "mean": Meaning(
                "Intelligibility",
                "log ratio",
                "Above 0, the sound is more like clear than degraded speech.",
            ),
            "high": Meaning(
                "Intelligibility at its best", "log ratio", "The value that the best tenth exceeds."
            ),
            "share": Meaning(
                "Share of clear speech", "0 to 1", "The share of time with intelligibility above 0."
            ),
            "seconds": Meaning("Clear speech", "s", "The time with intelligibility above 0."),
        }

    def measure(self, state: State, recording: Recording) -> list[float]:
        values = recording.features(self.model)["value"]
        clear = values > 0
        return [values.mean(), np.percentile(values, 90), clear.mean(), clear.sum() / FRAME_RATE]


fusionkit_components = provides(IntelligibilityQuality)
