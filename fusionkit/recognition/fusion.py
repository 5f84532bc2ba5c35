"""The second half of a model: from scores and quality to an LLR and a decision."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import attrs
import numpy as np

from fusionkit.core.calls import shaped
from fusionkit.core.errors import blame
from fusionkit.core.interfaces import Fuser
from fusionkit.core.state import Array, State, as_state
from fusionkit.core.systems.system import Decision, System
from fusionkit.core.trials import Trials
from fusionkit.recognition.results import TrialResults
from fusionkit.recognition.routing import fit_routes, fit_with, fuse_routes, fuse_with
from fusionkit.runtime.keys import trained_id

_BLOCK_TRIALS = 1 << 17
_NO_EVIDENCE = "no classifier found any speech to score, apart from audio that both sides hold"


@attrs.frozen(eq=False)
class Fusion:
    """A fitted router, fusers, calibration, bounds and rejectors, with their states by path."""

    system: System
    states: Mapping[str, State]
    stored_id: str | None = attrs.field(default=None, repr=False)

    @cached_property
    def id(self) -> str:
        return self.stored_id or trained_id(self.system.fusion, self.states)

    @classmethod
    def fit(cls, system: System, trials: Trials, *, masked: bool = True) -> "Fusion":
        """From labelled trials. Simulated ones may teach a fuser, and never the bounds."""
        taught = trials if system.fuser.simulation else trials.take(trials.regular)
        states = fit_routes(system, taught, masked=masked)
        fused = fuse_routes(system, states, trials)
        trials, llr = trials.take(fused.has_evidence), fused.llr[fused.has_evidence]
        for path, fuser in _stages(system):
            stage = stage_input(path, trials, llr)
            seen = stage.take(stage.regular) if path == "bounds" else stage
            states[path] = fit_with(fuser, seen, np.ones(len(seen)))
            llr = fuse_with(fuser, states[path], stage)
        trials = attrs.evolve(trials, llr=llr, threshold=system.decision.threshold)
        for name, rejector in system.rejectors.items():
            with blame(rejector.name, "fitting"):
                states[f"rejectors.{name}"] = as_state(rejector.fit(trials))
        return cls(system, states)

    @property
    def llr_range(self) -> tuple[float, float]:
        """The lowest and the highest LLR that it can give."""
        bounds = self.system.bounds
        return bounds.llr_range(self.states["bounds"]) if bounds else (-np.inf, np.inf)

    def apply(
        self,
        trials: Trials,
        decision: Decision | None = None,
        *,
        explain: bool = False,
        llr: Array | None = None,
    ) -> TrialResults:
        """The answers to these trials. No plugin sees their labels or speakers.

        With `llr`, the decisions are made on those values in place of the fused ones.
        """
        blind = attrs.evolve(
            trials,
            labels=None,
            llr=llr,
            threshold=(decision or self.system.decision).threshold,
            models=attrs.evolve(trials.models, speakers=None),
            tests=attrs.evolve(trials.tests, speakers=None),
        )
        starts = range(0, max(len(trials), 1), _BLOCK_TRIALS)
        blocks = (blind.take(slice(start, start + _BLOCK_TRIALS)) for start in starts)
        *columns, shares = zip(*(self._answers(block, explain) for block in blocks), strict=True)
        contributions = None if any(part is None for part in shares) else np.concatenate(shares)
        llr, unbounded, decisions, reasons, routes = map(np.concatenate, columns)
        return TrialResults(trials, llr, unbounded, decisions, reasons, routes, contributions)

    def _answers(
        self, trials: Trials, explain: bool
    ) -> tuple[Array, Array, Array, Array, Array, Array | None]:
        given, trials = trials.llr, attrs.evolve(trials, llr=None)
        fused = fuse_routes(self.system, self.states, trials, explain=explain)
        llr = unbounded = fused.llr
        for path, fuser in _stages(self.system):
            llr = fuse_with(fuser, self.states[path], stage_input(path, trials, llr))
            unbounded = unbounded if path == "bounds" else llr
        llr = llr if given is None else given
        decisions = np.array(["nontarget", "target"], object)[(llr >= trials.threshold).astype(int)]
        reasons, void = np.full(len(trials), "", object), np.zeros(len(trials), bool)
        rejections = self._rejections(attrs.evolve(trials, llr=llr), fused.has_evidence)
        for why, decision, voids_llr in rejections:
            rows = (why != "") & (~void if voids_llr else reasons == "")
            decisions[rows], reasons[rows] = decision, why[rows]
            void |= rows & voids_llr
        llr, unbounded = np.where(void, 0.0, llr), np.where(void, 0.0, unbounded)
        return llr, unbounded, decisions, reasons, fused.routes.argmax(1) + 1, fused.contributions

    def _rejections(self, trials: Trials, has_evidence: Array) -> Iterator[tuple[Array, str, bool]]:
        """In order of precedence: a reason for each trial, a decision, and whether LLRs go."""
        for role, side in (("test", trials.tests), ("enrolment", trials.models)):
            if side.problems is not None and any(side.problems):
                texts = [why and f"the {role} is unusable: {why}" for why in side.problems]
                yield np.array(texts, object)[side.index], "unusable", True
        no_evidence = np.array([_NO_EVIDENCE, ""], object)
        yield no_evidence[has_evidence.astype(int)], "unusable", True
        for name, rejector in self.system.rejectors.items():
            with blame(rejector.name, "rejecting"):
                answer = rejector.reject(self.states[f"rejectors.{name}"], trials)
                why = shaped(answer, (len(trials),), object)
            yield np.where(why.astype(bool), why, ""), rejector.decision, rejector.voids_llr
        tied = np.array(["", "the evidence favours neither decision"], object)
        yield tied[np.asarray(trials.llr == trials.threshold, int)], "inconclusive", False


def _stages(system: System) -> list[tuple[str, Fuser]]:
    stages = ((path, getattr(system, path)) for path in ("calibration", "adaptation", "bounds"))
    return [(path, fuser) for path, fuser in stages if fuser]


def stage_input(path: str, trials: Trials, llr: Array) -> Trials:
    """A later stage is given the LLR so far. `adaptation` also gets the raw scores, after it."""
    if path != "adaptation":
        return trials.with_score(llr)
    names = {name: ("llr", *getattr(trials, name)) for name in ("columns", "classifiers")}
    return attrs.evolve(trials, scores=np.c_[llr, trials.scores], **names)  # type: ignore[arg-type]
