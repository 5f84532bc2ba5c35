"""Commands that enrol speakers, and search among them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fusionkit.cli import options as o

if TYPE_CHECKING:
    from fusionkit import Identification

app = typer.Typer()
speakers = typer.Typer(help="List, remove or rebuild enrolled speakers.", no_args_is_help=True)
app.add_typer(speakers, name="speakers", rich_help_panel=o.RECORDINGS_PANEL)


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def enroll(
    model: o.ModelPath,
    name: o.Name,
    audio: o.Audios,
    folder: o.Store,
    force: Annotated[
        bool, Option("--force", help="Accept a recording that seems to be another voice.")
    ] = False,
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
    count = store.enroll(name, *o.recordings_from(audio, channel, transcript), force=force)
    o.show(
        as_json,
        {"name": name, "recordings": count},
        [],
        f"Recordings enrolled for {name}: {count}.",
    )


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def identify(
    model: o.ModelPath,
    audio: Annotated[list[Path], Argument(help="Recordings, or folders of them.")],
    folder: o.Store,
    top: Annotated[
        int | None,
        Option(min=1, help="How many candidates to show: 10 for one recording, and 1 for more."),
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Search for this speaker only.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="matches.tsv", help="Write a table; .csv for spreadsheets.")
    ] = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Score every speaker in full, with no shortlist.")
    ] = False,
    prior: Annotated[
        float | None, Option(help="The prior probability that the speaker is enrolled.")
    ] = None,
    cost_miss: o.CostMiss = None,
    cost_false_alarm: o.CostFalseAlarm = None,
    channel: o.Channel = None,
    transcript: o.Transcripts = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cache: o.Cache = None,
    allow_pipes: o.Pipes = False,
    as_json: o.Json = False,
) -> None:
    """Find the enrolled speaker of each recording, or that it is none of them."""
    import os
    from collections import Counter

    import attrs

    from fusionkit.core.component import Table
    from fusionkit.formats.matches import COLUMNS, claim_matches, match_rows, write_matches
    from fusionkit.workflows.collecting import collect_recordings
    from fusionkit.workflows.inputs import reading_for
    from fusionkit.workflows.speakers import Speakers

    workspace = attrs.evolve(o.private_workspace(cache), jobs=jobs)
    store = Speakers(o.model_from(model, overrides, plugin), folder, workspace)
    decision = o.decision_from(store.model, prior, cost_miss, cost_false_alarm)
    if out:
        claim_matches(out)
    if transcript or not any(map(os.path.isdir, audio)):
        recordings = o.recordings_from(audio, channel, transcript)
    else:
        reading = reading_for(store.model.system, o.reading_from(channel, allow_pipes))
        recordings = collect_recordings(audio, reading)
    if single := len(audio) == 1 and not os.path.isdir(audio[0]):
        search = store.identify(
            recordings[0], decision, top=top or 10, only=only or (), exhaustive=exhaustive
        )
        found = [search]
    else:
        found = store.identify_all(
            recordings, decision, top=top or 1, only=only or (), exhaustive=exhaustive
        )
    answers = [(recording.id, one) for recording, one in zip(recordings, found, strict=True)]
    if out:
        write_matches(answers, out)
    if single:
        _show_one(found[0], as_json)
        return
    counts = o.counted(Counter(one.outcome for one in found))
    o.show(
        as_json,
        [{"recording": id} | attrs.asdict(one) for id, one in answers],
        [] if out or as_json else [Table("Matches", COLUMNS, match_rows(answers))],
        f"Wrote {out}: {counts}." if out else f"Recordings: {counts}.",
    )


def _show_one(found: "Identification", as_json: bool) -> None:
    import attrs

    from fusionkit.core.component import Table

    header = ("name", "LLR", "unbounded LLR", "probability")
    rows = [[c.name, c.llr, c.unbounded_llr, f"{c.probability:.1%}"] for c in found.candidates]
    answers = {
        "identified": f"Best match: {found.speaker}",
        "none": f"None of these: {found.reason}.",
        "undecided": f"Undecided: {found.reason}.",
    }
    o.show(
        as_json,
        attrs.asdict(found),
        [] if found.candidates[0].refused else [Table("Candidates", header, rows)],
        answers[found.outcome],
        *(f"Note: {note}" for note in found.notes),
    )


@speakers.command("list")
def list_names(
    folder: o.Store,
    name: Annotated[str | None, Argument(help="A speaker, whose recordings to list.")] = None,
    as_json: o.Json = False,
) -> None:
    """List the enrolled speakers, or one speaker's recordings."""
    import attrs

    from fusionkit.core.component import Table
    from fusionkit.workflows.speakers import SHORTEST_ID, list_recordings, list_speakers

    if name is not None:
        entries = list_recordings(folder, name)
        rows = [[entry.id[:SHORTEST_ID], entry.source, entry.problem] for entry in entries]
        table = Table(f"Recordings of {name}", ("id", "source", "left out because"), rows)
        o.show(as_json, [attrs.asdict(entry) for entry in entries], [table])
        return
    # Plain lines, since laying out a table of 100,000 rows takes half a minute.
    found = list_speakers(folder)
    lines = (f"{count:10}  {name}".replace("\n", "\\n") for name, count in found.items())
    o.show(as_json, found, [], "" if as_json else "\n".join(["recordings  name", *lines]))


@speakers.command()
def remove(name: o.Name, folder: o.Store) -> None:
    """Erase a speaker's audio, vectors and models."""
    from fusionkit.workflows.speakers import remove_speaker

    remove_speaker(folder, name)
    o.say(f"Removed {name}.")


@speakers.command("remove-recording")
def remove_recording(
    model: o.ModelPath,
    name: o.Name,
    recording: Annotated[str, Argument(help="Its file, or its id from `speakers list NAME`.")],
    folder: o.Store,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
) -> None:
    """Erase one of a speaker's recordings, and enrol them again from the rest."""
    from fusionkit.workflows.speakers import Speakers

    store = Speakers(o.model_from(model, overrides, plugin), folder)
    left = store.remove_recording(name, recording)
    o.say(f"Recordings left for {name}: {left}." if left else f"Removed {name}, who had no other.")


@speakers.command()
def rebuild(
    model: o.ModelPath, folder: o.Store, overrides: o.Set = None, plugin: o.Plugin = None
) -> None:
    """Enrol every speaker again with another model, from their stored audio."""
    from fusionkit.workflows.speakers import Speakers

    store = Speakers(o.model_from(model, overrides, plugin), folder, o.private_workspace(None))
    count = store.rebuild()
    o.say(f"Speakers enrolled again: {count:,}.")
