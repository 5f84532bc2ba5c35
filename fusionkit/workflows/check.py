"""Finds what is wrong with a system and a corpus, before any heavy work."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import attrs

from fusionkit.core.component import Component, Table
from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.recording import Recording
from fusionkit.core.registry import Registry
from fusionkit.core.systems.loading import load_system
from fusionkit.core.systems.settings import as_table
from fusionkit.core.systems.system import System
from fusionkit.formats.data import Corpus
from fusionkit.formats.kaldi.corpus import read_corpus
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.recognition.pipeline import Measurement, Pipeline
from fusionkit.runtime.workspace import Workspace
from fusionkit.training.scorers import NO_CLASSIFIER
from fusionkit.workflows.inputs import reading_for


@attrs.frozen
class Check:
    """What `check` found. A problem would stop a run, and a warning would not."""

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
    """Looks for mistakes in a system and, if given, a corpus. They are returned, and not raised."""
    found = Check()
    try:
        loaded = load_system(system, overrides, registry)
        found.tables.append(_assembled(loaded))
        found.problems.extend(loaded.unmet_needs())
        reading = reading_for(loaded, reading)
        if corpus and not loaded.classifiers:
            found.problems.append(NO_CLASSIFIER)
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


def _measured(pipeline: Pipeline, recording: Recording) -> Measurement | str:
    """Text is an error that would stop a run."""
    try:
        return pipeline.measure(recording)
    except FusionkitError as error:
        return str(error)


def _check_corpus(corpus: Corpus, workspace: Workspace, found: Check) -> None:
    rows, checksums = [], dict[str, str]()
    with workspace.open() as engine:
        for part in filter(None, (corpus.background, corpus.dev, corpus.eval)):
            work = partial(_measured, Pipeline(engine.store))
            results = list(engine.map(work, part.recordings, f"Reading {part.name}", 32))
            found.problems.extend([error for error in results if isinstance(error, str)][:10])
            pairs = zip(part.recordings, results, strict=True)
            read = {r: result for r, result in pairs if isinstance(result, Measurement)}
            checksums |= {r.key: result.checksum for r, result in read.items()}
            texts = {
                "unusable": [f"{r.id} ({m.problem})" for r, m in read.items() if m.problem],
                "with notes": [f"{r.id} ({note})" for r, m in read.items() for note in m.notes],
            }
            found.warnings.extend(
                f"{part.name}: {len(own)} {kind}: {examples(own, 10)}."
                for kind, own in texts.items()
                if own
            )
            speakers = {recording.speaker for recording in part.recordings} - {None}
            hours = sum(result.duration for result in read.values()) / 3600
            targets = None if part.labels is None else int(part.labels.sum())
            rows.append(
                [part.name, len(speakers), len(part.recordings), hours, len(part.pairs), targets]
            )
    found.problems.extend(corpus.problems(lambda recording: checksums.get(recording.key, "")))
    found.tables.append(
        Table("The corpus", ("part", "speakers", "recordings", "hours", "trials", "targets"), rows)
    )
