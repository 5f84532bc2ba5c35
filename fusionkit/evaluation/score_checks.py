"""Checks that scores are what they are taken for: the right way up, and of the trained system."""

import math
from itertools import combinations

import attrs
import numpy as np

from fusionkit.core.state import Array

_LEVELS = (np.arange(100) + 0.5) / 100
_TARGET_SHARES = np.linspace(0, 1, 51)[:, None]
_MOST_COMPARED = 20_000
_LEAST_FOR_SHAPE = 40
_WILD_RANGES = 20


def _sample(scores: Array) -> Array:
    """The scores that there are, sorted, and thinned evenly."""
    scores = np.sort(scores[~np.isnan(scores)])
    return scores[:: len(scores) // _MOST_COMPARED + 1]


def reversal(scores: Array, labels: Array) -> tuple[float, bool]:
    """How often a target scores below a non-target, and whether that is clearly the rule."""
    targets, others = _sample(scores[labels]), _sample(scores[~labels])
    if not (pairs := len(targets) * len(others)):
        return 0.5, False
    below = sum(np.searchsorted(targets, others, side).sum() for side in ("left", "right"))
    share = float(below / 2 / pairs)
    # The Mann-Whitney statistic's deviation, if scores said nothing.
    chance = math.sqrt((len(targets) + len(others) + 1) / (12 * pairs))
    return share, share > 0.5 + max(0.1, 2.5 * chance)


def class_quantiles(scores: Array, labels: Array) -> Array:
    """Percentiles of the non-targets' scores and of the targets', as a fusion stores them."""
    classes = [_sample(scores[rows]) for rows in (~labels, labels)]
    return np.array([np.quantile(s, _LEVELS) if len(s) else _LEVELS * np.nan for s in classes])


@attrs.frozen
class Fit:
    """New scores against a system's scores in training, whatever their share of targets.

    `distance` is Kolmogorov's, from the nearest mixture of the two classes, less what chance
    explains. `problem` says why they cannot be that system's on that scale, if so, and `doubt`
    why they may not be.
    """

    distance: float = 0.0
    problem: str = ""
    doubt: str = ""


def fit_of(scores: Array, quantiles: Array, *, varied: bool = True) -> Fit:
    """Scores that are not `varied`, as those of one model, may be spread far more narrowly."""
    if np.isnan(quantiles).any():
        return Fit()
    low, high = quantiles[:, 5].min(), quantiles[:, -6].max()
    scores = _without_faults(_sample(scores), low, high)
    if not len(scores) or low == high:
        return Fit()
    points = np.r_[np.quantile(scores, _LEVELS), quantiles.ravel()]
    own, others, targets = (
        np.searchsorted(s, points, "right") / len(s) for s in (scores, *quantiles)
    )
    mixtures = _TARGET_SHARES * targets + (1 - _TARGET_SHARES) * others
    gaps = np.abs(mixtures - own).max(1)
    distance = max(float(gaps.min()) - 1.4 / math.sqrt(len(scores)), 0.0)
    nearest = mixtures[gaps.argmin()]
    expected = points[nearest >= 0.95].min() - points[nearest >= 0.05].min()
    # A change of domain moves scores by up to about one deviation of a class, not this far.
    margin = max((quantiles[:, -6] - quantiles[:, 5]).max() * 0.45, (high - low) * 0.15)
    narrowest = expected / (2 if varied else 5) if distance > 0.1 else 0.0
    if (
        distance > 0.5
        or _too_narrow(scores, narrowest)
        or _many_beyond(scores, low - margin, high + margin, 0.05)
    ):
        return Fit(distance, _ranges(scores, low, high))
    if distance > 0.2 or _many_beyond(scores, low - margin, high + margin, 0.01):
        return Fit(distance, doubt=_ranges(scores, low, high))
    if len(scores) >= _LEAST_FOR_SHAPE and _TARGET_SHARES[gaps.argmin(), 0] > 0.7:
        return Fit(distance, doubt="nearly all look like targets, as reversed scores would")
    return Fit(distance)


def fit_of_range(scores: Array, limits: Array) -> Fit:
    """For a fusion that knows only its limits, which are half a range beyond its scores."""
    margin = (limits[1] - limits[0]) / 4
    low, high = limits[0] + margin, limits[1] - margin
    scores = _without_faults(_sample(scores), low, high)
    if margin and (
        _too_narrow(scores, margin / 8) or _many_beyond(scores, limits[0], limits[1], 0.05)
    ):
        return Fit(problem=_ranges(scores, low, high))
    return Fit()


def _without_faults(scores: Array, low: float, high: float) -> Array:
    """A minority of wild values are failures, which the fusion takes for no evidence."""
    tame = np.abs(scores - (low + high) / 2) <= _WILD_RANGES * (high - low)
    return scores[tame] if 2 * tame.sum() > len(scores) else scores[np.isfinite(scores)]


def _too_narrow(scores: Array, least: float) -> bool:
    return len(scores) >= _LEAST_FOR_SHAPE and np.ptp(np.quantile(scores, [0.05, 0.95])) < least


def _many_beyond(scores: Array, low: float, high: float, share: float) -> bool:
    """Whether significantly more than `share` of them lie outside."""
    expected = share * len(scores)
    return bool(((scores < low) | (scores > high)).sum() > expected + 2 * math.sqrt(expected) + 1)


def _ranges(scores: Array, low: float, high: float) -> str:
    first, last = np.quantile(scores, [0.05, 0.95])
    return f"most lie from {first:.3g} to {last:.3g}, and in training from {low:.3g} to {high:.3g}"


def swapped(scores: Array, quantiles: Array) -> list[tuple[int, int]]:
    """The pairs of columns that clearly fit each other's training better than their own."""
    distances = np.array(
        [[fit_of(column, own).distance for own in quantiles] for column in scores.T]
    )
    return [
        (a, b)
        for a, b in combinations(range(len(quantiles)), 2)
        if distances[a, a] + distances[b, b] > 2 * (distances[a, b] + distances[b, a]) + 0.1
    ]
