"""The report on one comparison."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.evaluation.metrics import compute_metrics
from fusionkit.formats.case_file import Case
from fusionkit.recognition.comparison import Comparison, VoiceEvidence
from fusionkit.recognition.model import Model
from fusionkit.recognition.validation import Validation, validations
from fusionkit.reports import case_cautions, case_plots
from fusionkit.reports.case_quality import attribute_rows
from fusionkit.reports.exhibits import Exhibit
from fusionkit.reports.numbers import ratio_text, times_text, value_text
from fusionkit.reports.pages import Plot, render, write_report
from fusionkit.runtime.files import file_digest

_GROUPS = ("As recorded", "Shortened or degraded copies")
_LN_10 = math.log(10)


def write_case_report(
    path: Path,
    model: Model,
    result: Comparison,
    exhibits: Sequence[Exhibit],
    case: Case,
    decision: Decision | None,
) -> None:
    """`exhibits` are the known recordings, and last the questioned one."""
    real, simulated = validations(model.validation)
    groups = {name: own for name, own in zip(_GROUPS, (real, simulated), strict=True) if own}
    voices = sorted(result.voices, key=lambda voice: voice.number != result.best_voice)
    descriptions = case.descriptions([exhibit.name for exhibit in exhibits])
    timelines = [*map(_timeline, exhibits[:-1]), _timeline(exhibits[-1], voices)]
    shown = list(zip(exhibits, descriptions, timelines, strict=True))
    rows, bounds = attribute_rows(model, result.quality), model.fusion.llr_range
    refused = bool(result.reason) and not result.llr
    cautions = [
        *case_cautions.on_the_model(model.origin, exhibits),
        *case_cautions.on_the_validation(real, _figures(real)[1] if real else None, result),
        *case_cautions.on_the_quality(rows),
    ]
    if result.decision in ("atypical", "unusable") and not refused:
        cautions.insert(0, ("The model doubts this comparison:", f"{result.reason}."))
    figures = {
        name: case_plots.tippett(group, None if refused else result.llr, result.interval)
        for name, group in groups.items()
    }
    page = render(
        "case.html",
        title="Speaker comparison" + (f": {case.reference}" if case.reference else ""),
        case=case,
        result=result,
        refused=refused,
        interval=result.interval,
        decision=decision,
        cautions=cautions + [("", note) for note in result.notes],
        sides={"known": shown[:-1], "questioned": shown[-1:]},
        voices=voices,
        origin=model.origin,
        real=real,
        validation=Table("", ("", *groups), list(_validation_rows(list(groups.values())))),
        standing=list(_standing(real, result.llr)) if real and not refused else [],
        plots=[Plot(name, f"Tippett plot: {name.lower()}", "", f) for name, f in figures.items()],
        rows=rows,
        bounds=bounds if np.isfinite(bounds).all() else None,
        tables=[table for table in result.tables() if table.header[0] in ("part", "classifier")],
        sources=_sources(model),
        system=model.system.toml(portable=True),
        ratio=ratio_text,
        log10=lambda llr: f"{llr / _LN_10:+.2f}",
        number=value_text,
        spans=times_text,
    )
    # A file's name may hold bytes that are not text.
    write_report(path, page.encode(errors="backslashreplace").decode())


def _timeline(exhibit: Exhibit, voices: Sequence[VoiceEvidence] = ()) -> Plot | None:
    if exhibit.levels is None:
        return None
    lanes = {f"voice {voice.number}": voice.turns for voice in voices} or {"": exhibit.spans}
    figure = case_plots.timeline(exhibit.levels, exhibit.seconds, lanes)
    return Plot("timeline", "The recording's level, with the spans that were used", "", figure)


def _figures(group: Validation) -> Sequence[float]:
    """EER, Cllr and minCllr."""
    if group.figures:
        return group.figures
    llr = np.r_[group.targets, group.nontargets]
    metrics = compute_metrics(llr, np.arange(len(llr)) < len(group.targets))
    return metrics.eer, metrics.cllr, metrics.min_cllr


def _validation_rows(groups: Sequence[Validation]) -> Iterator[list[object]]:
    def column(group: Validation) -> dict[str, object]:
        eer, cllr, min_cllr = _figures(group)
        interval = " ({:.3f} to {:.3f})".format(*ends) if (ends := group.cllr_interval) else ""
        refused = group.refused
        return {
            "Speakers": group.speakers,
            "Trials": group.trials,
            "Same-speaker trials": group.target_trials or "not recorded",
            "Refused, or given a ratio of exactly 1": (
                "not recorded" if refused is None else f"{refused:,} ({refused / group.trials:.1%})"
            ),
            "Cllr" + " (95% interval)" * any(g.cllr_interval for g in groups): (
                f"{cllr:.3f}{interval}"
            ),
            "Cllr with perfect calibration": min_cllr,
            "Equal error rate": f"{eer:.1%}",
            "Range of ratios": " to ".join(map(ratio_text, group.llr_range)),
        }

    columns = [column(group) for group in groups]
    for name in columns[0] if columns else ():
        yield [name, *(own[name] for own in columns)]


def _standing(real: Validation, llr: float) -> Iterator[str]:
    """Where the case's value lies among the validation's."""
    low, high = real.llr_range
    yield (
        f"This case's ratio, {ratio_text(llr)}, lies "
        f"{'within' if low <= llr <= high else 'outside'} the validated range, "
        f"{ratio_text(low)} to {ratio_text(high)}."
    )
    sign, word = (1, "high") if llr > 0 else (-1, "low")
    thinned = len(real.targets) + len(real.nontargets) < real.trials

    def share(sample: Array) -> str:
        count = int((sign * sample >= sign * llr).sum())
        percent = f"{float(f'{100 * count / len(sample):.2g}'):g}%"
        # In the tail of a thinned sample, each value stands for up to so many trials.
        return "none" if not count else f"at most {percent}" if thinned and count < 20 else percent

    yield (
        f"A ratio at least this {word} was given to {share(real.targets)} of the same-speaker "
        f"trials, and to {share(real.nontargets)} of the different-speaker trials."
    )


def _sources(model: Model) -> dict[str, str]:
    sources = {"Model": model.id}
    if manifest := model.manifest:
        sources["Its manifest"] = f"{Path(*manifest.parts[-2:])}, SHA-256 {file_digest(manifest)}"
    if model.origin.adapted_from:
        sources["Adapted from"] = model.origin.adapted_from
        sources["Adapted on"] = model.origin.adapted_on
    return sources
