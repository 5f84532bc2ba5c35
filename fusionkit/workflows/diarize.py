"""`diarize`: who speaks when."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.recording import Recording
from fusionkit.formats.audio.sources import AudioInput, EncodedAudio, File, recording_of
from fusionkit.formats.outputs import claim_output
from fusionkit.formats.turns.rttm import rttm_name, write_rttm
from fusionkit.formats.turns.turn import Turn
from fusionkit.recognition.model_folder import ModelInput
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.recognition.voices import Voice
from fusionkit.runtime.workspace import IN_PROCESS, Workspace

_MOST_PLOTTED = 20


def diarize(
    model: ModelInput,
    audio: AudioInput | list[AudioInput],
    out: str | Path | None = None,
    *,
    plot: str | Path | None = None,
    workspace: Workspace = IN_PROCESS,
) -> dict[str, list[Voice]]:
    """The voices of each recording, by its name in RTTM: the file's, without its suffix.

    `out` names an RTTM file to write. It must be new, since people correct turns by hand. `plot`
    names a picture of the turns. Raises FusionkitError if the model has no diarisation.
    """
    recognizer = Recognizer(model, workspace)
    recordings = [recording_of(item) for item in (audio if isinstance(audio, list) else [audio])]
    names = _names(recordings)
    if out:
        claim_output(Path(out), None)
    if plot:
        from fusionkit.reports import plots, timeline

        if len(recordings) > _MOST_PLOTTED:
            raise FusionkitError(f"--plot draws at most {_MOST_PLOTTED} recordings.")
        if out and Path(out).resolve() == Path(plot).resolve():
            raise FusionkitError("The turns and the plot need a file each.")
        plots.claim_plot(Path(plot))
    found = dict(zip(names, recognizer.diarize(*recordings), strict=True))
    if out:
        write_rttm(out, turns_of(found))
    if plot:
        plots.save_plot(timeline.timeline(found), Path(plot))
    return found


def turns_of(found: dict[str, list[Voice]]) -> dict[str, list[Turn]]:
    return {
        name: [Turn(*span, voice.label) for voice in voices for span in voice.turns]
        for name, voices in found.items()
    }


def _names(recordings: Sequence[Recording]) -> list[str]:
    """Files of one name go by their paths, which `turns=` also looks for."""
    paths = [_path(recording) for recording in recordings]
    stems = Counter(rttm_name(path.stem) for path in paths)
    names = [
        rttm_name(path.stem if stems[rttm_name(path.stem)] == 1 else recording.id)
        for recording, path in zip(recordings, paths, strict=True)
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise FusionkitError(f"Each recording needs a name of its own, unlike {examples(twice)}.")
    return names


def _path(recording: Recording) -> Path:
    if isinstance(audio := recording.audio, EncodedAudio) and isinstance(audio.source, File):
        return audio.source.path
    return Path(recording.id)
