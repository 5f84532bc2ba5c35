"""The report on an evaluation."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.state import Array
from fusionkit.evaluation.analyses import rejection_groups, route_weights
from fusionkit.evaluation.metrics import sorted_classes
from fusionkit.evaluation.summary import Evaluation
from fusionkit.recognition.results import TrialResults
from fusionkit.reports import plots
from fusionkit.reports.pages import Plot, render


def _calibrated(evaluation: Evaluation) -> list[str]:
    return [name for name, found in evaluation.figures.items() if found.metrics.calibrated]


def _ranking_figure(evaluation: Evaluation) -> str:
    """The Cllr of uncalibrated scores tells of their scale, and not of their worth."""
    return "cllr" if len(_calibrated(evaluation)) == len(evaluation.figures) else "min_cllr"


def _centred(llr: Array, labels: Array, eer: float) -> Array:
    """Uncalibrated scores, less the threshold at which both errors are equal."""
    return np.asarray(llr - np.quantile(llr[labels], eer))


def evaluation_plots(
    evaluation: Evaluation, results: TrialResults | None = None, threshold: float = 0.0
) -> list[Plot]:
    (first, llr), labels = next(iter(evaluation.llrs.items())), evaluation.labels
    classes = sorted_classes(llr, labels)
    calibrated, ranking = _calibrated(evaluation), _ranking_figure(evaluation)
    found = [
        Plot(
            "det",
            "Detection error trade-off",
            "Lower and further left is better. A mark on an edge lies beyond it.",
            plots.det(evaluation.llrs, labels, evaluation.points, calibrated),
        ),
        Plot(
            "tippett",
            "Tippett plot",
            "How strong the evidence is, and how often it points the wrong way.",
            plots.tippett(*classes),
        ),
        Plot(
            "calibration",
            "Calibration",
            "A gap between the curves is the cost of miscalibration. Above 1, the LLR misleads.",
            plots.bayes_error(*classes),
        ),
    ]
    bars = "Lines are 95% intervals from resampling speakers."
    if ranking == "min_cllr":
        bars = f"As if perfectly calibrated, which not all of these scores are. {bars}"
    if len(evaluation.figures) > 1:
        title = "Classifiers against their fusion" if results else "Systems side by side"
        found.append(
            Plot(
                "systems",
                title,
                bars,
                plots.cllr_bars(evaluation.figures, ranking, highlight_first=True),
            )
        )
    if results and len(results.trials.columns) > 1 and (weights := route_weights(results)):
        caption = "What one standard deviation of each score adds to the LLR, normalised."
        found.append(
            Plot(
                "weights",
                "Weights by route",
                caption,
                plots.weights(weights, results.trials.columns),
            )
        )
    if evaluation.conditions:
        by_condition = {name: figures[first] for name, figures in evaluation.conditions.items()}
        found.append(
            Plot(
                "conditions",
                "By condition",
                bars,
                plots.cllr_bars(by_condition, ranking, highlight_first=False),
            )
        )
    groups = {
        name: (values if name in calibrated else _centred(values, labels, own.metrics.eer), labels)
        for (name, values), own in zip(
            evaluation.llrs.items(), evaluation.figures.values(), strict=True
        )
    }
    if results:
        groups = {
            f"{n} tests": (llr[rows], labels[rows]) for n, rows in rejection_groups(results).items()
        }
    caption = "Trials nearest the threshold are left undecided first."
    if not results and ranking == "min_cllr":
        caption += " For uncalibrated scores, it is that of equal errors."
    return [
        *found,
        Plot("coverage", "Error against coverage", caption, plots.coverage(groups, threshold)),
    ]


def plain_summary(evaluation: Evaluation) -> list[str]:
    first, *others = evaluation.figures
    figures = evaluation.figures[first]
    metrics, loss = figures.metrics, figures.metrics.cllr - figures.metrics.min_cllr
    rate = f", about 1 trial in {1 / metrics.eer:,.0f}" if metrics.eer else ""
    lines = [f"At equal miss and false-alarm rates, '{first}' gets {metrics.eer:.2%} wrong{rate}."]
    if not metrics.eer and (interval := figures.intervals.get("eer")):
        lines.append(f"With so few trials, its true rate could still be {interval[1]:.2%}.")
    if metrics.calibrated:
        lines.append(
            f"Its likelihood ratios are well calibrated here: calibration costs {loss:.3f} bits."
        )
    else:
        lines.append(
            f"Calibration costs {loss:.3f} bits, so its scores should not be read as likelihood "
            "ratios on data like this until they are calibrated on some."
        )
    if others:
        ranking = _ranking_figure(evaluation)
        values = {name: found.metrics.figure(ranking) for name, found in evaluation.figures.items()}
        rival = min(others, key=lambda name: values[name])
        low, high = evaluation.figures[rival].differences.get(ranking, (math.nan, math.nan))
        verdict = (
            " That is within what the choice of speakers could explain." if low <= 0 <= high else ""
        )
        lines.append(
            f"Its {'Cllr' if ranking == 'cllr' else 'minCllr'} is {values[first]:.3f}. "
            f"The best other, '{rival}', has {values[rival]:.3f}.{verdict}"
        )
    if len(evaluation.conditions) > 1:
        hardest = max(
            evaluation.conditions, key=lambda c: evaluation.conditions[c][first].metrics.eer
        )
        eer = evaluation.conditions[hardest][first].metrics.eer
        lines.append(f"The hardest condition is '{hardest}', with an EER of {eer:.2%}.")
    if figures.coverage is not None and figures.coverage < 1:
        lines.append(
            f"It decides {figures.coverage:.1%} of the trials. The figures here count all of them."
        )
    return lines


def evaluation_page(
    evaluation: Evaluation,
    found: Sequence[Plot],
    *,
    title: str,
    sources: Mapping[str, str],
    tables: Sequence[Table] = (),
    system: str = "",
) -> str:
    return render(
        "evaluation.html",
        title=title,
        first=next(iter(evaluation.figures.values())),
        summary=plain_summary(evaluation),
        evaluation=evaluation,
        plots=found,
        tables=tables,
        sources=sources,
        system=system,
    )
