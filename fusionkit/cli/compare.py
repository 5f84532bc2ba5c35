"""Commands that give one likelihood ratio."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fusionkit.cli import options as o

if TYPE_CHECKING:
    from fusionkit import Comparison, Decision, Model

app = typer.Typer()
CaseFile = Annotated[
    Path | None,
    Option(
        metavar="FILE.toml", help="The case's reference, examiner and propositions, for the report."
    ),
]


def _decision(
    model: "Model", overrides: list[str] | None, *prior_and_costs: float | None
) -> "Decision | None":
    """None unless the user gave a prior or a cost."""
    was_set = any(text.lstrip().startswith("decision") for text in overrides or ())
    given = was_set or any(value is not None for value in prior_and_costs)
    return o.decision_from(model, *prior_and_costs) if given else None


def _show(result: "Comparison", as_json: bool) -> None:
    figure = f"LLR {result.llr:+.2f} (natural log); log10 LR {result.log10_lr:+.2f}"
    if result.interval:
        low, high = (llr / math.log(10) for llr in result.interval)
        figure += f" (95% over calibration speakers: {low:+.2f} to {high:+.2f})"
    decision = f"Decision: {result.decision}" + (f" ({result.reason})" if result.reason else "")
    o.show(
        as_json,
        result.as_json(),
        result.tables(),
        figure,
        result.statement,
        decision,
        *(f"Note: {note}" for note in result.notes),
    )


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def compare(
    model: o.ModelPath,
    known: Annotated[list[Path], Argument(help="One or more recordings of the known speaker.")],
    questioned: o.Audio,
    report: o.Report = None,
    case: CaseFile = None,
    prior: o.Prior = None,
    cost_miss: o.CostMiss = None,
    cost_false_alarm: o.CostFalseAlarm = None,
    channel: o.Channel = None,
    transcript: o.Transcripts = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    cache: o.Cache = None,
    as_json: o.Json = False,
) -> None:
    """Give the likelihood ratio that a recording holds a known speaker."""
    from fusionkit.workflows.compare import compare

    loaded = o.model_from(model, overrides, plugin)
    *knowns, probe = o.recordings_from([*known, questioned], channel, transcript)
    result = compare(
        loaded,
        [*knowns],
        probe,
        decision=_decision(loaded, overrides, prior, cost_miss, cost_false_alarm),
        report=report,
        case=case,
        workspace=o.private_workspace(cache),
    )
    _show(result, as_json)


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def verify(
    model: o.ModelPath,
    name: o.Name,
    audio: o.Audio,
    folder: o.Store,
    report: o.Report = None,
    case: CaseFile = None,
    prior: o.Prior = None,
    cost_miss: o.CostMiss = None,
    cost_false_alarm: o.CostFalseAlarm = None,
    channel: o.Channel = None,
    transcript: o.Transcripts = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    cache: o.Cache = None,
    as_json: o.Json = False,
) -> None:
    """Compare a recording with an enrolled speaker."""
    from fusionkit.workflows.compare import verify

    loaded = o.model_from(model, overrides, plugin)
    result = verify(
        loaded,
        name,
        o.recordings_from([audio], channel, transcript)[0],
        folder,
        decision=_decision(loaded, overrides, prior, cost_miss, cost_false_alarm),
        report=report,
        case=case,
        workspace=o.private_workspace(cache),
    )
    _show(result, as_json)
