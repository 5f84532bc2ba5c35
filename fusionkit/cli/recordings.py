"""Commands that work on single recordings and enrolled speakers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fusionkit.cli import options as o

if TYPE_CHECKING:
    from fusionkit import Comparison

app = typer.Typer()
speakers = typer.Typer(help="List or remove enrolled speakers.", no_args_is_help=True)
PANEL = "Answer questions about recordings"
app.add_typer(speakers, name="speakers", rich_help_panel=PANEL)
Audio = Annotated[Path, Argument(help="The recording in question.")]
Audios = Annotated[list[Path], Argument(help="One or more recordings.")]


def _show(result: "Comparison", as_json: bool) -> None:
    figure = f"LLR {result.llr:+.2f} (natural log); log10 LR {result.log10_lr:+.2f}"
    decision = f"Decision: {result.decision}" + (f" ({result.reason})" if result.reason else "")
    o.show(as_json, result.as_json(), result.tables(), figure, result.statement, decision)


@app.command(rich_help_panel=PANEL)
def compare(
    model: o.ModelPath,
    known: Annotated[Path, Argument(help="A recording of the known speaker.")],
    questioned: Audio,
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
    from fusionkit.workflows.comparing import compare

    loaded = o.model_from(model, overrides, plugin)
    first, second = o.recordings_from([known, questioned], channel, transcript)
    decision = o.decision_from(loaded, prior, cost_miss, cost_false_alarm)
    workspace = o.private_workspace(cache)
    _show(
        compare(loaded, first, second, decision=decision, report=report, workspace=workspace),
        as_json,
    )


@app.command(rich_help_panel=PANEL)
def enroll(
    model: o.ModelPath,
    name: o.Name,
    audio: Audios,
    folder: o.Store,
    channel: o.Channel = None,
    transcript: o.Transcripts = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    cache: o.Cache = None,
    as_json: o.Json = False,
) -> None:
    """Enrol a speaker, or add recordings to one."""
    from fusionkit.workflows.speakers import Speakers

    store = Speakers(o.model_from(model, overrides, plugin), folder, o.private_workspace(cache))
    count = store.enroll(name, *o.recordings_from(audio, channel, transcript))
    o.show(
        as_json,
        {"name": name, "recordings": count},
        [],
        f"Recordings enrolled for {name}: {count}.",
    )


@app.command(rich_help_panel=PANEL)
def verify(
    model: o.ModelPath,
    name: o.Name,
    audio: Audio,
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


@app.command(rich_help_panel=PANEL)
def identify(
    model: o.ModelPath,
    audio: Audio,
    folder: o.Store,
    top: Annotated[int, Option(min=1, help="How many candidates to show.")] = 10,
    prior: Annotated[
        float | None, Option(help="The prior probability that the speaker is enrolled.")
    ] = None,
    cost_miss: o.CostMiss = None,
    cost_false_alarm: o.CostFalseAlarm = None,
    channel: o.Channel = None,
    transcript: o.Transcripts = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    cache: o.Cache = None,
    as_json: o.Json = False,
) -> None:
    """Rank the enrolled speakers for a recording, or find that it is none of them."""
    import attrs

    from fusionkit.core.components import Table
    from fusionkit.workflows.speakers import Speakers

    store = Speakers(o.model_from(model, overrides, plugin), folder, o.private_workspace(cache))
    decision = o.decision_from(store.model, prior, cost_miss, cost_false_alarm)
    found = store.identify(o.recordings_from([audio], channel, transcript)[0], decision)
    found = attrs.evolve(found, candidates=found.candidates[:top])
    rows = [[c.name, c.llr, f"{c.probability:.1%}"] for c in found.candidates]
    answer = f"Best match: {found.speaker}" if found.speaker else f"None of these: {found.reason}."
    o.show(
        as_json,
        attrs.asdict(found),
        [Table("Candidates", ("name", "LLR", "probability"), rows)],
        answer,
    )


@speakers.command("list")
def list_names(folder: o.Store, as_json: o.Json = False) -> None:
    """List the enrolled speakers."""
    from fusionkit.core.components import Table
    from fusionkit.workflows.speakers import list_speakers

    found = list_speakers(folder)
    o.show(as_json, found, [Table("Enrolled speakers", ("name", "recordings"), [*found.items()])])


@speakers.command()
def remove(name: o.Name, folder: o.Store) -> None:
    """Delete a speaker's models and recordings."""
    from fusionkit.workflows.speakers import remove_speaker

    remove_speaker(folder, name)
    o.say(f"Removed {name}.")


@app.command(rich_help_panel=PANEL)
def quality(
    model: o.ModelPath,
    audio: Audios,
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
    from fusionkit.core.components import Table
    from fusionkit.workflows.comparing import measure_quality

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


@app.command(rich_help_panel=PANEL)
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
    from fusionkit.core.workspace import Workspace
    from fusionkit.workflows.degrading import degrade, parse_degradations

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
