"""Commands that work on a system and a corpus."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from fusionkit.cli import options as o

app = typer.Typer()
PANEL = "Train and test systems"


@app.command(rich_help_panel=PANEL)
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("fusionkit-demo"),
    jobs: o.Jobs = None,
    cache: o.Cache = None,
    as_json: o.Json = False,
) -> None:
    """Run the whole pipeline on synthetic voices."""
    from fusionkit.workflows.demo import demo

    result = demo(out, workspace=o.workspace_from(cache, jobs))
    o.show(
        as_json,
        result.evaluation.as_json(),
        result.evaluation.tables(),
        "These voices are synthetic, so the figures say nothing about real speech.",
        f"The report is {out / 'report.html'}. For real voices, use the ready model:",
        "  fusionkit compare general KNOWN QUESTIONED",
    )


@app.command(rich_help_panel=PANEL)
def prepare(
    audio_folder: Annotated[
        Path, Argument(help="A folder for each speaker, with any sessions in it.")
    ],
    out: Annotated[Path, Option(metavar="CORPUS", help="A new folder.")],
    seed: o.Seed = 0,
    channel: o.Channel = None,
    no_eval: Annotated[
        bool, Option("--no-eval", help="Give eval's speakers to dev, to calibrate on more.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Turn folders of recordings into a corpus."""
    from fusionkit.workflows.prepare import prepare

    result = prepare(audio_folder, out, seed=seed, channel=channel, with_eval=not no_eval)
    parts = [dict(zip(result.table.header, row, strict=True)) for row in result.table.rows]
    o.show(as_json, {"parts": parts, "warnings": result.warnings}, [result.table])
    for warning in result.warnings:
        o.say(f"Warning: {warning}", error=True)


@app.command(rich_help_panel=PANEL)
def check(
    system: o.SystemName,
    corpus: Annotated[Path | None, Argument(help="A corpus to check with it.")] = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cache: o.Cache = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
    as_json: o.Json = False,
) -> None:
    """Show the assembled system, and every problem in it and in a corpus."""
    from fusionkit.core.registry import Registry
    from fusionkit.workflows.check import check

    found = check(
        system,
        corpus,
        overrides=overrides or (),
        registry=Registry(plugin or ()),
        workspace=o.workspace_from(cache, jobs),
        reading=o.reading_from(channel, allow_pipes),
    )
    verdict = [] if found.problems else ["No problem found."]
    o.show(
        as_json, {"problems": found.problems, "warnings": found.warnings}, found.tables, *verdict
    )
    for label, texts in (("Warning", found.warnings), ("Error", found.problems)):
        for text in texts:
            o.say(f"{label}: {text}", error=True)
    raise typer.Exit(1 if found.problems else 0)


@app.command(rich_help_panel=PANEL)
def run(
    system: o.SystemName,
    corpus: o.CorpusPath,
    out: Annotated[
        Path, Option(metavar="DIR", help="For model/, scores.tsv, metrics.json, report.html.")
    ],
    analyse: Annotated[
        bool, Option("--analyse", help="Also print weights, routes and rules.")
    ] = False,
    plots: Annotated[
        Literal["svg", "png", "pdf"] | None, Option(help="Also save each plot.")
    ] = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    cache: o.Cache = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
    as_json: o.Json = False,
) -> None:
    """Train a system, score eval and report on it."""
    from fusionkit.workflows.run import run

    result = run(
        o.system_from(system, overrides, plugin),
        corpus,
        out,
        workspace=o.workspace_from(cache, jobs, cluster),
        reading=o.reading_from(channel, allow_pipes),
        title=f"{Path(system).stem} on {corpus.resolve().name}",
        plots=plots,
    )
    tables = [*result.evaluation.tables(), *(result.tables if analyse else ())]
    lines = (
        f"Decisions: {o.counted(result.results.counts())}.",
        f"The report is {out / 'report.html'}.",
    )
    o.show(as_json, result.evaluation.as_json(), tables, *lines)


@app.command(rich_help_panel=PANEL)
def train(
    system: o.SystemName,
    corpus: o.CorpusPath,
    out: Annotated[Path, Option(metavar="MODEL", help="The model's folder.")],
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    cache: o.Cache = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
    as_json: o.Json = False,
) -> None:
    """Train a system on background and dev."""
    from fusionkit.workflows.train import train

    model = train(
        o.system_from(system, overrides, plugin),
        corpus,
        out,
        workspace=o.workspace_from(cache, jobs, cluster),
        reading=o.reading_from(channel, allow_pipes),
    )
    o.show(
        as_json, {"model": str(out), "id": model.id}, model.describe(), f"The model is in {out}."
    )


@app.command(rich_help_panel=PANEL)
def score(
    model: o.ModelPath,
    data: Annotated[Path, Argument(help="A data folder with a trials list.")],
    out: Annotated[
        Path, Option(metavar="scores.tsv", help="The table to write; .csv for spreadsheets.")
    ],
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    cache: o.Cache = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
    as_json: o.Json = False,
) -> None:
    """Score the trials of a data folder."""
    from fusionkit.workflows.score import score

    counts = score(
        o.model_from(model, overrides, plugin),
        data,
        out,
        workspace=o.workspace_from(cache, jobs, cluster),
        reading=o.reading_from(channel, allow_pipes),
    ).counts()
    o.show(as_json, counts, [], f"Wrote {out}: {o.counted(counts)}.")


@app.command(rich_help_panel=PANEL)
def search(
    system: o.SystemName,
    corpus: o.CorpusPath,
    out: Annotated[Path, Option(metavar="best.toml", help="The system file to write.")],
    max_clusters: Annotated[int, Option(min=1, max=64, help="The largest k to try.")] = 4,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    cache: o.Cache = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
    as_json: o.Json = False,
) -> None:
    """Search resolutions, routing attributes and k on dev."""
    import attrs

    from fusionkit.formats.outputs import claim_output
    from fusionkit.workflows.search import MARK, search

    claim_output(out, MARK.encode(), [Path(system)])
    result = search(
        o.system_from(system, overrides, plugin),
        corpus,
        out,
        most_clusters=max_clusters,
        workspace=o.workspace_from(cache, jobs, cluster),
        reading=o.reading_from(channel, allow_pipes),
    )
    found = attrs.asdict(result.found) | {"routing_kept": bool(result.system.router)}
    o.show(as_json, found | {"nested": result.nested.as_json()}, result.tables(), f"Wrote {out}.")
