"""A folder of enrolled speakers, private to its owner. Files are named by a hash of the name."""

import hashlib
import json
import re
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.state import State, as_state, state_digest
from fusionkit.runtime.files import atomic_file, write_text
from fusionkit.runtime.state_files import read_state, write_state

FORMAT = "fusionkit speakers"
FORMAT_VERSION = 1
_INDEX, _LOCK = "store.json", ".lock"
_HASH = re.compile(r"[0-9a-f]{64}")


@attrs.frozen
class SpeakerFiles:
    """`HASH.npz` holds a speaker's name and models, and `HASH/` the recordings."""

    folder: Path

    def check(self, model_id: str | None = None) -> None:
        try:
            index = json.loads((self.folder / _INDEX).read_bytes())
            version, owner = int(index["format_version"]), index["model"]
        except (FileNotFoundError, NotADirectoryError) as error:
            raise FusionkitError(f"{self.folder} is not a folder of enrolled speakers.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise FusionkitError(f"{self.folder / _INDEX} is damaged.") from error
        if version > FORMAT_VERSION:
            raise FusionkitError(f"{self.folder} was written by a newer fusionkit. Upgrade it.")
        if model_id and owner != model_id:
            raise FusionkitError(
                f"The speakers in {self.folder} were enrolled with another model. "
                "Enrol them again from their stored audio, with "
                "`fusionkit speakers rebuild MODEL --speakers DIR`."
            )

    @contextmanager
    def locked(self, model_id: str | None = None) -> Iterator[None]:
        """For writing. Given a model, it starts the store if the folder is new or empty."""
        from filelock import FileLock

        if model_id:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            visible = {path.name for path in self.folder.iterdir() if not path.name.startswith(".")}
        if not model_id or visible:
            self.check(model_id)
        with FileLock(self.folder / _LOCK, mode=0o600):
            if not (self.folder / _INDEX).exists():
                self.folder.chmod(0o700)
                self.assign(model_id)
            self.check(model_id)
            yield

    def assign(self, model_id: str | None) -> None:
        index = {"format": FORMAT, "format_version": FORMAT_VERSION, "model": model_id}
        write_text(self.folder / _INDEX, json.dumps(index), private=True)

    def _path(self, name: str) -> Path:
        if not name.strip():
            raise FusionkitError("A speaker's name cannot be empty.")
        spelled = unicodedata.normalize("NFC", name).encode(errors="surrogatepass")
        return self.folder / f"{hashlib.sha256(spelled).hexdigest()}.npz"

    def has(self, name: str) -> bool:
        return self._path(name).exists()

    def _require(self, name: str) -> Path:
        if not self.has(name):
            names = [str(speaker["name"]) for speaker in self.speakers()]
            raise FusionkitError(f"Nobody is enrolled as '{name}'. {suggest(name, names)}")
        return self._path(name)

    def read(self, name: str) -> State:
        return _read(self._require(name))

    def speakers(self) -> Iterator[State]:
        for path in sorted(self.folder.glob("*.npz")):
            if _HASH.fullmatch(path.stem):
                with suppress(FileNotFoundError):  # Another process removed it meanwhile.
                    yield _read(path)

    def write(self, name: str, speaker: State) -> None:
        _write(self._path(name), speaker)

    def add_recording(self, name: str, recording: State) -> str:
        checksum, folder = state_digest(as_state(recording)), self._path(name).with_suffix("")
        folder.mkdir(0o700, exist_ok=True)
        _write(folder / f"{checksum}.npz", recording)
        return checksum

    def recording(self, name: str, checksum: str) -> State:
        if not _HASH.fullmatch(checksum):
            raise FusionkitError(f"{self._path(name)} is damaged.")
        return _read(self._path(name).with_suffix("") / f"{checksum}.npz")

    def remove(self, name: str) -> None:
        recordings = self._path(name).with_suffix("")
        # An interrupted enrolment or removal can leave recordings without their speaker.
        if self.has(name) or not recordings.exists():
            self._require(name).unlink()
        shutil.rmtree(recordings, ignore_errors=True)


def _read(path: Path) -> State:
    try:
        return read_state(path)
    except ValueError as error:
        raise FusionkitError(f"{path} is damaged: {error}") from error


def _write(path: Path, state: State) -> None:
    with atomic_file(path, private=True) as file:
        write_state(file, as_state(state))
