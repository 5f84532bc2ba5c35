"""Commands that work on score files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from fusionkit.cli import options as o

if TYPE_CHECKING:
    from fusionkit import ScoreOptions

app = typer.Typer()
fuse = typer.Typer(help="Fuse and calibrate score files.", no_args_is_help=True)
PANEL = "Work with anyone's scores"
app.add_typer(fuse, name="fuse", rich_help_panel=PANEL)

ScoreFiles = Annotated[
    list[str], Argument(help="Score files, in any usual layout. NAME=FILE names a system.")
]
Key = Annotated[Path | None, Option(help="Which trials are targets, if the scores do not say.")]
Nontargets = Annotated[
    Path | None,
    Option(metavar="FILE", help="The non-targets' scores; the score file then holds the targets'."),
]
Utt2spk = Annotated[
    Path | None, Option("--utt2spk", metavar="FILE", help="Each recording's speaker.")
]
Quality = Annotated[
    Path | None, Option(metavar="TABLE", help="Quality values, by recording or trial.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        help="The layout, as score,model,test or model=NAME,test=NAME,score=NAME; once or per file."
    ),
]
FailureCodes = Annotated[
    list[str] | None,
    Option("--failure-code", metavar="[NAME=]VALUE", help="A score that means there is none."),
]
Scales = Annotated[
    list[str] | None,
    Option(
        "--scale",
        metavar="[NAME=]SCALE",
        help="What the scores are, if no header says: ln, log10, log2, lr, distance or similarity.",
    ),
]


def _options(
    columns: Columns,
    key_columns: o.KeyColumns,
    codes: FailureCodes,
    scales: Scales,
    nontargets: Nontargets = None,
) -> "ScoreOptions":
    from fusionkit.formats.scores.joining import ScoreOptions

    return ScoreOptions(
        columns=columns or (),
        key_columns=key_columns,
        failure_codes=codes or (),
        scales=scales or (),
        nontargets=nontargets,
    )


@app.command(rich_help_panel=PANEL)
def evaluate(
    scores: ScoreFiles,
    key: Key = None,
    nontargets: Nontargets = None,
    conditions: Annotated[
        Path | None, Option(metavar="TABLE", help="Conditions, by recording or trial.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to break results down by.")
    ] = None,
    report: o.Report = None,
    plots: Annotated[Path | None, Option(metavar="DIR", help="Save each plot here.")] = None,
    plot_format: Annotated[
        Literal["svg", "png", "pdf"], Option(help="The saved plots' format.")
    ] = "svg",
    prior: Annotated[
        list[float] | None, Option(help="A prior for the DCF; by default 0.01 and 0.05.")
    ] = None,
    cost_miss: Annotated[float, Option(help="The cost of a miss.")] = 1.0,
    cost_false_alarm: Annotated[float, Option(help="The cost of a false alarm.")] = 1.0,
    bootstrap: Annotated[
        int | None, Option(min=0, metavar="N", help="Resamplings for intervals; 0 for none.")
    ] = None,
    utt2spk: Utt2spk = None,
    columns: Columns = None,
    key_columns: o.KeyColumns = None,
    scale: Scales = None,
    failure_code: FailureCodes = None,
    as_json: o.Json = False,
) -> None:
    """Give EER, Cllr and detection costs for score files."""
    from fusionkit.core.systems.system import Decision
    from fusionkit.evaluation.metrics import OPERATING_POINTS
    from fusionkit.workflows.evaluate import evaluate

    priors = prior or [point.prior for point in OPERATING_POINTS]
    result = evaluate(
        scores,
        key,
        options=_options(columns, key_columns, failure_code, scale, nontargets),
        conditions=conditions,
        by=by,
        utt2spk=utt2spk,
        points=[
            Decision(prior=p, cost_miss=cost_miss, cost_false_alarm=cost_false_alarm)
            for p in priors
        ],
        replicates=bootstrap,
        report=report,
        plots=plots,
        plot_format=plot_format,
    )
    systems = result.as_json()
    o.show(as_json, systems if len(systems) > 1 else next(iter(systems.values())), result.tables())


@fuse.command()
def train(
    scores: ScoreFiles,
    out: Annotated[Path, Option(metavar="FUSION", help="The fusion's folder.")],
    key: Key = None,
    nontargets: Nontargets = None,
    quality: Quality = None,
    system: Annotated[
        str | None, Option(help="A system file with the router, fuser and rejectors.")
    ] = None,
    utt2spk: Utt2spk = None,
    columns: Columns = None,
    key_columns: o.KeyColumns = None,
    scale: Scales = None,
    failure_code: FailureCodes = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    as_json: o.Json = False,
) -> None:
    """Learn a fusion; from one file, a calibration."""
    from fusionkit.core.registry import Registry
    from fusionkit.core.systems.loading import load_system
    from fusionkit.workflows.fuse import DEFAULT_SYSTEM, train_fusion

    chosen = None
    if system or overrides:
        chosen = load_system(system or DEFAULT_SYSTEM, overrides or (), Registry(plugin or ()))
    options = _options(columns, key_columns, failure_code, scale, nontargets)
    result = train_fusion(
        scores, key, out, quality=quality, system=chosen, utt2spk=utt2spk, options=options
    )
    found = result.validation
    summary = (
        f"The figures are cross-validated. {result.folds}"
        if found
        else "Too few trials to validate."
    )
    tables = [*(found.tables() if found else ()), *result.model.describe()]
    value = {"validation": found and found.as_json(), "folds": result.folds}
    o.show(as_json, value, tables, summary, f"The fusion is in {out}.")


@fuse.command()
def apply(
    fusion: Annotated[Path, Argument(help="A folder that `fuse train` wrote.")],
    scores: ScoreFiles,
    out: Annotated[
        Path, Option(metavar="fused.tsv", help="The file to write; .csv for spreadsheets.")
    ],
    quality: Quality = None,
    trials: Annotated[
        Path | None, Option(help="A list or key that gives the trials and their order.")
    ] = None,
    form: Annotated[
        Literal["tsv", "kaldi", "nist"], Option("--format", help="The output's form.")
    ] = "tsv",
    allow_mismatch: Annotated[
        bool, Option("--allow-mismatch", help="Go on with scores that do not fit their system.")
    ] = False,
    columns: Columns = None,
    key_columns: o.KeyColumns = None,
    scale: Scales = None,
    failure_code: FailureCodes = None,
    overrides: o.Set = None,
    plugin: o.Plugin = None,
    as_json: o.Json = False,
) -> None:
    """Turn score files into calibrated LLRs."""
    from fusionkit.workflows.fuse import apply_fusion

    counts = apply_fusion(
        o.model_from(fusion, overrides, plugin),
        scores,
        out,
        quality=quality,
        trials=trials,
        options=_options(columns, key_columns, failure_code, scale),
        form=form,
        allow_mismatch=allow_mismatch,
    ).counts()
    o.show(as_json, counts, [], f"Wrote {out}: {o.counted(counts)}.")
