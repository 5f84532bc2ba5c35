"""A folder of enrolled speakers, private to its owner: `store.json` and `speakers.sqlite`."""

import json
import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import attrs

from fusionkit.core.errors import FusionkitError
from fusionkit.recognition.gallery import format_1
from fusionkit.recognition.gallery.database import Database
from fusionkit.runtime.files import write_text
from fusionkit.runtime.packing import DamagedStateError

FORMAT = "fusionkit speakers"
FORMAT_VERSION = 2
_INDEX, _DATABASE, _LOCK = "store.json", "speakers.sqlite", ".lock"
_WAIT_SECONDS = 600
log = logging.getLogger(__name__)


@attrs.frozen
class SpeakersFolder:
    """The way into a gallery, for any number of threads and processes.

    Given a `model`, which is the id of its scorers, a transaction refuses another model's speakers.
    """

    path: Path

    def exists(self) -> bool:
        return (self.path / _INDEX).exists()

    @contextmanager
    def reading(self, model: str | None = None) -> Iterator[Database]:
        """The gallery as it is at one moment."""
        index = self._index()
        if index["format_version"] == 1 and os.access(self.path, os.W_OK):
            with self.locked():
                index = self._index()
        with self._connection(in_memory=index["format_version"] == 1) as database:
            if index["format_version"] == 1:
                database.create(index["model"])
                format_1.copy_speakers(self.path, database, index["model"], with_audio=False)
            else:
                database.connection.execute("BEGIN")
            yield self._checked(database, model)

    @contextmanager
    def writing(self, model: str | None = None) -> Iterator[Database]:
        """Changes that are stored all together or not at all. The folder must be `locked`."""
        with self._connection(writing=True) as database:
            database.connection.execute("BEGIN IMMEDIATE")
            yield self._checked(database, model)
            database.connection.commit()

    @contextmanager
    def locked(self, start_with: str | None = None, *, erasing: bool = False) -> Iterator[None]:
        """Keeps other writers out, and brings the folder up to date. With `start_with`, a new or
        empty folder becomes a gallery for that model."""
        from filelock import FileLock

        if start_with:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not start_with or any(not name.startswith(".") for name in os.listdir(self.path)):
            self._index()
        if not os.access(self.path, os.W_OK):
            raise FusionkitError(f"Cannot write in {self.path}: it is read-only. Nothing changed.")
        with FileLock(self.path / _LOCK, mode=0o600):
            if not self.exists():
                # An empty gallery of format 1, so that one path makes every database.
                self.path.chmod(0o700)
                self._write_index(1, model=start_with)
            if (index := self._index())["format_version"] == 1:
                self._migrate(index["model"])
            if self._index().get("old_files"):
                self._delete_old_files(erasing)
            yield

    def _migrate(self, model: str) -> None:
        """Until the index changes, the old files are the gallery, and a kill loses nothing."""
        database_file = self.path / _DATABASE
        for leftover in (database_file, self.path / f"{_DATABASE}-journal"):
            leftover.unlink(missing_ok=True)
        database_file.touch(0o600)
        with self._connection(writing=True) as database:
            database.create(model)
            format_1.copy_speakers(self.path, database, model, with_audio=True)
            database.connection.commit()
            if count := database.summary().speakers:
                log.info("%s: moved %d speakers to format %d.", self.path, count, FORMAT_VERSION)
        self._write_index(FORMAT_VERSION, old_files=True)

    def _delete_old_files(self, erasing: bool) -> None:
        try:
            format_1.delete_files(self.path)
        except OSError as error:
            problem = (
                f"{self.path} still holds audio in its earlier format, which cannot be deleted "
                f"({error}). Make all of the folder writable."
            )
            if erasing:
                raise FusionkitError(f"{problem} Nothing was removed.") from error
            log.warning("%s", problem)
        else:
            self._write_index(FORMAT_VERSION)

    def _index(self) -> dict[str, Any]:
        try:
            index: dict[str, Any] = json.loads((self.path / _INDEX).read_bytes())
            if index["format_version"] > FORMAT_VERSION:
                raise FusionkitError(f"{self.path} was written by a newer fusionkit. Upgrade it.")
            if index["format_version"] == 1:
                index["model"] = str(index["model"])
        except (FileNotFoundError, NotADirectoryError) as error:
            raise FusionkitError(f"{self.path} is not a folder of enrolled speakers.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise FusionkitError(f"{self.path / _INDEX} is damaged.") from error
        return index

    def _write_index(self, version: int, **more: object) -> None:
        index = {"format": FORMAT, "format_version": version, **more}
        write_text(self.path / _INDEX, json.dumps(index), private=True)

    @contextmanager
    def _connection(self, *, writing: bool = False, in_memory: bool = False) -> Iterator[Database]:
        path = self.path / _DATABASE
        place = ":memory:" if in_memory else f"{path.absolute().as_uri()}?mode=rw"
        try:
            connection = sqlite3.connect(
                place, timeout=_WAIT_SECONDS, isolation_level=None, uri=True
            )
            with closing(connection):
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("PRAGMA temp_store = MEMORY")
                yield Database(connection)
        except sqlite3.OperationalError as error:
            doing = "write" if writing else "read"
            raise FusionkitError(f"Cannot {doing} {path}: {error}.") from error
        except (sqlite3.DatabaseError, DamagedStateError, json.JSONDecodeError) as error:
            raise FusionkitError(f"{path} is damaged: {error}.") from error

    def _checked(self, database: Database, model: str | None) -> Database:
        if model and database.summary().model != model:
            raise FusionkitError(
                f"The speakers in {self.path} were enrolled with another model. "
                "Enrol them again from their stored audio, with "
                "`fusionkit speakers rebuild MODEL --speakers DIR`."
            )
        return database
