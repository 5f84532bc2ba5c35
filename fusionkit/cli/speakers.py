"""Commands that enrol speakers, and search among them."""

from typing import Annotated

import typer
from typer import Option

from fusionkit.cli import options as o

app = typer.Typer()
speakers = typer.Typer(help="List, remove or rebuild enrolled speakers.", no_args_is_help=True)
app.add_typer(speakers, name="speakers", rich_help_panel=o.RECORDINGS_PANEL)


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def enroll(
    model: o.ModelPath,
    name: o.Name,
    audio: o.Audios,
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


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def identify(
    model: o.ModelPath,
    audio: o.Audio,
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

    from fusionkit.core.component import Table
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
    from fusionkit.core.component import Table
    from fusionkit.workflows.speakers import list_speakers

    found = list_speakers(folder)
    o.show(as_json, found, [Table("Enrolled speakers", ("name", "recordings"), [*found.items()])])


@speakers.command()
def remove(name: o.Name, folder: o.Store) -> None:
    """Delete a speaker's models and recordings."""
    from fusionkit.workflows.speakers import remove_speaker

    remove_speaker(folder, name)
    o.say(f"Removed {name}.")


@speakers.command()
def rebuild(
    model: o.ModelPath, folder: o.Store, overrides: o.Set = None, plugin: o.Plugin = None
) -> None:
    """Enrol every speaker again with another model, from their stored audio."""
    from fusionkit.workflows.speakers import Speakers

    count = Speakers(o.model_from(model, overrides, plugin), folder).rebuild()
    o.say(f"Speakers enrolled again: {count:,}.")
