"""Intervals from resampling speakers, on both sides of a trial."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.evaluation.metrics import Roc, bits

REPLICATES = 500
MIN_SPEAKERS = 4


@attrs.frozen(eq=False)
class Replicates:
    """Each figure of each system on the same resamplings, so that differences are paired."""

    values: Mapping[str, Mapping[str, Array]]

    def interval(self, system: str, figure: str) -> tuple[float, float]:
        return central(self.values[system][figure])

    def difference(self, system: str, reference: str, figure: str) -> tuple[float, float]:
        return central(self.values[system][figure] - self.values[reference][figure])


def central(values: Array) -> tuple[float, float]:
    """The central 95%, rounded so that the order of a sum leaves no trace."""
    low, high = np.percentile(values, [2.5, 97.5]).round(10)
    return float(low), float(high)


def hull_figures(hull: Roc, points: Sequence[Decision]) -> dict[str, float]:
    costs = {f"min_dcf_{point.prior:g}": hull.min_dcf(point) for point in points}
    return {"eer": hull.crossing(), "min_cllr": hull.cllr(), **costs}


def unseen_errors(labels: Array, points: Sequence[Decision]) -> dict[str, float]:
    """The figures that so few trials cannot rule out, even if they hold no error.

    Resampling never draws an error that was not seen. These are the figures at the exact binomial
    97.5% bound on the rarer class's error rate, with no error among its trials.
    """
    targets = int(labels.sum())
    rate = 1 - 0.025 ** (1 / min(targets, len(labels) - targets))
    erring, faultless = np.array([rate, 1 - rate]), np.array([1.0, 0.0])
    rare_targets = 2 * targets <= len(labels)
    roc = Roc(erring, faultless) if rare_targets else Roc(faultless[::-1], erring[::-1])
    figures = hull_figures(roc, points)
    return {
        n: round(v, 10)
        for n, v in (figures | {"eer": min(rate, 0.5), "cllr": figures["min_cllr"]}).items()
    }


def bootstrap(
    systems: Mapping[str, Array],
    labels: Array,
    speakers: tuple[Array, Array],
    replicates: int = REPLICATES,
    losses: Mapping[str, Array] | None = None,
    *,
    points: Sequence[Decision] = (),
) -> Replicates | None:
    """`eer`, `cllr` and `min_cllr`; None with too few speakers.

    `losses` adds the figure `loss`, each class's mean of a value per trial, summed over the two.
    Each of `points` adds a figure such as `min_dcf_0.01`.
    """
    from scipy import sparse

    distinct, numbers = np.unique(np.concatenate(speakers), return_inverse=True)
    if len(distinct) < MIN_SPEAKERS or replicates < 1:
        return None
    # Trials between the same two speakers share a weight, so they are summed only once.
    codes = numbers[: len(labels)].astype(np.int64) * len(distinct) + numbers[len(labels) :]
    couples, couple_of = np.unique(codes, return_inverse=True)
    first, second = np.divmod(couples, len(distinct))
    sums = {}
    for name, scores in systems.items():
        llr = np.where(np.isnan(scores), 0.0, scores)
        edges = np.unique(llr[labels])
        bins = np.searchsorted(edges, llr, "left") + np.searchsorted(edges, llr, "right")
        size = 2 * len(edges) + 1
        counts = sparse.csr_array(
            (np.ones(len(llr)), (bins + size * ~labels, couple_of)), (2 * size, len(couples))
        )
        per_trial = {"cllr": bits(np.where(labels, -llr, llr)) / 2}
        per_trial |= {"loss": losses[name]} if losses else {}
        totals = {
            figure: np.array([np.bincount(couple_of, values * side) for side in (labels, ~labels)])
            for figure, values in per_trial.items()
        }
        sums[name] = counts, totals
    rng = np.random.default_rng(0)
    found: dict[str, dict[str, list[float]]] = {name: {} for name in systems}
    for _ in range(replicates):
        drawn = rng.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)))
        weights = np.where(first == second, drawn[first], drawn[first] * drawn[second]) * 1.0
        for name, (counts, totals) in sums.items():
            classes = (counts @ weights).reshape(2, -1)
            if not (sizes := classes.sum(1)).all():
                break
            hull = Roc(classes[0], classes[1]).hull()
            figures = hull_figures(hull, points)
            figures |= {figure: (total @ weights / sizes).sum() for figure, total in totals.items()}
            for figure, value in figures.items():
                found[name].setdefault(figure, []).append(value)
    if not all(found.values()):
        return None
    return Replicates({n: {f: np.array(v) for f, v in figs.items()} for n, figs in found.items()})
