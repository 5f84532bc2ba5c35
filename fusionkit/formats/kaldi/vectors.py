"""Precomputed vectors by recording id: Kaldi ark, scp and text, npz, or a folder of npy files."""

import re
import struct
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array, leaves
from fusionkit.formats.text import number_in, read_lines, read_rows
from fusionkit.runtime.state_files import read_state

SUFFIXES = (".scp", ".ark", ".npz", ".txt")
_ID_ARRAYS = ("id", "ids", "keys", "names", "utts", "segset")
_TYPES = {b"FV ": "<f4", b"DV ": "<f8", b"FM ": "<f4", b"DM ": "<f8"}
_KEY = re.compile(rb"\s*([^\s\0]{1,4096})[ \t]")
_TEXT_VECTOR = re.compile(rb"\s*\[([^\[\]]*)\]")
_END = re.compile(rb"\s*\Z")


def read_vectors(path: Path, locate: Callable[[str], Path] = Path) -> dict[str, Array]:
    """`locate` finds the archives that an scp file names."""
    if path.is_dir():
        entries = _npy_files(path)
    elif path.suffix == ".scp":
        entries = _scp(path, locate)
    else:
        entries = {".ark": _ark, ".txt": _text}.get(path.suffix, _npz)(path)
    vectors: dict[str, Array] = {}
    try:
        for key, vector in entries:
            if key in vectors:
                raise ValueError(f"'{key}' appears twice")
            if vector.squeeze().ndim != 1 or vector.dtype.kind not in "fiu":
                raise ValueError(f"'{key}' is not a vector of numbers")
            with np.errstate(all="ignore"):
                vectors[key] = vector.ravel().astype(np.float32)
        if len(sizes := {len(vector) for vector in vectors.values()}) != 1:
            raise ValueError(f"expected vectors of one length, and found {sorted(sizes) or 'none'}")
    except (ValueError, struct.error, OSError, EOFError) as error:
        raise FusionkitError(f"Cannot read the vectors in {path}: {error}.") from error
    return vectors


def _npz(path: Path) -> Iterator[tuple[str, Array]]:
    """An array for each id, or a table: one array of ids, and one with a row for each."""
    arrays = dict(leaves(read_state(path)))
    texts = [name for name, array in arrays.items() if array.dtype.kind in "US"]
    if not texts:
        yield from arrays.items()
        return
    names = [name for name in texts if name.lower() in _ID_ARRAYS] or texts
    tables = [array for array in arrays.values() if array.ndim > 1 and array.dtype.kind in "fiu"]
    if len(names) != 1 or len(tables) != 1 or arrays[names[0]].shape != tables[0].shape[:1]:
        raise ValueError("a table needs one array `ids`, and one matrix with a row for each id")
    yield from zip(arrays[names[0]].astype(str).tolist(), tables[0], strict=True)


def _npy_files(folder: Path) -> Iterator[tuple[str, Array]]:
    for path in sorted(folder.rglob("[!.]*.npy")):
        # Mapping a file checks its header against its size before any memory is taken.
        vector = np.array(np.load(path, mmap_mode="r", allow_pickle=False))
        yield path.relative_to(folder).as_posix().removesuffix(".npy"), vector


def _text(path: Path) -> Iterator[tuple[str, Array]]:
    """An id and its numbers on each line, with Kaldi's brackets or without."""
    if b"[" in read_lines(path):
        yield from _ark(path)
        return
    for row in read_rows(path):
        if None in (values := [number_in(cell) for cell in row.cells]):
            raise FusionkitError(row.error("expected an id and numbers."))
        yield row.key, np.array(values)


def _ark(path: Path) -> Iterator[tuple[str, Array]]:
    data, position = path.read_bytes(), 0
    while not _END.match(data, position):
        if not (key := _KEY.match(data, position)):
            raise ValueError(f"no key at byte {position}")
        vector, position = _entry(data, key.end())
        yield key[1].decode("utf-8-sig"), vector


def _scp(path: Path, locate: Callable[[str], Path]) -> Iterator[tuple[str, Array]]:
    archive = cache(lambda name: locate(name).read_bytes())
    for row in read_rows(path):
        name, _, offset = row.rest.rpartition(":")
        if not offset.isdecimal():
            raise FusionkitError(row.error("expected `key file.ark:offset`."))
        yield row.key, _entry(archive(name), int(offset))[0]


def _entry(data: bytes, start: int) -> tuple[Array, int]:
    """The vector that starts here, and where it ends."""
    if data[start : start + 2] != b"\0B":
        if start > len(data) or not (text := _TEXT_VECTOR.match(data, start)):
            raise ValueError(f"no vector at byte {start}")
        return np.array([float(word) for word in text[1].split()]), text.end()
    if (kind := data[start + 2 : start + 5]) not in _TYPES:
        raise ValueError(f"the entry at byte {start} is not a plain vector; use `copy-vector`")
    position, shape = start + 5, []
    for _ in range(2 if b"M" in kind else 1):
        size, length = struct.unpack_from("<Bi", data, position)
        if size != 4 or not 0 <= length <= len(data):
            raise ValueError(f"the entry at byte {start} is damaged")
        position += 5
        shape.append(length)
    values = np.frombuffer(data, _TYPES[kind], int(np.prod(shape)), position)
    return values.reshape(shape), position + values.nbytes
