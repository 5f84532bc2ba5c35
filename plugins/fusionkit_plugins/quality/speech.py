import attrs
import numpy as np

from fusionkit import (
    Array,
    Context,
    Degradation,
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
from fusionkit_plugins.learning.embedding_classes import class_odds, fit_classes
from fusionkit_plugins.learning.vectors import gathered

_SECONDS = 4.0


@attrs.frozen
class Speech(QualityEstimator):
    """The log-odds that a vector is of speech at all, and not of noise or music alone."""

    name = "speech"

    vectors: Extractor = uses("network", "What gives each recording its vector", needs="vector")
    augmentation: Steps | None = uses(
        "none", "A `chain` whose degraded copies still count as speech"
    )
    drowning: tuple[Degradation, ...] = uses(
        [{"use": "noise", "varied": True, "snr": -60.0}, {"use": "music", "snr": -60.0}],
        "Degradations that leave no speech",
    )
    examples: int = setting(200, "How many are made of each", minimum=10)

    @property
    def attributes(self) -> tuple[str, ...]:
        return ("odds",)

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            "odds": Meaning(
                "Likeness to speech",
                "log-odds",
                "Below 0, it is more like noise or music than speech.",
            )
        }

    def fit(self, context: Context) -> State:
        copies = self.augmentation.training_copies(context)[0] if self.augmentation else []
        speech, sources = [*context.background, *copies], context.background
        others = []
        for number in range(self.examples):
            for degradation in self.drowning:
                other = (
                    sources[number % len(sources)]
                    .cropped(0, _SECONDS)
                    .degraded(degradation, number)
                )
                # Half go through the same rooms and channels, so that those are no clue.
                through = self.augmentation if number % 2 else None
                others.append(other.degraded(through, number) if through else other)
        vectors, present = gathered(context, self.vectors, speech + others)
        return fit_classes(vectors, np.flatnonzero(present)[:, None] < len(speech))

    def measure(self, state: State, recording: Recording) -> Array:
        return class_odds(state, recording.features(self.vectors))


fusionkit_components = provides(Speech)
