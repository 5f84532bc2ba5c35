"""Speakers folders of format 1: `HASH.npz` with a speaker's models, and `HASH/` with the audio."""

import re
import shutil
from pathlib import Path

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import State, state_digest
from fusionkit.recognition.gallery.database import Database, EnrolledRecording
from fusionkit.recognition.gallery.shortlist import search_vector
from fusionkit.recognition.pipeline import Enrolment
from fusionkit.runtime.feature_store import SharedState
from fusionkit.runtime.state_files import read_state

_HASH = re.compile(r"[0-9a-f]{64}")
_ITS_FILES = re.compile(r"[0-9a-f]{64}(\.npz)?|\.[0-9a-f]{32}\.partial")


def copy_speakers(folder: Path, database: Database, model: str, *, with_audio: bool) -> None:
    """The models are copied as they are, so every score stays the same."""
    for path in sorted(folder.glob("*.npz")):
        if not _HASH.fullmatch(path.stem):
            continue
        stored = _read(path)
        speaker, checksums = database.add_speaker(str(stored["name"])), []
        for id in filter(_HASH.fullmatch, stored["recordings"].tolist()):
            audio = path.with_suffix("") / f"{id}.npz"
            content = _read(audio) if with_audio and audio.exists() else None
            checksums.append(state_digest({"samples": content["samples"]}) if content else "")
            database.add_recording(speaker, EnrolledRecording(id, "", checksums[-1]), content)
        models = {n: SharedState(state_digest(own), own) for n, own in stored["models"].items()}
        enrolment = Enrolment(models, stored["values"], checksums=[*filter(None, checksums)])
        vector = search_vector(stored["models"].items())
        database.set_enrolment(speaker, model, enrolment, stored["attributes"].tolist(), vector)


def delete_files(folder: Path) -> None:
    """Also the audio that an interrupted enrolment or removal left without a speaker."""
    for path in folder.iterdir():
        if _ITS_FILES.fullmatch(path.name):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _read(path: Path) -> State:
    try:
        return read_state(path)
    except ValueError as error:
        raise FusionkitError(f"{path} is damaged ({error}). Restore it, or delete it.") from error
