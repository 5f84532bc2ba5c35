"""Finds what is wrong with a system and a corpus, before any heavy work."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import attrs

from fusionkit.core.components import Component, Table
from fusionkit.core.data import Corpus
from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.loading import load_system
from fusionkit.core.recording import Recording
from fusionkit.core.registry import Registry
from fusionkit.core.scorer import Scorer
from fusionkit.core.settings import as_table
from fusionkit.core.system import System
from fusionkit.core.workspace import Workspace
from fusionkit.formats.corpora import read_corpus
from fusionkit.formats.kaldi_lists import Reading
from fusionkit.training.levels import NO_LEVEL
from fusionkit.workflows.experiment import reading_for


@attrs.frozen
class Check:
    """A problem would stop a run. A warning would not."""

    tables: list[Table] = attrs.Factory(list)
    problems: list[str] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)


def check(
    system: str | Path,
    corpus: str | Path | None = None,
    *,
    overrides: Iterable[str] = (),
    registry: Registry | None = None,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
) -> Check:
    found = Check()
    try:
        loaded = load_system(system, overrides, registry)
        found.tables.append(_assembled(loaded))
        found.problems.extend(loaded.unmet_needs())
        reading = reading_for(loaded, reading)
        if corpus and not loaded.classifiers:
            found.problems.append(NO_LEVEL)
    except FusionkitError as error:
        found.problems.extend(str(error).splitlines())
    if corpus:
        try:
            parts = read_corpus(corpus, reading, found.problems)
        except FusionkitError as error:
            found.problems.extend(str(error).splitlines())
        else:
            _check_corpus(parts, workspace or Workspace(), found)
    return found


def _assembled(system: System) -> Table:
    names, rows = system.names, dict[Component, list[str]]()
    for path, part in system.walk():
        if part not in rows:
            settings = as_table(part, names)
            shown = ", ".join(f"{key}={value}" for key, value in settings.items() if key != "use")
            rows[part] = [names.setdefault(part, path), part.kind, part.name, shown]
    return Table(
        "The system, each part after those it uses",
        ("name", "kind", "plugin", "settings"),
        [*rows.values()],
    )


def _survey(scorer: Scorer, recording: Recording) -> tuple[float, str, str]:
    """Its seconds, why it is unusable, and any error that would stop a run."""
    try:
        survey = scorer.survey(scorer.store.bound(recording))
    except FusionkitError as error:
        return 0.0, "", str(error)
    return survey.duration, survey.problem, ""


def _check_corpus(corpus: Corpus, workspace: Workspace, found: Check) -> None:
    found.problems.extend(corpus.problems())
    rows = []
    with workspace.open() as engine:
        for part in filter(None, (corpus.background, corpus.dev, corpus.eval)):
            survey = partial(_survey, Scorer(engine.store, {}, {}))
            results = list(engine.map(survey, part.recordings, f"Reading {part.name}", 32))
            found.problems.extend([error for _, _, error in results if error][:10])
            pairs = zip(part.recordings, results, strict=True)
            if bad := [f"{recording.id} ({why})" for recording, (_, why, _) in pairs if why]:
                found.warnings.append(f"{part.name}: {len(bad)} unusable: {examples(bad, 10)}.")
            speakers = {recording.speaker for recording in part.recordings} - {None}
            hours = sum(seconds for seconds, _, _ in results) / 3600
            targets = None if part.labels is None else int(part.labels.sum())
            rows.append(
                [part.name, len(speakers), len(part.recordings), hours, len(part.pairs), targets]
            )
    found.tables.append(
        Table("The corpus", ("part", "speakers", "recordings", "hours", "trials", "targets"), rows)
    )
