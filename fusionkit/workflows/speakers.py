"""Enrolling speakers, and verifying or identifying a recording against them."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, raise_all
from fusionkit.core.recording import Recording
from fusionkit.core.scorer import Enrolled
from fusionkit.core.state import State
from fusionkit.core.store import Store
from fusionkit.core.system import Decision
from fusionkit.core.workspace import IN_PROCESS, Workspace
from fusionkit.evaluation.comparison import Comparison
from fusionkit.formats.audio import ArrayAudio, AudioInput, recording_of
from fusionkit.formats.speaker_files import SpeakerFiles
from fusionkit.workflows.comparing import against
from fusionkit.workflows.inputs import ModelInput, as_model

_SPEAKERS_AT_ONCE = 500


@attrs.frozen
class Candidate:
    """`probability` allows for the other speakers, and for its being none of them."""

    name: str
    llr: float
    probability: float
    decision: str
    reason: str


@attrs.frozen
class Identification:
    """`speaker` is None for "none of these". `candidates` are ranked by their unbounded LLRs."""

    speaker: str | None
    reason: str
    probability_of_none: float
    candidates: Sequence[Candidate]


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
        self.model, self.files, self.workspace = (
            as_model(model),
            SpeakerFiles(Path(folder)),
            workspace,
        )

    def enroll(self, name: str, *audio: AudioInput) -> int:
        """Adds recordings to the speaker's earlier ones, and returns how many there now are."""
        if not audio:
            raise FusionkitError("Enrolment needs one or more recordings.")
        with self.workspace.open() as engine:
            scorer, store = self.model.scorer(engine), engine.store
            added = [store.bound(recording_of(item)) for item in audio]
            surveys = [(recording.id, scorer.survey(recording).problem) for recording in added]
            raise_all(
                f"{id} is unusable: {why}. Nothing was enrolled." for id, why in surveys if why
            )
            stored = [_stored(recording) for recording in added]
            for recording, kept in zip(added, stored, strict=True):
                if not any(
                    m.get() for m in scorer.enroll([_restored(kept, store)]).models.values()
                ):
                    raise FusionkitError(f"{recording.id} holds no speech. Nothing was enrolled.")
            with self.files.locked(self.model.id):
                earlier = (
                    self.files.read(name)["recordings"].tolist() if self.files.has(name) else []
                )
                checksums = sorted({*earlier, *(self.files.add_recording(name, s) for s in stored)})
                speaker = scorer.enroll(
                    [_restored(self.files.recording(name, c), store) for c in checksums]
                )
                models = {level: model.get() for level, model in speaker.models.items()}
                self.files.write(
                    name,
                    {
                        "name": name,
                        "recordings": checksums,
                        "models": models,
                        "attributes": scorer.attributes,
                        "values": speaker.values,
                    },
                )
        return len(checksums)

    def verify(self, name: str, audio: AudioInput, decision: Decision | None = None) -> Comparison:
        self.files.check(self.model.id)
        with self.workspace.open() as engine:
            scorer, speaker = self.model.scorer(engine), self.files.read(name)
            enrolled = {name: _enrolled(speaker, scorer.attributes, engine.store)}
            return Comparison.of(
                against(engine, self.model, scorer, enrolled, recording_of(audio), decision)
            )

    def identify(self, audio: AudioInput, decision: Decision | None = None) -> Identification:
        """The decision's prior is that of the speaker being enrolled at all, shared among them."""
        self.files.check(self.model.id)
        decision, probe, rows = decision or self.model.system.decision, recording_of(audio), []
        with self.workspace.open() as engine:
            scorer, stored = self.model.scorer(engine), self.files.speakers()
            while some := {
                str(speaker["name"]): _enrolled(speaker, scorer.attributes, engine.store)
                for speaker in islice(stored, _SPEAKERS_AT_ONCE)
            }:
                found = against(engine, self.model, scorer, some, probe, decision)
                rows += list(
                    zip(
                        -found.unbounded,
                        some,
                        found.llr,
                        found.decisions,
                        found.reasons,
                        strict=True,
                    )
                )
        if not rows:
            raise FusionkitError(f"Nobody is enrolled in {self.files.folder}.")
        rows.sort()
        odds = np.array([row[2] for row in rows]) + math.log(
            decision.prior / (1 - decision.prior) / len(rows)
        )
        total = np.logaddexp.reduce(np.r_[0, odds])
        candidates = [
            Candidate(name, float(llr), math.exp(own - total), verdict, reason)
            for (_, name, llr, verdict, reason), own in zip(rows, odds, strict=True)
        ]
        best, needed = candidates[0], decision.threshold + math.log(len(rows))
        reason = best.reason
        if not reason and best.llr < needed:
            reason = (
                f"the best LLR is {best.llr:.2f}, and {len(rows):,} enrolled call for {needed:.2f}"
            )
        return Identification(None if reason else best.name, reason, math.exp(-total), candidates)


def _stored(recording: Recording) -> State:
    samples, rate = recording.waveform(None)
    return {"samples": samples, "rate": rate, "words": np.array(recording.words or (), str)}


def _restored(stored: State, store: Store) -> Recording:
    audio = ArrayAudio(stored["samples"], int(stored["rate"]))
    return Recording(
        "an enrolled recording", audio, None, tuple(stored["words"].tolist()) or None, store=store
    )


def _enrolled(speaker: State, attributes: Sequence[str], store: Store) -> Enrolled:
    known = dict(zip(speaker["attributes"].tolist(), speaker["values"], strict=True))
    models = {level: store.share(model) for level, model in speaker["models"].items()}
    return Enrolled(models, np.array([known.get(name, np.nan) for name in attributes]))
