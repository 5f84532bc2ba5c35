"""EER, Cllr and detection costs. Higher scores mean the same speaker, and ties move together."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision

OPERATING_POINTS = (Decision(prior=0.01), Decision(prior=0.05))


@attrs.frozen(eq=False)
class Roc:
    """The weight of targets and of non-targets in each of a rising series of score bins."""

    targets: Array
    nontargets: Array

    @classmethod
    def of(cls, targets: Array, nontargets: Array) -> "Roc":
        """From sorted scores: a bin for each target score, and one for each gap between them."""
        values = targets[np.r_[True, targets[1:] != targets[:-1]]]

        def counts(scores: Array) -> Array:
            ends = [np.searchsorted(scores, values, side) for side in ("left", "right")]
            return np.diff(np.column_stack(ends).ravel(), prepend=0, append=len(scores))

        return cls(counts(targets), counts(nontargets))

    def rates(self) -> tuple[Array, Array]:
        """Miss and false-alarm rates, from accepting every trial to rejecting every trial."""
        missed, rejected = (np.append(0, n.cumsum()) for n in (self.targets, self.nontargets))
        return missed / missed[-1], 1 - rejected / rejected[-1]

    def hull(self) -> "Roc":
        """The convex hull: adjacent bins pooled until the share of targets rises."""
        used = np.flatnonzero(self.targets + self.nontargets)
        targets, nontargets = self.targets[used], self.nontargets[used]
        # Each pass pools every falling run. Importing scipy's PAV takes longer than all of them.
        while not (rises := targets[1:] * nontargets[:-1] > targets[:-1] * nontargets[1:]).all():
            starts = np.append(0, np.flatnonzero(rises) + 1)
            targets, nontargets = (np.add.reduceat(n, starts) for n in (targets, nontargets))
        return Roc(targets, nontargets)

    def crossing(self) -> float:
        miss, false_alarm = self.rates()
        after = int(np.argmax(miss >= false_alarm))
        below, above = false_alarm[after - 1] - miss[after - 1], miss[after] - false_alarm[after]
        return float(miss[after - 1] + (miss[after] - miss[after - 1]) * below / (below + above))

    def min_dcf(self, point: Decision) -> float:
        return float(detection_cost(*self.rates(), point).min())

    def cllr(self) -> float:
        """With each bin's own ratio as its LR. On the hull, that is minCllr."""
        shares = [counts / counts.sum() for counts in (self.targets, self.nontargets)]
        total = shares[0] + shares[1]
        return sum(float(p[p > 0] @ np.log2(total[p > 0] / p[p > 0])) for p in shares) / 2


def bits(llr: Array) -> Array:
    """log₂(1 + e^llr): what a non-target with this LLR adds to Cllr."""
    result: Array = np.exp(-np.abs(llr))
    np.log1p(result, out=result)
    result += np.maximum(llr, 0)
    result /= math.log(2)
    return result


def _mean_bits(llr: Array) -> float:
    blocks = range(0, len(llr), 1 << 15)
    return math.fsum(bits(llr[start : start + (1 << 15)]).sum() for start in blocks) / len(llr)


def detection_cost(miss: Any, false_alarm: Any, point: Decision) -> Any:
    weights = point.cost_miss * point.prior, point.cost_false_alarm * (1 - point.prior)
    return (weights[0] * miss + weights[1] * false_alarm) / min(weights)


@attrs.frozen(kw_only=True)
class Metrics:
    """One system's figures: equal error rates as shares, Cllr in bits, and detection costs.

    `eer` is on the ROC's convex hull. The costs are normalised, and keyed by prior.
    """

    trials: int
    targets: int
    eer: float
    eer_interpolated: float
    cllr: float
    min_cllr: float
    min_dcf: Mapping[str, float]
    act_dcf: Mapping[str, float]

    @property
    def calibrated(self) -> bool:
        """Whether the scores serve as LLRs: recalibration would gain 0.05 bits at most."""
        return self.cllr - self.min_cllr <= 0.05

    def figure(self, name: str) -> float:
        """A figure by the name of its interval, such as `eer` or `min_dcf_0.01`."""
        prior = name.removeprefix("min_dcf_")
        return self.min_dcf[prior] if prior in self.min_dcf else float(getattr(self, name))


def sorted_classes(scores: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
    """Target and non-target scores, each sorted. A missing score is no evidence: an LLR of 0."""
    scores, labels = np.asarray(scores, float), np.asarray(labels)
    if scores.ndim != 1 or scores.shape != labels.shape:
        raise FusionkitError("Scores and labels must be two lists of the same length.")
    if labels.dtype.kind not in "biuf":
        raise FusionkitError("Labels must be true or 1 for a target, and false or 0 otherwise.")
    labels = labels if labels.dtype == bool else labels > 0
    classes = scores[labels], scores[~labels]
    for values, name in zip(classes, ("target", "nontarget"), strict=True):
        if not len(values):
            raise FusionkitError(f"There is no {name} trial, and metrics need both kinds.")
        values[np.isnan(values)] = 0
        values.sort()
    return classes


def compute_metrics(
    scores: ArrayLike, labels: ArrayLike, points: Iterable[Decision] = OPERATING_POINTS
) -> Metrics:
    """EER, Cllr and detection costs of natural-log likelihood ratios.

    `labels` are true for targets, and a NaN score counts as an LLR of 0. `points` are the priors
    and costs for the detection costs.
    """
    targets, nontargets = sorted_classes(scores, labels)
    roc = Roc.of(targets, nontargets)
    hull = roc.hull()
    min_dcf, act_dcf = {}, {}
    for point in points:
        miss, rejected = (
            np.searchsorted(s, point.threshold) / len(s) for s in (targets, nontargets)
        )
        min_dcf[f"{point.prior:g}"] = hull.min_dcf(point)
        act_dcf[f"{point.prior:g}"] = float(detection_cost(miss, 1 - rejected, point))
    return Metrics(
        trials=len(targets) + len(nontargets),
        targets=len(targets),
        eer=hull.crossing(),
        eer_interpolated=roc.crossing(),
        cllr=(_mean_bits(-targets) + _mean_bits(nontargets)) / 2,
        min_cllr=hull.cllr(),
        min_dcf=min_dcf,
        act_dcf=act_dcf,
    )
