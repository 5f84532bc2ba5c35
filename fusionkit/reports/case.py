"""The report on one comparison."""

import math
from collections.abc import Mapping

import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.systems.system import Decision
from fusionkit.evaluation.metrics import compute_metrics
from fusionkit.recognition.comparison import Comparison
from fusionkit.recognition.model import Model
from fusionkit.reports import plots
from fusionkit.reports.pages import Plot, render

_GROUPS = {"regular": "as recorded", "shortened": "with less speech"}


def case_page(
    model: Model, result: Comparison, decision: Decision, sources: Mapping[str, str]
) -> str:
    rows, drawn = [], []
    for group, found in model.validation.items():
        targets, others = found["targets"], found["nontargets"]
        metrics = compute_metrics(
            np.r_[targets, others], np.arange(len(targets) + len(others)) < len(targets)
        )
        counts = int(found["speakers"]), int(found["trials"])
        rows.append([_GROUPS[group], *counts, f"{metrics.eer:.2%}", metrics.cllr, metrics.min_cllr])
        caption = "How often the system gives each strength of evidence."
        figure = plots.tippett(targets, others, result.llr)
        drawn.append(Plot(group, f"Tippett plot, {_GROUPS[group]}", caption, figure))
    bounds = np.array(model.fusion.llr_range)
    return render(
        "case.html",
        title="Speaker comparison",
        result=result,
        decision=decision,
        tables=result.tables(),
        validation=Table(
            "Cross-validation", ("trials", "speakers", "count", "EER", "Cllr", "minCllr"), rows
        ),
        plots=drawn,
        bounds=(bounds / math.log(10)).tolist() if np.isfinite(bounds).all() else None,
        sources=sources,
        system=model.system.toml(),
    )
