"""The SQLite tables that hold speakers, their recordings and their enrolments."""

import hashlib
import json
import sqlite3
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.state import Array, State, as_state, state_digest
from fusionkit.recognition.pipeline import Enrolment
from fusionkit.runtime.feature_store import SharedState
from fusionkit.runtime.packing import pack, unpack

# `secure_delete` zeroes a deleted row, but not the copies that it left when its tree was
# rebalanced. A page of padding pushes what follows it into overflow pages, which never move.
_PADDING = "padding BLOB DEFAULT (zeroblob(1024))"
_SCHEMA = f"""
PRAGMA page_size = 1024;
BEGIN;
CREATE TABLE gallery (model TEXT, revision TEXT, generation TEXT, speakers INTEGER);
INSERT INTO gallery VALUES ('', '', '', 0);
CREATE TABLE speakers (id INTEGER PRIMARY KEY, key BLOB UNIQUE, name BLOB, recordings INTEGER);
CREATE INDEX listing ON speakers (name, recordings);
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY, speaker INTEGER REFERENCES speakers ON DELETE CASCADE,
    key TEXT, {_PADDING}, checksum TEXT, source BLOB, notes TEXT, UNIQUE (speaker, key));
CREATE TABLE contents (
    recording INTEGER REFERENCES recordings ON DELETE CASCADE,
    part INTEGER, {_PADDING}, bytes BLOB, UNIQUE (recording, part));
CREATE TABLE enrolments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, speaker INTEGER REFERENCES speakers ON DELETE CASCADE,
    model TEXT, {_PADDING}, details TEXT, state BLOB, UNIQUE (speaker, model));
CREATE TABLE vectors (
    enrolment INTEGER PRIMARY KEY REFERENCES enrolments ON DELETE CASCADE,
    model TEXT, path TEXT, {_PADDING}, vector BLOB);
"""
# SQLite refuses a value of over 1 GB, and a long recording is larger.
_PART_BYTES = 16 << 20


@attrs.frozen
class EnrolledRecording:
    """A recording in a speakers folder.

    `id` follows its content, `source` is the file that it came from, and `checksum` is that of the
    decoded samples. `notes` tell what was odd about the file. `problem` says why the model leaves
    it out, and is empty if it does not.
    """

    id: str
    source: str
    checksum: str
    notes: Sequence[str] = ()
    problem: str = ""


@attrs.frozen(eq=False)
class SearchVector:
    """A float32 vector of unit length for the shortlist, and its path among the models."""

    path: str
    values: Array


@attrs.frozen
class Summary:
    """The state of a whole gallery. `model` is the id of the scorers that it was enrolled with.

    Every change renews `revision`. Within one `generation`, no enrolment's number is used twice.
    """

    model: str
    revision: str
    generation: str
    speakers: int


def name_hash(name: str) -> bytes:
    """The same for all of Unicode's ways to spell the name."""
    if not name.strip():
        raise FusionkitError("A speaker's name cannot be empty.")
    return hashlib.sha256(_encoded(unicodedata.normalize("NFC", name))).digest()


@attrs.frozen
class Database:
    """One transaction on a gallery. A speaker has an enrolment for the gallery's model, and during
    a rebuild a second one for the next model."""

    connection: sqlite3.Connection

    def create(self, model: str) -> None:
        self.connection.executescript(_SCHEMA)
        self.switch_to(model)

    def summary(self) -> Summary:
        return Summary(*self.connection.execute("SELECT * FROM gallery").fetchone())

    def switch_to(self, model: str) -> None:
        """Makes this model's enrolments the gallery's, and erases all others."""
        self.connection.execute("DELETE FROM enrolments WHERE model != ?", [model])
        self.connection.execute(
            "UPDATE gallery SET model = ?1, revision = ?2, generation = ?2",
            [model, uuid.uuid4().hex],
        )

    def _changed(self, more_speakers: int = 0) -> None:
        self.connection.execute(
            "UPDATE gallery SET revision = ?, speakers = speakers + ?",
            [uuid.uuid4().hex, more_speakers],
        )

    def names(self) -> dict[str, int]:
        """Each name in order, and its number of recordings."""
        rows = self.connection.execute("SELECT name, recordings FROM speakers ORDER BY name")
        return {_decoded(name): count for name, count in rows}

    def find(self, name: str) -> int | None:
        """The speaker's number."""
        query = "SELECT id FROM speakers WHERE key = ?"
        row = self.connection.execute(query, [name_hash(name)]).fetchone()
        return int(row[0]) if row else None

    def require(self, name: str) -> int:
        if (speaker := self.find(name)) is None:
            raise FusionkitError(f"Nobody is enrolled as '{name}'. {suggest(name, self.names())}")
        return speaker

    def add_speaker(self, name: str) -> int:
        self._changed(+1)
        query = "INSERT INTO speakers VALUES (NULL, ?, ?, 0)"
        return self.connection.execute(query, [name_hash(name), _encoded(name)]).lastrowid or 0

    def remove_speaker(self, speaker: int) -> None:
        self._changed(-1)
        self.connection.execute("DELETE FROM speakers WHERE id = ?", [speaker])

    def recordings(self, speaker: int) -> list[EnrolledRecording]:
        """In the order of their enrolment."""
        query = "SELECT details FROM enrolments JOIN gallery USING (model) WHERE speaker = ?"
        row = self.connection.execute(query, [speaker]).fetchone()
        problems = json.loads(row[0])["left_out"] if row else {}
        query = "SELECT key, source, checksum, notes FROM recordings WHERE speaker = ? ORDER BY id"
        return [
            EnrolledRecording(
                id, _decoded(source), checksum, json.loads(notes), problems.get(id, "")
            )
            for id, source, checksum, notes in self.connection.execute(query, [speaker])
        ]

    def add_recording(self, speaker: int, entry: EnrolledRecording, content: State | None) -> None:
        row = self.connection.execute(
            "INSERT INTO recordings (speaker, key, checksum, source, notes) VALUES (?, ?, ?, ?, ?)",
            [speaker, entry.id, entry.checksum, _encoded(entry.source), json.dumps(entry.notes)],
        ).lastrowid
        packed = memoryview(b"" if content is None else pack(content))
        self.connection.executemany(
            "INSERT INTO contents (recording, part, bytes) VALUES (?, ?, ?)",
            ((row, at, packed[at : at + _PART_BYTES]) for at in range(0, len(packed), _PART_BYTES)),
        )
        self._count_recordings(speaker, +1)

    def content(self, speaker: int, id: str) -> State | None:
        """The recording as it was stored, or None if its audio has been lost."""
        parts = self.connection.execute(
            "SELECT bytes FROM contents JOIN recordings ON id = recording "
            "WHERE speaker = ? AND key = ? ORDER BY part",
            [speaker, id],
        )
        packed = b"".join(part for (part,) in parts)
        return unpack(packed) if packed else None

    def remove_recording(self, speaker: int, id: str) -> None:
        query = "DELETE FROM recordings WHERE speaker = ? AND key = ?"
        self._count_recordings(speaker, -self.connection.execute(query, [speaker, id]).rowcount)

    def _count_recordings(self, speaker: int, more: int) -> None:
        """Every enrolment that was made from the earlier set goes, also one of a rebuild."""
        query = "UPDATE speakers SET recordings = recordings + ? WHERE id = ?"
        self.connection.execute(query, [more, speaker])
        self.connection.execute("DELETE FROM enrolments WHERE speaker = ?", [speaker])

    def set_enrolment(
        self,
        speaker: int,
        model: str,
        enrolment: Enrolment,
        attributes: Sequence[str],
        vector: SearchVector | None,
        left_out: Iterable[EnrolledRecording] = (),
    ) -> None:
        """`attributes` name the enrolment's quality values."""
        details = {
            "quality": dict(zip(attributes, enrolment.quality.tolist(), strict=True)),
            "digests": {name: own.digest for name, own in enrolment.models.items()},
            "problem": enrolment.problem,
            "checksums": enrolment.checksums,
            "notes": enrolment.notes,
            "left_out": {entry.id: entry.problem for entry in left_out},
        }
        state = pack({name: own.get() for name, own in enrolment.models.items()})
        query = "DELETE FROM enrolments WHERE speaker = ? AND model = ?"
        self.connection.execute(query, [speaker, model])
        row = self.connection.execute(
            "INSERT INTO enrolments (speaker, model, details, state) VALUES (?, ?, ?, ?)",
            [speaker, model, json.dumps(details), state],
        ).lastrowid
        self.connection.execute(
            "INSERT INTO vectors (enrolment, model, path, vector) VALUES (?, ?, ?, ?)",
            [row, model, vector and vector.path, vector and vector.values.tobytes()],
        )
        self._changed()

    def has_enrolment(self, speaker: int, model: str) -> bool:
        query = "SELECT 1 FROM enrolments WHERE speaker = ? AND model = ?"
        return bool(self.connection.execute(query, [speaker, model]).fetchone())

    def enrolment_number(self, name: str) -> int:
        query = "SELECT id FROM enrolments JOIN gallery USING (model) WHERE speaker = ?"
        return int(self.connection.execute(query, [self.require(name)]).fetchone()[0])

    def enrolment_numbers(self) -> Array:
        """Those of the gallery's model, in order."""
        rows = self.connection.execute("SELECT id FROM enrolments JOIN gallery USING (model)")
        return np.sort(np.fromiter((number for (number,) in rows), np.int64))

    def enrolments(
        self, numbers: Iterable[int], attributes: Sequence[str]
    ) -> Iterator[tuple[str, Enrolment, int]]:
        """For each number the speaker's name, the enrolment, and its size in bytes."""
        query = (
            "SELECT name, details, state FROM enrolments JOIN speakers ON speakers.id = speaker "
            "WHERE enrolments.id = ?"
        )
        for number in numbers:
            name, text, packed = self.connection.execute(query, [number]).fetchone()
            details, states = json.loads(text), unpack(packed)
            enrolment = Enrolment(
                {c: SharedState(digest, states[c]) for c, digest in details["digests"].items()},
                np.array([details["quality"].get(attribute, np.nan) for attribute in attributes]),
                problem=details["problem"],
                checksums=details["checksums"],
                notes=details["notes"],
            )
            yield _decoded(name), enrolment, len(packed)

    def vectors(self, model: str, path: str, after: int) -> Iterable[tuple[int, bytes | None]]:
        """For each enrolment after this one, its number and any vector from this path."""
        return self.connection.execute(
            "SELECT enrolment, CASE path WHEN ? THEN vector END FROM vectors "
            "WHERE enrolment > ? AND model = ?",
            [path, after, model],
        )


def recording_id(content: State) -> str:
    return state_digest(as_state(content))


def _encoded(text: str) -> bytes:
    # A file name that is not UTF-8 reaches Python with surrogates, which SQLite's text refuses.
    return text.encode(errors="surrogatepass")


def _decoded(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")
