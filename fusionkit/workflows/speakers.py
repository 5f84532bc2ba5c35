"""Enrolling speakers, and verifying or identifying a recording against them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fusionkit.core.errors import FusionkitError, raise_all
from fusionkit.core.recording import Recording
from fusionkit.core.state import State
from fusionkit.core.systems.system import Decision
from fusionkit.formats.audio.sources import ArrayAudio, AudioInput, recording_of
from fusionkit.recognition.comparison import Comparison
from fusionkit.recognition.gallery import SpeakerFiles
from fusionkit.recognition.identification import Identification
from fusionkit.recognition.model_folder import ModelInput
from fusionkit.recognition.pipeline import Enrolment
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.runtime.workspace import IN_PROCESS, Workspace


def list_speakers(folder: str | Path) -> dict[str, int]:
    """Each enrolled name, and its number of recordings."""
    (files := SpeakerFiles(Path(folder))).check()
    return dict(sorted((str(s["name"]), len(s["recordings"])) for s in files.speakers()))


def remove_speaker(folder: str | Path, name: str) -> None:
    """Deletes the speaker's models and recordings."""
    with (files := SpeakerFiles(Path(folder))).locked():
        files.remove(name)


class Speakers:
    """The speakers enrolled with one model, in one folder."""

    def __init__(
        self, model: ModelInput, folder: str | Path, workspace: Workspace = IN_PROCESS
    ) -> None:
        self.recognizer, self.files = Recognizer(model, workspace), SpeakerFiles(Path(folder))
        self.model = self.recognizer.model

    def enroll(self, name: str, *audio: AudioInput) -> int:
        """Adds recordings to the speaker's earlier ones, and returns how many there now are."""
        if not audio:
            raise FusionkitError("Enrolment needs one or more recordings.")
        added = [recording_of(item) for item in audio]
        alone = [(recording.id, self.recognizer.enroll(recording)) for recording in added]
        raise_all(
            f"{id} is unusable: {own.problem or 'it holds no speech'}. Nothing was enrolled."
            for id, own in alone
            if not any(model.get() for model in own.models.values())
        )
        with self.files.locked(self.recognizer.scorers.id):
            earlier = self.files.read(name)["recordings"].tolist() if self.files.has(name) else []
            new = [self.files.add_recording(name, _stored(recording)) for recording in added]
            self._write(name, checksums := sorted({*earlier, *new}))
        return len(checksums)

    def rebuild(self) -> int:
        """Enrols everyone again with this model, from their stored audio. Returns how many."""
        with self.files.locked():
            speakers = {str(s["name"]): s["recordings"].tolist() for s in self.files.speakers()}
            self.files.assign("being rebuilt")
            for name, checksums in speakers.items():
                self._write(name, checksums)
            self.files.assign(self.recognizer.scorers.id)
        return len(speakers)

    def verify(self, name: str, audio: AudioInput, decision: Decision | None = None) -> Comparison:
        self.files.check(self.recognizer.scorers.id)
        return self.recognizer.verify(self._enrolment(self.files.read(name)), audio, decision)

    def identify(self, audio: AudioInput, decision: Decision | None = None) -> Identification:
        """The decision's prior is that of the speaker being enrolled at all, shared among them."""
        self.files.check(self.recognizer.scorers.id)
        speakers = {str(s["name"]): self._enrolment(s) for s in self.files.speakers()}
        if not speakers:
            raise FusionkitError(f"Nobody is enrolled in {self.files.folder}.")
        return self.recognizer.identify(speakers, audio, decision)

    def _write(self, name: str, checksums: list[str]) -> None:
        recordings = [_restored(self.files.recording(name, checksum)) for checksum in checksums]
        speaker = self.recognizer.enroll(*recordings)
        self.files.write(
            name,
            {
                "name": name,
                "recordings": checksums,
                "models": {classifier: own.get() for classifier, own in speaker.models.items()},
                "attributes": self.recognizer.pipeline.attributes,
                "values": speaker.quality,
            },
        )

    def _enrolment(self, speaker: State) -> Enrolment:
        pipeline = self.recognizer.pipeline
        known: Mapping[str, float] = dict(
            zip(speaker["attributes"].tolist(), speaker["values"], strict=True)
        )
        models = {name: pipeline.store.share(own) for name, own in speaker["models"].items()}
        return Enrolment(models, np.array([known.get(a, np.nan) for a in pipeline.attributes]))


def _stored(recording: Recording) -> State:
    samples, rate = recording.waveform(None)
    return {"samples": samples, "rate": rate, "words": np.array(recording.words or (), str)}


def _restored(stored: State) -> Recording:
    audio = ArrayAudio(stored["samples"], int(stored["rate"]))
    return Recording("an enrolled recording", audio, None, tuple(stored["words"].tolist()) or None)
