import attrs
import numpy as np

from fusionkit import FRAME_RATE, Extractor, QualityEstimator, Recording, State, provides, uses


@attrs.frozen
class IntelligibilityQuality(QualityEstimator):
    """A recording's intelligibility likelihood: its mean, its best tenth, and the time above 0."""

    name = "il"

    model: Extractor = uses("intelligibility", "The intelligibility model", needs="value")

    @property
    def attributes(self) -> tuple[str, ...]:
        return "mean", "high", "share", "seconds"

    def measure(self, state: State, recording: Recording) -> list[float]:
        values = recording.features(self.model)["value"]
        clear = values > 0
        return [values.mean(), np.percentile(values, 90), clear.mean(), clear.sum() / FRAME_RATE]


fusionkit_components = provides(IntelligibilityQuality)
