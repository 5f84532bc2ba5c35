"""Scores to one LLR: a fuser for each route, and for each set of classifiers with evidence."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import attrs
import numpy as np

from fusionkit.core.calls import shaped
from fusionkit.core.errors import FusionkitError, blame
from fusionkit.core.interfaces import Fuser, Router
from fusionkit.core.state import Array, State, as_state
from fusionkit.core.systems.system import System
from fusionkit.core.trials import Trials, has_both

_MOST_SEEN_SETS, _ALL_SETS_UP_TO = 16, 4
_WILD_SPANS = 20


def evidence(trials: Trials) -> Array:
    """Trials × classifiers: whether all of a classifier's columns hold a score."""
    finite, classifiers = np.isfinite(trials.scores), np.array(trials.classifiers)
    return np.column_stack([finite[:, classifiers == name].all(1) for name in _names(trials)])


def route_with(router: Router | None, state: State, trials: Trials) -> Array:
    if router is None:
        return np.ones((len(trials), 1))
    with blame(router.name, "routing"):
        weights = np.asarray(router.route(state, trials), float)
        weights = shaped(weights, (len(trials), weights.shape[-1]))
        if not np.allclose(weights.sum(1), 1) or (weights < 0).any():
            raise ValueError("a trial's weights must not be negative, and must sum to one")
    return weights


def fit_with(fuser: Fuser, trials: Trials, weights: Array) -> State:
    with blame(fuser.name, "fitting"):
        return as_state(fuser.fit(trials, weights))


def fuse_with(fuser: Fuser, state: State, trials: Trials) -> Array:
    with blame(fuser.name, "fusing"):
        llr = shaped(fuser.fuse(state, trials), (len(trials),))
        if not np.isfinite(llr).all():
            raise ValueError("it returned an LLR that is not finite")
    return llr


def fit_routes(system: System, trials: Trials, *, masked: bool = True) -> dict[str, State]:
    """The states of the router and of each fuser, by path. `fuser@1.0` is that of the second set
    of classifiers on the first route.

    With `masked`, it also prepares for missing classifiers that these trials always have.
    """
    limits = _score_limits(trials)
    trials, states = _limited(trials, limits), dict[str, State]()
    if router := system.router:
        with blame(router.name, "fitting"):
            states["router"] = as_state(router.fit(trials, np.random.default_rng(system.seed)))
    routes, present = route_with(router, states.get("router", {}), trials), evidence(trials)
    sets = list[Array]()
    for wanted in _classifier_sets(present, masked):
        rows = np.flatnonzero(present[:, wanted].all(1))
        if not has_both(labels := trials.targets[rows]):
            continue
        part = _with_set(trials, wanted).take(rows)
        pull = router.shrinkage / labels.sum() if router else 0.0
        for route, weights in enumerate(routes[rows].T):
            states[f"fuser@{len(sets)}.{route}"] = fit_with(system.fuser, part, weights + pull)
        sets.append(wanted)
    if not sets:
        raise FusionkitError("No classifier scored both a target and a nontarget trial to fit on.")
    return states | {"scores": as_state({"limits": limits, "sets": sets})}


@attrs.frozen(eq=False)
class FusedScores:
    """Each trial's LLR, which is 0 without evidence, its route weights and its scores' shares."""

    llr: Array
    has_evidence: Array
    routes: Array
    contributions: Array | None


def fuse_routes(
    system: System, states: Mapping[str, State], trials: Trials, *, explain: bool = False
) -> FusedScores:
    trials = _limited(trials, states["scores"]["limits"])
    routes, present = route_with(system.router, states.get("router", {}), trials), evidence(trials)
    llr, pending = np.zeros(len(trials)), np.ones(len(trials), bool)
    shares = np.zeros(trials.scores.shape) if explain else None
    for number, wanted in enumerate(states["scores"]["sets"]):
        served = pending & present[:, wanted].all(1)
        pending &= ~served
        for route, weights in enumerate(routes.T):
            if not len(rows := np.flatnonzero(served & (weights > 0))):
                continue
            part, fitted = _with_set(trials.take(rows), wanted), states[f"fuser@{number}.{route}"]
            llr[rows] += weights[rows] * fuse_with(system.fuser, fitted, part)
            if shares is not None:
                with blame(system.fuser.name, "explaining"):
                    if (found := system.fuser.explain(fitted, part)) is None:
                        shares = None
                        continue
                    cells = np.ix_(rows, np.array([*map(trials.columns.index, part.columns)]))
                    shares[cells] += weights[rows, None] * shaped(found, part.scores.shape)
    return FusedScores(llr, ~pending, routes, shares)


def _names(trials: Trials) -> list[str]:
    return list(dict.fromkeys(trials.classifiers))


def _with_set(trials: Trials, wanted: Array) -> Trials:
    return trials.with_classifiers(
        name for name, on in zip(_names(trials), wanted, strict=True) if on
    )


def _classifier_sets(present: Array, masked: bool) -> Sequence[Array]:
    """Largest first, so that a trial gets the most classifiers for which a fusion exists."""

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
