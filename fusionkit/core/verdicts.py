"""From fused scores to an answer: calibration for length, bounds, rejection and the decision."""

from collections import Counter
from collections.abc import Iterator

import attrs
import numpy as np

from fusionkit.core.calls import fit_with, fuse_with, shaped
from fusionkit.core.components import Fuser
from fusionkit.core.errors import blame
from fusionkit.core.fusion import apply_fusion, fit_fusion
from fusionkit.core.state import Array, State, as_state
from fusionkit.core.system import Decision, System
from fusionkit.core.trials import Trials

DECISIONS = ("target", "nontarget", "inconclusive", "atypical", "unusable")
_BLOCK_TRIALS = 1 << 17


@attrs.frozen(eq=False)
class Verdicts:
    """The answer to each trial. `unbounded` is the LLR before its bounds, for ranking."""

    trials: Trials
    llr: Array
    unbounded: Array
    decisions: Array
    reasons: Array
    routes: Array
    contributions: Array | None = None

    @property
    def signs(self) -> Array:
        """1 for `target`, −1 for `nontarget`, and 0 where there is no decision."""
        return np.asarray(
            (self.decisions == "target") * 1 - (self.decisions == "nontarget"), np.int8
        )

    def counts(self) -> dict[str, int]:
        found = Counter(self.decisions.tolist())
        return {name: found[name] for name in DECISIONS}


def fit_back_end(system: System, trials: Trials, *, masked: bool = True) -> State:
    """Everything after the levels. Only the calibration sees `trials.shortened`."""
    state = {"fusion": fit_fusion(system, trials.take(trials.regular), masked=masked)}
    fused = apply_fusion(system, state["fusion"], trials)
    stage = trials.with_score(fused.llr).take(fused.basis)
    for name, fuser in _stages(system):
        state[name] = fit_with(fuser, stage, np.ones(len(stage)))
        stage = stage.with_score(fuse_with(fuser, state[name], stage))
    judged = attrs.evolve(
        trials.take(fused.basis), llr=stage.scores[:, 0], threshold=system.decision.threshold
    )
    rejectors = {}
    for name, rejector in system.rejectors.items():
        with blame(rejector.name, "fitting"):
            rejectors[name] = as_state(rejector.fit(judged))
    return state | {"rejectors": rejectors}


def judge(
    system: System,
    state: State,
    trials: Trials,
    decision: Decision | None = None,
    *,
    explain: bool = False,
) -> Verdicts:
    starts = range(0, max(len(trials), 1), _BLOCK_TRIALS)
    blocks = (trials.take(slice(start, start + _BLOCK_TRIALS)) for start in starts)
    threshold = (decision or system.decision).threshold
    answers = [_answers(system, state, block, threshold, explain) for block in blocks]
    *columns, shares = zip(*answers, strict=True)
    contributions = None if any(part is None for part in shares) else np.concatenate(shares)
    llr, unbounded, decisions, reasons, routes = map(np.concatenate, columns)
    return Verdicts(trials, llr, unbounded, decisions, reasons, routes, contributions)


def _answers(
    system: System, state: State, trials: Trials, threshold: float, explain: bool
) -> tuple[Array, Array, Array, Array, Array, Array | None]:
    blind = attrs.evolve(
        trials,
        labels=None,
        models=attrs.evolve(trials.models, speakers=None),
        tests=attrs.evolve(trials.tests, speakers=None),
    )
    fused = apply_fusion(system, state["fusion"], blind, explain=explain)
    llr = unbounded = fused.llr
    for name, fuser in _stages(system):
        llr = fuse_with(fuser, state[name], blind.with_score(llr))
        unbounded = unbounded if name == "bounds" else llr
    decisions = np.array(["nontarget", "target"], object)[(llr >= threshold).astype(int)]
    reasons, void = np.full(len(trials), "", object), np.zeros(len(trials), bool)
    judged = attrs.evolve(blind, llr=llr, threshold=threshold)
    for why, verdict, voids in _objections(system, state, judged, fused.basis):
        rows = (why != "") & (~void if voids else reasons == "")
        decisions[rows], reasons[rows] = verdict, why[rows]
        void |= rows & voids
    llr, unbounded = np.where(void, 0.0, llr), np.where(void, 0.0, unbounded)
    return llr, unbounded, decisions, reasons, fused.routes.argmax(1) + 1, fused.contributions


def _stages(system: System) -> list[tuple[str, Fuser]]:
    stages = {"calibration": system.calibration, "bounds": system.bounds}
    return [(name, fuser) for name, fuser in stages.items() if fuser]


def _objections(
    system: System, state: State, trials: Trials, basis: Array
) -> Iterator[tuple[Array, str, bool]]:
    for role, side in (("test", trials.tests), ("enrolment", trials.models)):
        if side.problems is not None and any(side.problems):
            texts = [problem and f"the {role} is unusable: {problem}" for problem in side.problems]
            yield np.array(texts, object)[side.index], "unusable", True
    no_evidence = np.array(["no level found anything to score", ""], object)
    yield no_evidence[basis.astype(int)], "unusable", True
    for name, rejector in system.rejectors.items():
        with blame(rejector.name, "rejecting"):
            why = shaped(rejector.reject(state["rejectors"][name], trials), (len(trials),), object)
        yield np.where(why.astype(bool), why, ""), rejector.decision, rejector.voids_llr
    tied = np.array(["", "the evidence favours neither decision"], object)
    yield tied[np.asarray(trials.llr == trials.threshold, int)], "inconclusive", False
