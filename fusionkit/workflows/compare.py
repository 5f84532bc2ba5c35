"""`compare`: the likelihood ratio for two recordings."""

from pathlib import Path

from fusionkit.core.recording import Recording
from fusionkit.core.systems.system import Decision
from fusionkit.formats.audio.sources import AudioInput, EncodedAudio, recording_of
from fusionkit.recognition.comparison import Comparison
from fusionkit.recognition.model_folder import ModelInput, as_model
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.runtime.files import file_digest
from fusionkit.runtime.workspace import IN_PROCESS, Workspace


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
    result = Recognizer(loaded, workspace).compare(recordings[0], recordings[1], decision)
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
