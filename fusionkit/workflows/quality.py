"""`quality`: the attributes of recordings."""

from collections.abc import Sequence
from pathlib import Path

from fusionkit.core.errors import FusionkitError
from fusionkit.formats.audio.sources import AudioInput, recording_of
from fusionkit.recognition.model_folder import ModelInput
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.runtime.workspace import IN_PROCESS, Workspace


def measure_quality(
    model: ModelInput,
    audio: Sequence[AudioInput],
    *,
    plot: str | Path | None = None,
    workspace: Workspace = IN_PROCESS,
) -> list[dict[str, float | str | None]]:
    """For each recording its `recording` id, any `problem` with it, and its attributes.

    `plot` names a picture to write, of one recording's spectrogram and streams.
    """
    recognizer, recordings = Recognizer(model, workspace), [recording_of(item) for item in audio]
    if plot:
        from fusionkit.reports import plots

        if len(recordings) != 1:
            raise FusionkitError("--plot draws one recording at a time.")
        plots.claim_plot(Path(plot))
    rows = recognizer.measure(recordings)
    if plot and not rows[0]["problem"]:
        recording = recognizer.pipeline.store.bind(recordings[0])
        segmenters = [part for part in recognizer.scorers.extractors if "stream" in part.gives]
        streams = recording.features(segmenters[0]) if segmenters else None
        plots.save_plot(plots.recording(*recording.waveform(), streams), Path(plot))
    return rows
