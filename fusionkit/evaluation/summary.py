"""Figures for several systems on the same trials, overall and by condition."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.core.trials import has_both
from fusionkit.evaluation.bootstrap import REPLICATES, bootstrap, unseen_errors
from fusionkit.evaluation.metrics import OPERATING_POINTS, Metrics, compute_metrics

Interval = tuple[float, float]
_HEADINGS = {"eer": "EER", "cllr": "Cllr", "min_cllr": "minCllr"}


@attrs.frozen
class Figures:
    """95% speaker-bootstrap intervals; `differences` are from the first system, and paired.

    `coverage` is the share of trials decided, and `decided_error` the balanced error among them.
    """

    metrics: Metrics
    intervals: Mapping[str, Interval] = attrs.Factory(dict)
    differences: Mapping[str, Interval] = attrs.Factory(dict)
    coverage: float | None = None
    decided_error: float | None = None

    def as_json(self) -> dict[str, Any]:
        extras = attrs.asdict(self, recurse=False, filter=lambda _, v: v is not None and v != {})
        return attrs.asdict(extras.pop("metrics")) | extras


@attrs.frozen(eq=False)
class Evaluation:
    """Each system's figures on the same trials. `counted` says which, if not all there were."""

    llrs: Mapping[str, Array]
    labels: Array
    figures: Mapping[str, Figures]
    conditions: Mapping[str, Mapping[str, Figures]] = attrs.Factory(dict)
    notes: Sequence[str] = ()
    points: Sequence[Decision] = OPERATING_POINTS
    counted: str = ""

    def held_out_of(self, total: int) -> "Evaluation":
        """These as the trials that cross-validation could score, of `total`."""
        if total == len(self.labels):
            return self
        counted = f"those of the {total:,} whose two speakers were held out together"
        return attrs.evolve(self, counted=counted)

    def as_json(self) -> dict[str, dict[str, Any]]:
        """An object for each system."""
        systems = {name: figures.as_json() for name, figures in self.figures.items()}
        for condition, found in self.conditions.items():
            for name, figures in found.items():
                systems[name].setdefault("conditions", {})[condition] = figures.as_json()
        return systems

    def tables(self) -> list[Table]:
        """The figures, as the terminal and the report show them."""
        first, *others = self.figures
        priors = list(self.figures[first].metrics.min_dcf)
        header = ["system", "EER", "Cllr", "minCllr"]
        header += [f"{kind}DCF {prior}" for prior in priors for kind in ("min", "act")]
        rows = []
        for name, found in self.figures.items():
            costs = [c[p] for p in priors for c in (found.metrics.min_dcf, found.metrics.act_dcf)]
            rows.append(
                [name, cell(found, "eer"), cell(found, "cllr"), found.metrics.min_cllr, *costs]
            )
        counts = f"{len(self.labels):,} trials, {self.labels.sum():,} targets"
        tables = [
            Table(f"{counts}: {self.counted}" if self.counted else f"All {counts}", header, rows)
        ]
        if others and self.figures[others[0]].differences:
            paired = _HEADINGS | {f"min_dcf_{prior}": f"minDCF {prior}" for prior in priors}
            rows = [[name, *(self._difference(name, f) for f in paired)] for name in others]
            tables.append(
                Table(f"Paired differences from {first}", ("system", *paired.values()), rows)
            )
        if rows := [
            [name, f"{f.coverage:.1%}", "" if f.decided_error is None else f"{f.decided_error:.2%}"]
            for name, f in self.figures.items()
            if f.coverage is not None
        ]:
            tables.append(Table("Decided trials", ("system", "coverage", "error among them"), rows))
        if self.conditions:
            header = ["condition", "targets", f"{first} EER", "Cllr", "minCllr"]
            rows = [
                [
                    *(condition, found[first].metrics.targets),
                    *(cell(found[first], figure) for figure in ("eer", "cllr")),
                    found[first].metrics.min_cllr,
                    *(f"{found[name].metrics.eer:.2%}" for name in others),
                ]
                for condition, found in self.conditions.items()
            ]
            tables.append(Table("By condition", header + [f"{name} EER" for name in others], rows))
        return tables

    def _difference(self, name: str, figure: str) -> str:
        first = next(iter(self.figures.values()))
        change = self.figures[name].metrics.figure(figure) - first.metrics.figure(figure)
        return shown(change, self.figures[name].differences[figure], figure, "+")


def shown(value: float, interval: Interval | None, figure: str, sign: str = "") -> str:
    form = sign + (".3f" if "cllr" in figure or "dcf" in figure else ".2%")
    return f"{value:{form}}" + (
        f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else ""
    )


def cell(figures: Figures, figure: str) -> str:
    return shown(figures.metrics.figure(figure), figures.intervals.get(figure), figure)


def balanced_error(llr: Array, labels: Array, threshold: float = 0.0) -> float | None:
    """The mean of the miss and false-alarm rates."""
    if not has_both(labels):
        return None
    return float((np.mean(llr[labels] < threshold) + np.mean(llr[~labels] >= threshold)) / 2)


def summarise(
    llrs: Mapping[str, Array],
    labels: Array,
    *,
    speakers: tuple[Array, Array] | None = None,
    conditions: tuple[Sequence[str], Array] | None = None,
    signs: Mapping[str, Array] | None = None,
    points: Sequence[Decision] = OPERATING_POINTS,
    replicates: int = REPLICATES,
) -> Evaluation:
    """Figures for several systems' LLRs on the same trials, which are given as arrays.

    `speakers` numbers each trial's enrolled and test speaker, and adds intervals over speakers.

    `signs` are a system's decisions: 1, −1, or 0 for none.

    A condition without both kinds of trial has no figures, and is named in the notes.
    """
    if len({point.prior for point in points}) < len(points):
        raise FusionkitError("Give each prior once.")
    llrs = {name: np.nan_to_num(llr) if np.isnan(llr).any() else llr for name, llr in llrs.items()}
    first = next(iter(llrs))

    def figures(rows: Array | slice, resampled: Sequence[str]) -> dict[str, Figures]:
        kinds = labels[rows]
        found = {n: Figures(compute_metrics(llr[rows], kinds, points)) for n, llr in llrs.items()}
        chosen = {name: llrs[name][rows] for name in resampled}
        sides = speakers and (speakers[0][rows], speakers[1][rows])
        if sides and (drawn := bootstrap(chosen, kinds, sides, replicates, points=points)):
            unseen = unseen_errors(kinds, points)
            for name in resampled:
                intervals, differences = {}, {}
                for figure, least in unseen.items():
                    low, high = drawn.interval(name, figure)
                    intervals[figure] = low, max(high, least)
                    if name != first:
                        low, high = drawn.difference(name, first, figure)
                        if not (found[name].metrics.eer or found[first].metrics.eer):
                            low, high = min(low, -least), max(high, least)
                        differences[figure] = low, high
                found[name] = attrs.evolve(
                    found[name], intervals=intervals, differences=differences
                )
        for name, own in (signs or {}).items():
            decided = own[rows] != 0
            error = balanced_error(own[rows][decided], kinds[decided])
            found[name] = attrs.evolve(
                found[name], coverage=float(decided.mean()), decided_error=error
            )
        return found

    by_condition, notes = {}, []
    for number, name in enumerate(conditions[0] if conditions else ()):
        assert conditions is not None
        if has_both(labels[rows := conditions[1] == number]):
            by_condition[name] = figures(rows, [first])
        elif rows.any():
            notes.append(
                f"The condition '{name}' has one kind of trial only, so it has no figures."
            )
    return Evaluation(llrs, labels, figures(slice(None), list(llrs)), by_condition, notes, points)
