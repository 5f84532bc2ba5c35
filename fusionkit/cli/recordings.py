"""Commands that measure or change recordings."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fusionkit.cli import options as o

app = typer.Typer()


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def quality(
    model: o.ModelPath,
    audio: o.Audios,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the spectrogram and streams.")
    ] = None,
    channel: o.Channel = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cache: o.Cache = None,
    as_json: o.Json = False,
) -> None:
    """Measure the attributes of recordings."""
    from fusionkit.core.component import Table
    from fusionkit.workflows.quality import measure_quality

    loaded, recordings = o.model_from(model, overrides, plugin), o.recordings_from(audio, channel)
    found = measure_quality(
        loaded, recordings, plot=plot, workspace=o.private_workspace(cache, jobs)
    )
    tables = [
        Table(
            str(row["recording"]),
            ("attribute", "value"),
            [i for i in [*row.items()][1:] if i[1] not in ("", None)],
        )
        for row in found
    ]
    o.show(as_json, found, tables)


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def degrade(
    source: Annotated[
        Path, Argument(metavar="AUDIO_OR_DATA", help="A recording, or a data folder.")
    ],
    out: Annotated[Path, Option(metavar="PATH", help="A .wav or .flac file, or a new folder.")],
    use: Annotated[
        list[str], Option(help='A degradation and its settings, as "white-noise snr=10"; in order.')
    ],
    noise: Annotated[Path | None, Option(metavar="DIR", help="Recorded noise to mix in.")] = None,
    voices: Annotated[
        Path | None, Option(metavar="DIR", help="Voices for babble and crosstalk.")
    ] = None,
    seed: o.Seed = 0,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
) -> None:
    """Add noise, a room, a channel or clipping to recordings."""
    from fusionkit.core.registry import Registry
    from fusionkit.runtime.workspace import Workspace
    from fusionkit.workflows.degrade import degrade, parse_degradations

    count = degrade(
        source,
        out,
        parse_degradations(use, Registry(plugin or ())),
        seed=seed,
        noise=noise,
        voices=voices,
        workspace=Workspace(cache=None, jobs=jobs, progress=True),
        reading=o.reading_from(channel, allow_pipes),
    )
    o.say(f"Recordings written to {out}: {count:,}.")
