import attrs
import numpy as np
from scipy.special import expit, softmax

from fusionkit import (
    Array,
    Degradation,
    Fuser,
    Simulation,
    State,
    Table,
    Trials,
    provides,
    setting,
    uses,
)
from fusionkit_plugins.learning.linear import balanced, standardised, thinned
from fusionkit_plugins.learning.quality_terms import fit_sides, sides
from fusionkit_plugins.learning.score_scaling import score_scaling

_STEPS = 200


@attrs.frozen
class Experts(Fuser):
    """Several linear fusions, mixed by both sides' quality, which also learn from simulated trials.

    So a recording decides which classifier to trust. A higher score never gives a lower LLR.
    """

    name = "experts"

    attributes: tuple[str, ...] = setting(
        ("*",), "Names or patterns; each is read on both sides of the trial", names="attributes"
    )
    coarse: tuple[str, ...] = setting(
        (), "Attributes that are left out unless they vary by a fifth", names="attributes"
    )
    experts: int = setting(4, "How many linear fusions", minimum=1, maximum=32)
    starts: int = setting(
        1, "Fits from this many random starts are averaged, since each ends elsewhere", minimum=1
    )
    knees: tuple[float, ...] = setting(
        (), "Beyond each of these, in deviations, a score's weight may fall, but never rise"
    )
    ridge: float = setting(0.02, "The penalty on squared coefficients, for one speaker", minimum=0)
    shared: Degradation | None = uses("none", "Makes up conditions that both sides share")
    one_sided: Degradation | None = uses("none", "Makes up changes in the test alone, such as mood")
    conditions: int = setting(
        160, "The most that are made up; as many again on clear speech", minimum=0
    )
    domains: int = setting(24, "The most domains that an `adaptable` extractor makes up", minimum=0)
    simulated: tuple[float, ...] = setting(
        (0.05, 0.15, 0.2, 0.25),
        "The weights of shortened trials, conditions, those on clear speech, and domains",
        minimum=0,
    )

    @property
    def simulation(self) -> Simulation:
        return Simulation(self.shared, self.one_sided, self.conditions, self.domains)

    def fit(self, trials: Trials, weights: Array) -> State:
        state = {
            "columns": np.array(trials.columns),
            "scaling": score_scaling(trials),
            "caps": np.r_[np.inf, self.knees],
            "quality": fit_sides(trials, self.attributes, self.coarse),
        }
        ridge = self.ridge / len(np.unique(trials.speakers()))
        trials, weights = thinned(trials, self._by_kind(trials, weights))
        scores, quality = _inputs(state, trials)
        problem = scores, quality, trials.targets, balanced(trials.targets, weights)
        fits = [_fit(*problem, self.experts, ridge, seed) for seed in range(self.starts)]
        found = map(np.vstack, zip(*fits, strict=True))
        return state | dict(zip(("weights", "offsets", "gates"), found, strict=True))

    def _by_kind(self, trials: Trials, weights: Array) -> Array:
        """Each kind is balanced by itself, or recognising a kind would pass for evidence."""
        kinds = np.zeros(len(trials), int) if trials.simulated is None else trials.simulated
        shares = np.zeros(len(trials))
        for kind, share in enumerate((1.0, *self.simulated)):
            if len(np.unique(trials.targets[rows := kinds == kind])) == 2:
                shares[rows] = share * balanced(trials.targets[rows], weights[rows])
        return shares if shares.any() else weights

    def explain(self, state: State, trials: Trials) -> Array:
        return _parts(state, trials, self.starts)[0]

    def fuse(self, state: State, trials: Trials) -> Array:
        shares, offsets = _parts(state, trials, self.starts)
        return np.asarray(shares.sum(1) + offsets)

    def describe(self, state: State) -> list[Table]:
        weights = state["weights"].reshape(-1, len(state["caps"]), len(state["columns"])).sum(1)
        rows = [[number, *own] for number, own in enumerate(weights.tolist(), 1)]
        return [
            Table("LLR per deviation of each score", ("expert", *state["columns"].tolist()), rows)
        ]


def _inputs(state: State, trials: Trials) -> tuple[Array, Array]:
    enrolment, test, others = sides(state["quality"], trials)
    lower, higher = np.minimum(enrolment, test), np.maximum(enrolment, test)
    scores = standardised(state["scaling"], trials.scores)
    capped = np.hstack([np.minimum(scores, cap) for cap in state["caps"]])
    return capped, np.c_[lower, higher, others, np.ones(len(trials))]


def _parts(state: State, trials: Trials, starts: int) -> tuple[Array, Array]:
    """What each score adds, and the offset."""
    scores, quality = _inputs(state, trials)
    by_start = np.hsplit(quality @ state["gates"].T, starts)
    gates = np.hstack([softmax(own, axis=1) for own in by_start]) / starts
    shares = (scores * (gates @ state["weights"])).reshape(
        -1, len(state["caps"]), len(state["columns"])
    )
    return shares.sum(1), (gates * (quality @ state["offsets"].T)).sum(1)


def _fit(
    scores: Array, quality: Array, labels: Array, mass: Array, experts: int, ridge: float, seed: int
) -> list[Array]:
    """The experts' weights, offsets and gates that minimise Cllr."""
    from scipy.optimize import Bounds, minimize

    count, terms = scores.shape[1], quality.shape[1]
    inputs, quality = np.c_[scores, quality].astype(np.float32), quality.astype(np.float32)
    penalty = ridge * np.r_[np.full(count, 0.1), np.ones(terms - 1), 0, np.ones(terms)]

    def cost(flat: Array) -> tuple[float, Array]:
        table = flat.reshape(experts, -1)
        linear, gating = np.hsplit(table.astype(np.float32), [count + terms])
        opinions, gates = linear @ inputs.T, softmax(gating @ quality.T, axis=0)
        llr = (gates * opinions).sum(0)
        errors = gates * (mass * (expit(llr) - labels)).astype(np.float32)
        gradient = np.c_[errors @ inputs, (errors * (opinions - llr)) @ quality] + penalty * table
        loss = mass @ np.logaddexp(0, np.where(labels, -llr, llr)) + (penalty * table**2).sum() / 2
        return float(loss), gradient.ravel()

    start = np.random.default_rng(seed).normal(0, 0.2, (experts, count + 2 * terms))
    start[:, :count] = np.abs(start[:, :count]) + 2 / count
    lowest = np.tile(np.r_[np.zeros(count), np.full(2 * terms, -np.inf)], experts)
    found = minimize(
        cost, start.ravel(), jac=True, bounds=Bounds(lowest), options={"maxiter": _STEPS}
    )
    return np.hsplit(found.x.reshape(experts, -1), [count, count + terms])


fusionkit_components = provides(Experts)
