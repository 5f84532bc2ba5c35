"""Single recordings: comparing two, and measuring their quality."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fusionkit.core.data import Data
from fusionkit.core.engine import Engine
from fusionkit.core.errors import FusionkitError
from fusionkit.core.files import file_digest
from fusionkit.core.model import Model
from fusionkit.core.recording import Recording
from fusionkit.core.scorer import Enrolled, Scorer
from fusionkit.core.scoring import score_speakers
from fusionkit.core.system import Decision
from fusionkit.core.verdicts import Verdicts, judge
from fusionkit.core.workspace import IN_PROCESS, Workspace
from fusionkit.evaluation.comparison import Comparison, finite
from fusionkit.formats.audio import AudioInput, EncodedAudio, recording_of
from fusionkit.workflows.inputs import ModelInput, as_model


def against(
    engine: Engine,
    model: Model,
    scorer: Scorer,
    speakers: Mapping[str, Enrolled],
    probe: Recording,
    decision: Decision | None,
) -> Verdicts:
    """One recording against each of these speakers."""
    pairs = np.c_[np.arange(len(speakers)), np.zeros(len(speakers), int)]
    trials = score_speakers(engine, scorer, speakers, Data("", [], {}, [probe], pairs))
    return judge(model.system, model.back_end, trials, decision, explain=True)


def compare(
    model: ModelInput,
    known: AudioInput,
    questioned: AudioInput,
    *,
    decision: Decision | None = None,
    report: str | Path | None = None,
    workspace: Workspace = IN_PROCESS,
) -> Comparison:
    """Audio is a path, `(samples, rate)` or a `recording_of`. By default it is not cached."""
    loaded, recordings = as_model(model), [recording_of(known), recording_of(questioned)]
    if report:
        from fusionkit.reports.pages import claim_report

        claim_report(Path(report), [Path(recording.id) for recording in recordings])
    with workspace.open() as engine:
        scorer = loaded.scorer(engine)
        speaker = scorer.enroll([engine.store.bound(recordings[0])])
        result = Comparison.of(
            against(engine, loaded, scorer, {"known": speaker}, recordings[1], decision)
        )
    if report:
        from fusionkit.reports.case import case_page
        from fusionkit.reports.pages import write_report

        sources = dict(zip(("known", "questioned"), map(_source, recordings), strict=True))
        sources["model"] = loaded.id
        if manifest := loaded.manifest:
            sources["manifest"] = f"{manifest}, SHA-256 {file_digest(manifest)}"
        page = case_page(loaded, result, decision or loaded.system.decision, sources)
        write_report(Path(report), page)
    return result


def _source(recording: Recording) -> str:
    if not isinstance(audio := recording.audio, EncodedAudio):
        return f"{recording.id}, content {recording.key}"
    channel = f", channel {audio.selection.channel}" if audio.selection.channel else ""
    transcript = f", with a transcript of {len(recording.words)} words" if recording.words else ""
    return f"{recording.id}{channel}{transcript}, SHA-256 {audio.source.checksum}"


def measure_quality(
    model: ModelInput,
    audio: Sequence[AudioInput],
    *,
    plot: str | Path | None = None,
    workspace: Workspace = IN_PROCESS,
) -> list[dict[str, float | str | None]]:
    """For each recording its `recording` id, any `problem` with it, and its attributes."""
    loaded, recordings = as_model(model), [recording_of(item) for item in audio]
    if plot:
        from fusionkit.reports import plots

        if len(recordings) != 1:
            raise FusionkitError("--plot draws one recording at a time.")
        plots.claim_plot(Path(plot))
    with workspace.open() as engine:
        scorer, bound = loaded.scorer(engine), [engine.store.bound(r) for r in recordings]
        surveys = list(engine.map(scorer.survey, bound, "Measuring"))
        if plot and not surveys[0].problem:
            segmenters = [
                extractor for extractor in loaded.extractors if "stream" in extractor.gives
            ]
            streams = bound[0].features(segmenters[0]) if segmenters else None
            plots.save_plot(plots.recording(*bound[0].waveform(), streams), Path(plot))
    return [
        {"recording": recording.id, "problem": survey.problem}
        | dict(zip(scorer.attributes, map(finite, survey.values), strict=True))
        for recording, survey in zip(recordings, surveys, strict=True)
    ]
