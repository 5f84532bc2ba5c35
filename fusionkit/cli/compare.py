"""Commands that give one likelihood ratio."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from fusionkit.cli import options as o

if TYPE_CHECKING:
    from fusionkit import Comparison

app = typer.Typer()


def _show(result: "Comparison", as_json: bool) -> None:
    figure = f"LLR {result.llr:+.2f} (natural log); log10 LR {result.log10_lr:+.2f}"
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
    known: Annotated[Path, Argument(help="A recording of the known speaker.")],
    questioned: o.Audio,
    report: o.Report = None,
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
    """Give the likelihood ratio that two recordings hold the same speaker."""
    from fusionkit.workflows.compare import compare

    loaded = o.model_from(model, overrides, plugin)
    first, second = o.recordings_from([known, questioned], channel, transcript)
    decision = o.decision_from(loaded, prior, cost_miss, cost_false_alarm)
    workspace = o.private_workspace(cache)
    _show(
        compare(loaded, first, second, decision=decision, report=report, workspace=workspace),
        as_json,
    )


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def verify(
    model: o.ModelPath,
    name: o.Name,
    audio: o.Audio,
    folder: o.Store,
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
    from fusionkit.workflows.speakers import Speakers

    store = Speakers(o.model_from(model, overrides, plugin), folder, o.private_workspace(cache))
    decision = o.decision_from(store.model, prior, cost_miss, cost_false_alarm)
    _show(store.verify(name, o.recordings_from([audio], channel, transcript)[0], decision), as_json)
