"""Enrolling speakers, and verifying or identifying recordings against them."""

import logging
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.recording import Recording
from fusionkit.core.state import State
from fusionkit.core.systems.system import Decision
from fusionkit.formats.audio.selection import split_name
from fusionkit.formats.audio.sources import AudioInput, recording_of
from fusionkit.recognition.comparison import Comparison
from fusionkit.recognition.gallery.admission import admitted, decoded, restored, screen, stored
from fusionkit.recognition.gallery.database import (
    Database,
    EnrolledRecording,
    name_hash,
    recording_id,
)
from fusionkit.recognition.gallery.folder import SpeakersFolder
from fusionkit.recognition.gallery.search import SHORTLIST, Search
from fusionkit.recognition.gallery.shortlist import (
    VectorIndex,
    probe_vectors,
    search_vector,
)
from fusionkit.recognition.identification import Identification
from fusionkit.recognition.model_folder import ModelInput
from fusionkit.recognition.pipeline import Enrolment
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.threads import one_thread
from fusionkit.runtime.workspace import IN_PROCESS, Workspace

SHORTEST_ID = 8
log = logging.getLogger(__name__)


def list_speakers(folder: str | Path) -> dict[str, int]:
    """Each enrolled name, and its number of recordings."""
    with SpeakersFolder(Path(folder)).reading() as database:
        return database.names()


def list_recordings(folder: str | Path, name: str) -> list[EnrolledRecording]:
    """The speaker's recordings, in the order of their enrolment."""
    with SpeakersFolder(Path(folder)).reading() as database:
        return database.recordings(database.require(name))


def remove_speaker(folder: str | Path, name: str) -> None:
    """Erases the speaker's audio, vectors and models, or raises FusionkitError."""
    gallery = SpeakersFolder(Path(folder))
    with gallery.locked(erasing=True), gallery.writing() as database:
        database.remove_speaker(database.require(name))


class Speakers:
    """The speakers enrolled with one model, in one folder. Threads and processes may share it.

    `model` is a `Model`, its folder, or a loaded `Recognizer`, which keeps its own workspace. Keep
    the object for many questions: it holds the gallery's vectors in memory.

        people = Speakers("results/model", "people")
        people.enroll("alice", "monday.wav")
        print(people.identify("call.wav").outcome)
    """

    def __init__(
        self, model: ModelInput | Recognizer, folder: str | Path, workspace: Workspace = IN_PROCESS
    ) -> None:
        self.recognizer = model if isinstance(model, Recognizer) else Recognizer(model, workspace)
        self.model, self.folder = self.recognizer.model, SpeakersFolder(Path(folder))
        self._model_id, self._index = self.recognizer.scorers.id, VectorIndex()
        self._refreshing = threading.Lock()

    @one_thread
    def enroll(self, name: str, *audio: AudioInput, force: bool = False) -> int:
        """Adds recordings to the speaker's earlier ones, and returns how many there now are.

        Raises FusionkitError, and enrols nothing, if the model's guards refuse a recording, or if
        one is clearly another voice than those before it. `force` allows the latter.
        """
        if not audio:
            raise FusionkitError("Enrolment needs one or more recordings.")
        name_hash(name)  # An empty name is refused before any work is done.
        earlier, known = list[Enrolment](), set[str]()
        if self.folder.exists():
            with self.folder.reading(self._model_id) as database:
                if speaker := database.find(name):
                    earlier = [self._enrolment(database, name)]
                    known = {entry.id for entry in database.recordings(speaker)}
        added = admitted(self.recognizer, name, [*map(recording_of, audio)], earlier, known, force)
        with self.folder.locked(self._model_id), self.folder.writing(self._model_id) as database:
            speaker = database.find(name) or database.add_speaker(name)
            entries = {entry.id: entry for entry in database.recordings(speaker)}
            if new := {entry.id: content for entry, content in added if entry.id not in entries}:
                entries = {entry.id: entry for entry, _ in added} | entries
                self._enroll_again(database, speaker, name, [*entries.values()], new)
        return len(entries)

    @one_thread
    def remove_recording(self, name: str, recording: AudioInput) -> int:
        """Erases one recording, enrols the speaker from the rest, and returns how many are left.

        `recording` is its id or source as `list_recordings` gives them, or the audio itself.
        """
        with self.folder.locked(erasing=True), self.folder.writing(self._model_id) as database:
            entries = database.recordings(speaker := database.require(name))
            entries.remove(unwanted := self._meant(recording, entries, name))
            if entries:
                database.remove_recording(speaker, unwanted.id)
                self._enroll_again(database, speaker, name, entries, {})
            else:
                database.remove_speaker(speaker)
        return len(entries)

    @one_thread
    def rebuild(self) -> int:
        """Enrols everyone again with this model, from their stored audio. Returns how many.

        The earlier model's enrolments serve until the last speaker is done, and a rebuild that was
        interrupted goes on from where it stopped. Recordings that this model refuses are kept, but
        left out.
        """

        def rebuild_one(name: str) -> None:
            with self.folder.writing() as database:
                speaker = database.require(name)
                if switching and database.has_enrolment(speaker, self._model_id):
                    return
                entries = []
                for entry in database.recordings(speaker):
                    recording = _stored_recording(database, speaker, name, entry)
                    if problem := screen(self.recognizer, recording, []).problem:
                        short = entry.id[:SHORTEST_ID]
                        log.warning("%s: recording %s is left out: %s.", name, short, problem)
                    entries.append(attrs.evolve(entry, problem=problem))
                self._enroll_again(database, speaker, name, entries, {})

        with self.folder.locked():
            with self.folder.reading() as database:
                names, switching = [*database.names()], database.summary().model != self._model_id
            list(self._progress().map(rebuild_one, names, "Enrolling"))
            with self.folder.writing() as database:
                database.switch_to(self._model_id)
        return len(names)

    def recordings(self, name: str) -> list[tuple[EnrolledRecording, Recording]]:
        """Each of the speaker's recordings: its entry in the folder, and its stored audio."""
        with self.folder.reading(self._model_id) as database:
            entries = database.recordings(speaker := database.require(name))
            return [(own, _stored_recording(database, speaker, name, own)) for own in entries]

    def verify(self, name: str, audio: AudioInput, decision: Decision | None = None) -> Comparison:
        """The likelihood ratio that the audio holds this enrolled speaker."""
        with self.folder.reading(self._model_id) as database:
            speaker = self._enrolment(database, name)
        return self.recognizer.verify(speaker, audio, decision)

    @one_thread
    def identify(
        self,
        audio: AudioInput,
        decision: Decision | None = None,
        *,
        top: int | None = None,
        only: Sequence[str] = (),
        exhaustive: bool = False,
    ) -> Identification:
        """Which enrolled speaker the audio holds, if any, with at most `top` candidates.

        The decision's prior is that of its being any of them, and is shared among them. `only`
        names the speakers to consider. A large gallery is searched through a shortlist, unless
        `exhaustive`.
        """
        probe, decision = recording_of(audio), decision or self.model.system.decision
        measured = decoded(self.recognizer, probe)
        vectors = [] if measured.problem else probe_vectors(self.recognizer.pipeline, probe)
        with self.folder.reading(self._model_id) as database:
            if not (enrolled := database.summary().speakers):
                raise FusionkitError(f"Nobody is enrolled in {self.folder.path}.")
            search = Search(self.recognizer, database, probe, measured.checksum, decision)
            if only:
                found = search.among(sorted({*map(database.enrolment_number, only)}))
            elif exhaustive or not vectors or enrolled <= 2 * SHORTLIST:
                found = search.among(database.enrolment_numbers().tolist())
            else:
                with self._refreshing:
                    index = self._index = self._index.refreshed(database, vectors[0].path)
                found = search.through(index, [vector.values for vector in vectors], top or 0)
        notes = [*(f"The audio: {note}." for note in measured.notes), *found.notes]
        return attrs.evolve(found, candidates=found.candidates[:top], notes=notes)

    def identify_all(
        self,
        audio: Sequence[AudioInput],
        decision: Decision | None = None,
        *,
        top: int | None = 10,
        only: Sequence[str] = (),
        exhaustive: bool = False,
    ) -> list[Identification]:
        """`identify` for each recording, on as many threads as the workspace has jobs. One that
        cannot be read is undecided, and does not stop the others."""
        decision = decision or self.model.system.decision
        with self.folder.reading(self._model_id) as database:
            enrolled = len({*map(database.require, only)}) or database.summary().speakers

        def identify_one(item: AudioInput) -> Identification:
            try:
                decoded(self.recognizer, probe := recording_of(item))
            except (FusionkitError, OSError) as error:
                reason = str(error).removesuffix(".")
                return Identification(None, reason, 1 - decision.prior, [], "undecided", enrolled)
            return self.identify(probe, decision, top=top, only=only, exhaustive=exhaustive)

        pool = ThreadPoolExecutor(self.recognizer.workspace.jobs or os.cpu_count())
        try:
            futures = [pool.submit(identify_one, item) for item in audio]
            return list(self._progress().map(Future.result, futures, "Identifying"))
        finally:
            pool.shutdown(cancel_futures=True)

    def _progress(self) -> Engine:
        return Engine(self.recognizer.pipeline.store, self.recognizer.workspace.progress)

    def _enrolment(self, database: Database, name: str) -> Enrolment:
        number = database.enrolment_number(name)
        [(_, enrolment, _)] = database.enrolments([number], self.recognizer.pipeline.attributes)
        return enrolment

    def _enroll_again(
        self,
        database: Database,
        speaker: int,
        name: str,
        entries: Sequence[EnrolledRecording],
        new: dict[str, State],
    ) -> None:
        """Makes the speaker's enrolment from `entries`, and stores those whose content is `new`."""
        used = [entry for entry in entries if not entry.problem] or entries
        used = sorted(used, key=lambda entry: entry.id)
        recordings = [
            restored(new[entry.id], entry.source)
            if entry.id in new
            else _stored_recording(database, speaker, name, entry)
            for entry in used
        ]
        enrolment = self.recognizer.enroll(*recordings)
        if enrolment.problem and new:
            raise FusionkitError(f"{name}: {enrolment.problem}. Nothing was enrolled.")
        if enrolment.problem:
            log.warning("%s is unusable now: %s.", name, enrolment.problem)
        vector = search_vector((name, own.get()) for name, own in enrolment.models.items())
        # Stored audio is levelled once more when it is read, so its checksums are not the files'.
        enrolment = attrs.evolve(
            enrolment,
            checksums=[entry.checksum for entry in used if entry.checksum],
            notes=[*dict.fromkeys(chain(*(entry.notes for entry in used), enrolment.notes))],
        )
        # Written last, since readers wait from the first large write until the commit.
        for entry in entries:
            if entry.id in new:
                database.add_recording(speaker, entry, new[entry.id])
        database.set_enrolment(
            speaker,
            self._model_id,
            enrolment,
            self.recognizer.pipeline.attributes,
            vector,
            [entry for entry in entries if entry.problem],
        )

    def _meant(
        self, recording: AudioInput, entries: Sequence[EnrolledRecording], name: str
    ) -> EnrolledRecording:
        text, found = str(recording) if isinstance(recording, str | Path) else "", []
        if len(text) >= SHORTEST_ID:
            found = [entry for entry in entries if entry.id.startswith(text)]
        if not found and (not text or os.path.isfile(split_name(text)[0])):
            if checksum := decoded(self.recognizer, given := recording_of(recording)).checksum:
                id = recording_id(stored(given))
                found = [entry for entry in entries if entry.checksum == checksum or entry.id == id]
        elif not found:
            found = [entry for entry in entries if entry.source == text]
        if len(found) != 1:
            choices = examples((f"{e.id[:SHORTEST_ID]} {e.source}".strip() for e in entries), 20)
            raise FusionkitError(
                f"{'Several' if found else 'None'} of {name}'s recordings fit that. "
                f"Give one's id: {choices}."
            )
        return found[0]


def _stored_recording(
    database: Database, speaker: int, name: str, entry: EnrolledRecording
) -> Recording:
    if (content := database.content(speaker, entry.id)) is None:
        raise FusionkitError(
            f"The audio of {name}'s recording {entry.id[:SHORTEST_ID]} is missing from the folder. "
            "Remove that recording, or the speaker."
        )
    return restored(content, entry.source or "an enrolled recording")
