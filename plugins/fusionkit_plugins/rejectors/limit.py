import attrs
import numpy as np

from fusionkit import ENROLMENT, Array, Rejector, State, Trials, provides, setting


@attrs.frozen
class Limit(Rejector):
    """Finds a test or an enrolment unusable when an attribute is below a fixed minimum."""

    name = "limit"
    decision = "unusable"
    voids_llr = True

    attribute: str = setting("audio.seconds", "The attribute", names="attributes")
    minimum: float = setting(0.5, "Its least usable value")

    reason: str = setting("", "What is wrong and what to do, in a user's words")

    def reject(self, state: State, trials: Trials) -> Array:
        reasons = np.full(len(trials), "", object)
        why = self.reason or f"{self.attribute} is below {self.minimum:g}"
        for role, pattern in (("enrolment", ENROLMENT + self.attribute), ("test", self.attribute)):
            low = (trials.quality(trials.named([pattern])) < self.minimum).any(1)
            reasons[low] = f"the {role} is unusable: {why}"
        return reasons


fusionkit_components = provides(Limit)
