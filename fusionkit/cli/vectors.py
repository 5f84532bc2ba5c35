"""Commands that export embeddings, and score anyone's."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fusionkit.cli import options as o
from fusionkit.cli.scores import PANEL as SCORES_PANEL

app = typer.Typer()


@app.command(rich_help_panel=o.RECORDINGS_PANEL)
def embed(
    model: o.ModelPath,
    audio: Annotated[list[Path], Argument(help="Recordings, folders of them, or data folders.")],
    out: Annotated[Path, Option(metavar="vectors.npz", help="The file to write.")],
    extractor: Annotated[
        str | None, Option(metavar="NAME", help="Whose vectors, if the model has several.")
    ] = None,
    channel: o.Channel = None,
    allow_pipes: o.Pipes = False,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    jobs: o.Jobs = None,
    cache: o.Cache = None,
) -> None:
    """Write each recording's vector, for other programs and for the extractor `precomputed`."""
    from fusionkit.runtime.workspace import Workspace
    from fusionkit.workflows.embed import embed

    vectors = embed(
        o.model_from(model, overrides, plugin),
        audio,
        out,
        extractor=extractor,
        workspace=Workspace(cache=cache, jobs=jobs, progress=True),
        reading=o.reading_from(channel, allow_pipes),
    )
    o.say(f"Wrote {out}: {len(vectors):,} vectors of {len(next(iter(vectors.values()))):,} values.")


@app.command(rich_help_panel=SCORES_PANEL)
def cosine(
    vectors: Annotated[
        list[Path], Argument(help="Embeddings by id: .npz, .ark, .scp or .txt files.")
    ],
    trials: Annotated[Path, Option(metavar="FILE", help="The trial list, with or without labels.")],
    out: Annotated[
        Path | None, Option(metavar="cosines.tsv", help="Write a table; .csv for spreadsheets.")
    ] = None,
    enroll: Annotated[
        Path | None, Option(metavar="FILE", help="Lines of a model and its recordings.")
    ] = None,
    key_columns: o.KeyColumns = None,
    as_json: o.Json = False,
) -> None:
    """Score a trial list by the cosine of embeddings, with no training, and give its EER."""
    from fusionkit.core.component import Table
    from fusionkit.core.errors import FusionkitError
    from fusionkit.workflows.cosine import score_by_cosine

    found = score_by_cosine(vectors, trials, out, enroll=enroll, columns=key_columns).figures()
    tables = []
    if "eer" in found:
        header = ["EER", "minCllr", *(f"minDCF {prior}" for prior in found["min_dcf"])]
        row = [f"{found['eer']:.2%}", found["min_cllr"], *found["min_dcf"].values()]
        tables = [Table(f"{found['trials']:,} trials, {found['targets']:,} targets", header, [row])]
    elif not out:
        raise FusionkitError(f"{trials} has no targets and nontargets to evaluate. Add --out.")
    o.show(
        as_json,
        found,
        tables,
        *([f"Wrote {out}: {found['trials']:,} cosines."] if out else []),
        "Cosines are not likelihood ratios. `fusionkit fuse train` calibrates them.",
    )
