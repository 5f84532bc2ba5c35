"""The command that says who speaks when."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from fusionkit.cli import options as o

app = typer.Typer()


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def diarize(
    model: o.ModelPath,
    audio: o.Audios,
    out: Annotated[
        Path | None, Option(metavar="FILE.rttm", help="Write every turn to a new RTTM file.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw a timeline.")] = None,
    channel: o.Channel = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cache: o.Cache = None,
    as_json: o.Json = False,
) -> None:
    """Find the voices in recordings, and when each one speaks."""
    from fusionkit.core.component import Table
    from fusionkit.recognition.voices import turns_text
    from fusionkit.workflows.diarize import diarize

    loaded, recordings = o.model_from(model, overrides, plugin), o.recordings_from(audio, channel)
    workspace = o.private_workspace(cache, jobs)
    found = diarize(loaded, [*recordings], out, plot=plot, workspace=workspace)
    rows: list[list[object]] = []
    for name, voices in found.items():
        own = [[name, voice.label, voice.seconds, turns_text(voice.turns)] for voice in voices]
        rows += own or [[name, "none", 0.0, ""]]
    plain = {
        name: [{"label": v.label, "seconds": v.seconds, "turns": v.turns} for v in voices]
        for name, voices in found.items()
    }
    o.show(as_json, plain, [Table("Voices", ("recording", "voice", "seconds", "turns"), rows)])
