"""The command that adapts a model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fusionkit.cli import options as o
from fusionkit.cli.systems import PANEL

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def adapt(
    model: o.ModelPath,
    data: Annotated[
        Path, Argument(help="A Kaldi folder, or audio with a folder for each speaker.")
    ],
    out: Annotated[Path, Option(metavar="MODEL2", help="The new model's folder.")],
    unlabelled: Annotated[bool, Option("--unlabelled", help="Ignore who speaks.")] = False,
    report: o.Report = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cache: o.Cache = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
    as_json: o.Json = False,
) -> None:
    """Adapt a trained model to your own recordings."""
    from fusionkit.workflows.adapt import adapt

    result = adapt(
        o.model_from(model, overrides, plugin),
        data,
        out,
        unlabelled=unlabelled,
        report=report,
        workspace=o.workspace_from(cache, jobs),
        reading=o.reading_from(channel, allow_pipes),
    )
    figures = result.validation
    lines = [f"Kept: {result.kept}." if figures else "Without labels, nothing was validated."]
    lines.append(f"The model is in {out}.")
    if not result.speakers_valid:
        lines.append(
            f"Move any enrolled speakers with `fusionkit speakers rebuild {out} --speakers DIR`."
        )
    summary = {"model": str(out), "id": result.model.id, "kept": result.kept}
    tables = figures.tables() if figures else []
    o.show(as_json, summary | {"validation": figures and figures.as_json()}, tables, *lines)
