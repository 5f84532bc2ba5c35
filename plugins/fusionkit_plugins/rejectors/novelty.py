import attrs
import numpy as np

from fusionkit import ENROLMENT, Array, Rejector, State, Table, Trials, provides, setting


@attrs.frozen
class Novelty(Rejector):
    """Refuses a test or an enrolment whose attributes lie outside all that dev had.

    Calibration says nothing of such a recording, so the LLR becomes 0.
    """

    name = "novelty"
    voids_llr = True

    low: tuple[str, ...] = setting((), "Attributes that must not be too low", names="attributes")
    high: tuple[str, ...] = setting((), "Attributes that must not be too high", names="attributes")
    margin: float = setting(
        0.25, "The slack beyond dev's extreme, as a share of its way from the median", minimum=0
    )

    reason: str = setting("", "What is wrong and what to do, in a user's words")

    def fit(self, trials: Trials) -> State:
        names, signs, limits = [], [], []
        for patterns, sign in ((self.low, -1), (self.high, 1)):
            for name in trials.named(patterns):
                sides = [
                    side.quality[name][np.unique(side.index)]
                    for side in (trials.tests, trials.models)
                    if name in side.quality
                ]
                seen = sign * np.concatenate(sides)
                if len(seen := seen[np.isfinite(seen)]):
                    # A stray recording or two in dev do not make their kind familiar.
                    middle, extreme = np.quantile(seen, [0.5, 0.998])
                    slack = max(self.margin * (extreme - middle), 0.15 * abs(extreme))
                    names.append(name)
                    signs.append(sign)
                    limits.append(sign * (extreme + slack))
        return {"names": np.array(names, str), "signs": np.array(signs), "limits": np.array(limits)}

    def adapt(self, state: State, trials: Trials) -> State:
        new = self.fit(trials)
        found = dict(zip(zip(new["names"], new["signs"], strict=True), new["limits"], strict=True))
        rules = zip(state["names"], state["signs"], state["limits"], strict=True)
        wider = [s * max(s * limit, s * found.get((name, s), limit)) for name, s, limit in rules]
        return {**state, "limits": np.array(wider)}

    def reject(self, state: State, trials: Trials) -> Array:
        reasons = np.full(len(trials), "", object)
        for name, sign, limit in zip(state["names"], state["signs"], state["limits"], strict=True):
            for role, attribute in (("enrolment", ENROLMENT + name), ("test", name)):
                if attribute in trials.attribute_names:
                    outside = sign * (trials.quality([attribute])[:, 0] - limit) > 0
                    why = self.reason or _words(name, sign, limit)
                    reasons[outside] = f"the {role} is unlike the training data: {why}"
        return reasons

    def describe(self, state: State) -> list[Table]:
        rules = zip(state["names"], state["signs"], state["limits"], strict=True)
        return [Table("Limits", ("a recording is atypical where",), [[_words(*r)] for r in rules])]


def _words(name: str, sign: int, limit: float) -> str:
    return f"{name} is {'above' if sign > 0 else 'below'} {limit:.4g}"


@attrs.frozen
class Unvalidated(Novelty):
    """Withholds the decision where dev had no such real recording, and keeps the LLR.

    It suits a fuser that has met the condition in simulated trials only.
    """

    name = "unvalidated"
    voids_llr = False

    def fit(self, trials: Trials) -> State:
        return super().fit(trials.take(trials.regular))


fusionkit_components = provides(Novelty, Unvalidated)
