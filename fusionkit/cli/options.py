"""Arguments and options that several commands share, and their meaning."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from fusionkit import (
        Decision,
        Model,
        Reading,
        Recording,
        System,
        Table,
        Workspace,
    )

RECORDINGS_PANEL = "Answer questions about recordings"

_PART = 'For a part of one: "call.wav spans=1.5-9,20-31" or "call.wav turns=call.rttm label=A".'
Audio = Annotated[Path, Argument(help=f"The recording in question. {_PART}")]
Audios = Annotated[list[Path], Argument(help=f"One or more recordings. {_PART}")]
SystemName = Annotated[str, Argument(metavar="SYSTEM", help="A TOML file, or a preset's name.")]
CorpusPath = Annotated[Path, Argument(help="A folder of background/, dev/ and eval/.")]
ModelPath = Annotated[Path, Argument(help="A trained model's folder, or a ready model's name.")]
Name = Annotated[str, Argument(help="The speaker's name.")]

Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting.")]
Plugin = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="Load a plugin file.")
]
Jobs = Annotated[
    int | None, Option(min=1, help="How many processes. By default, one for each core.")
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="The cache folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Channel = Annotated[
    str | None, Option(help="The channel of stereo files: 1, 2, a, b, left or right.")
]
Pipes = Annotated[bool, Option("--allow-pipes", help="Run the shell commands in wav.scp.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a report.")]
Seed = Annotated[int, Option(min=0, help="The seed of every random choice.")]
Store = Annotated[
    Path, Option("--speakers", metavar="DIR", help="The folder of enrolled speakers.")
]
Transcripts = Annotated[
    list[Path] | None,
    Option(
        "--transcript",
        metavar="FILE.txt",
        help="A transcript, or a .ctm file; once for each recording, in order.",
    ),
]
Prior = Annotated[float | None, Option(help="The decision's prior probability of a target.")]
CostMiss = Annotated[float | None, Option(help="The cost of a miss.")]
CostFalseAlarm = Annotated[float | None, Option(help="The cost of a false alarm.")]

KeyColumns = Annotated[str | None, Option(help="The key's layout, as label,model,test.")]


def system_from(name: str, overrides: list[str] | None, plugins: list[Path] | None) -> "System":
    from fusionkit.core.registry import Registry
    from fusionkit.core.systems.loading import load_system

    return load_system(name, overrides or (), Registry(plugins or ()))


def model_from(folder: Path, overrides: list[str] | None, plugins: list[Path] | None) -> "Model":
    from fusionkit.core.registry import Registry
    from fusionkit.recognition.model_folder import load_model

    return load_model(folder, overrides or (), Registry(plugins or ()))


def workspace_from(cache: Path | None, jobs: int | None, cluster: str | None = None) -> "Workspace":
    from fusionkit.runtime.cache import default_folder
    from fusionkit.runtime.workspace import Workspace

    return Workspace(cache=cache or default_folder(), jobs=jobs, cluster=cluster, progress=True)


def private_workspace(cache: Path | None, jobs: int | None = None) -> "Workspace":
    """For single recordings, whose features are cached only on request."""
    from fusionkit.runtime.workspace import Workspace

    return Workspace(cache=cache, jobs=jobs or 1, progress=True)


def reading_from(channel: str | None, allow_pipes: bool) -> "Reading":
    from fusionkit.formats.kaldi.lists import Reading

    return Reading(channel=channel, allow_pipes=allow_pipes)


def decision_from(
    model: "Model", prior: float | None, miss: float | None, false_alarm: float | None
) -> "Decision":
    import attrs

    given = {"prior": prior, "cost_miss": miss, "cost_false_alarm": false_alarm}
    return attrs.evolve(model.system.decision, **{k: v for k, v in given.items() if v is not None})


def recordings_from(
    paths: Sequence[Path], channel: str | None, transcripts: Sequence[Path] | None = None
) -> list["Recording"]:
    """`channel` is one for all, or one each with commas between."""
    from fusionkit.core.errors import FusionkitError
    from fusionkit.formats.audio.sources import recording_of

    channels = channel.split(",") if channel else [""]
    texts = transcripts or ()
    if len(channels) not in (1, len(paths)) or len(texts) not in (0, len(paths)):
        raise FusionkitError(
            f"With {len(paths)} recordings, give one --channel or as many (as in 1,2), and no "
            "--transcript or as many. An empty file stands for no transcript."
        )
    return [
        recording_of(
            path,
            channel=channels[n % len(channels)] or None,
            transcript=texts[n] if texts else None,
        )
        for n, path in enumerate(paths)
    ]


def say(text: str, *, error: bool = False) -> None:
    from fusionkit.reports.terminal import printable

    typer.echo(printable(text), err=error)


def show(as_json: bool, value: object, tables: Iterable["Table"], *lines: str) -> None:
    """The result on standard output: JSON, or tables and then lines."""
    from fusionkit.reports.terminal import print_tables

    if as_json:
        typer.echo(json.dumps(value, indent=1))
        return
    print_tables(tables)
    for line in lines:
        say(line)


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
