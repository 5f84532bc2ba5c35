"""Scores to one LLR: a fusion for each route, and for each set of levels with evidence."""

from collections.abc import Iterator, Sequence
from itertools import product

import attrs
import numpy as np

from fusionkit.core.calls import fit_with, fuse_with, route_with, shaped
from fusionkit.core.errors import FusionkitError, blame
from fusionkit.core.state import Array, State, as_state
from fusionkit.core.system import System
from fusionkit.core.trials import Trials, has_both

_MOST_SEEN_SETS, _ALL_SETS_UP_TO = 16, 4
_WILD_SPANS = 20


def evidence(trials: Trials) -> Array:
    """Trials × levels: whether all of a level's columns hold a score."""
    finite, levels = np.isfinite(trials.scores), np.array(trials.levels)
    return np.column_stack([finite[:, levels == name].all(1) for name in _names(trials)])


def fit_fusion(system: System, trials: Trials, *, masked: bool = True) -> State:
    """With `masked`, it also prepares for missing levels that these trials always have."""
    limits = _score_limits(trials)
    trials = _limited(trials, limits)
    router: State = {}
    if system.router:
        with blame(system.router.name, "fitting"):
            router = as_state(system.router.fit(trials, np.random.default_rng(system.seed)))
    routes, present = route_with(system.router, router, trials), evidence(trials)
    sets, fusions = list[Array](), {}
    for wanted in _level_sets(present, masked):
        rows = np.flatnonzero(present[:, wanted].all(1))
        labels = trials.targets[rows]
        if not has_both(labels):
            continue
        part = _with_set(trials, wanted).take(rows)
        pull = system.router.shrinkage / labels.sum() if system.router else 0.0
        fusions[str(len(sets))] = {
            str(route): fit_with(system.fuser, part, weights + pull)
            for route, weights in enumerate(routes[rows].T)
        }
        sets.append(wanted)
    if not sets:
        raise FusionkitError("No level scored both a target and a nontarget trial to fit on.")
    return as_state({"limits": limits, "router": router, "sets": sets, "fusions": fusions})


@attrs.frozen(eq=False)
class Fused:
    """`basis` is false, and `llr` 0, where no fitted set of levels has evidence."""

    llr: Array
    basis: Array
    routes: Array
    contributions: Array | None


def apply_fusion(system: System, state: State, trials: Trials, *, explain: bool = False) -> Fused:
    trials = _limited(trials, state["limits"])
    routes, present = route_with(system.router, state["router"], trials), evidence(trials)
    llr, pending = np.zeros(len(trials)), np.ones(len(trials), bool)
    shares = np.zeros(trials.scores.shape) if explain else None
    for number, wanted in enumerate(state["sets"]):
        served = pending & present[:, wanted].all(1)
        pending &= ~served
        for route, weights in enumerate(routes.T):
            if not len(rows := np.flatnonzero(served & (weights > 0))):
                continue
            part = _with_set(trials.take(rows), wanted)
            fitted = state["fusions"][str(number)][str(route)]
            llr[rows] += weights[rows] * fuse_with(system.fuser, fitted, part)
            if shares is not None:
                with blame(system.fuser.name, "explaining"):
                    if (found := system.fuser.explain(fitted, part)) is None:
                        shares = None
                        continue
                    cells = np.ix_(rows, np.array([*map(trials.columns.index, part.columns)]))
                    shares[cells] += weights[rows, None] * shaped(found, part.scores.shape)
    return Fused(llr, ~pending, routes, shares)


def _names(trials: Trials) -> list[str]:
    return list(dict.fromkeys(trials.levels))


def _with_set(trials: Trials, wanted: Array) -> Trials:
    return trials.with_levels(name for name, on in zip(_names(trials), wanted, strict=True) if on)


def _level_sets(present: Array, masked: bool) -> Sequence[Array]:
    """Largest first, so that a trial gets the most levels for which a fusion exists."""

    def candidates() -> Iterator[Array]:
        packed = np.packbits(present, axis=1)
        codes = packed[:, 0] if packed.shape[1] == 1 else packed.view(f"V{packed.shape[1]}").ravel()
        _, first, counts = np.unique(codes, return_index=True, return_counts=True)
        yield from present[first[np.argsort(-counts, kind="stable")[:_MOST_SEEN_SETS]]]
        if masked:
            ever = np.asarray(present.any(0))
            if len(ever) <= _ALL_SETS_UP_TO:
                yield from np.array(list(product((False, True), repeat=len(ever)))) & ever
            for alone in np.eye(len(ever), dtype=np.bool_):
                yield from (alone, ever & ~alone)

    distinct = {wanted.tobytes(): wanted for wanted in candidates() if wanted.any()}
    return sorted(distinct.values(), key=lambda wanted: (-wanted.sum(), (~wanted).tobytes()))


def _score_limits(trials: Trials) -> Array:
    """For each column, a range a little wider than both classes, which outliers do not stretch."""
    limits = np.zeros((2, len(trials.columns)))
    for number, column in enumerate(trials.scores.T):
        classes = [column[np.isfinite(column) & (trials.targets == kind)] for kind in (True, False)]
        ends = [
            np.sort(scores)[[trim := (len(scores) + 190) // 200, -1 - trim]]
            for scores in classes
            if len(scores)
        ]
        if ends:
            low, high = np.min(ends), np.max(ends)
            limits[:, number] = low - (high - low) / 2, high + (high - low) / 2
    return limits


def _limited(trials: Trials, limits: Array) -> Trials:
    """Scores beyond the limits stop there. One far beyond is a fault, and so no evidence."""
    low, high = limits
    margin = np.where(high > low, _WILD_SPANS * (high - low), np.inf)
    wild = (trials.scores < low - margin) | (trials.scores > high + margin)
    return attrs.evolve(trials, scores=np.where(wild, np.nan, np.clip(trials.scores, low, high)))
