"""A state as bytes, for the cache and galleries, where .npz files would take ten times as long.

The layout is a CRC-32, the length of a JSON index, that index, and the arrays. Equal arrays are
stored once.
"""

import json
import struct
import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from fusionkit.core.state import Array, State, as_state, leaves

_NUMBER = struct.Struct("<I")
_ALIGNMENT = 8


def pack(state: State) -> bytes:
    return b"".join(packed_parts(state))


def packed_parts(state: State) -> list[bytes | memoryview]:
    """The pieces of `pack`, which copy no array."""
    entries, parts, end = [], list[bytes | memoryview](), 0
    stored = dict[tuple[int, bytes], tuple[Array, int]]()
    for path, array in leaves(as_state(state)):
        values = array.reshape(-1).view(np.uint8)
        like = len(values), values[:64].tobytes()
        if like not in stored or not np.array_equal(stored[like][0], values):
            stored[like] = values, end
            parts += [values.data, bytes(-len(values) % _ALIGNMENT)]
            end += len(values) + len(parts[-1])
        entries.append((path.split("/"), array.dtype.str, array.shape, stored[like][1]))
    index = json.dumps(entries).encode()
    index += b" " * (-len(index) % _ALIGNMENT)
    parts[:0] = [_NUMBER.pack(len(index)), index]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return [_NUMBER.pack(checksum), *parts]


def unpack(packed: bytes) -> State:
    """Its arrays are read-only views of the bytes. Raises DamagedStateError."""
    if len(packed) < 8 or packed[:4] != _NUMBER.pack(zlib.crc32(memoryview(packed)[4:])):
        raise DamagedStateError("a stored array does not match its checksum")
    start = 8 + _NUMBER.unpack_from(packed, 4)[0]
    state: dict[str, Any] = {}
    for parents, name, dtype, shape, offset in _entries(packed[8:start]):
        place = state
        for parent in parents:
            place = place.setdefault(parent, {})
        if name:
            place[name] = np.ndarray(shape, dtype, packed, start + offset)
    return state


class DamagedStateError(ValueError):
    """The bytes are not those that `pack` gave."""


@lru_cache(64)
def _entries(index: bytes) -> list[tuple[list[str], str, np.dtype[Any], list[int], int]]:
    entries = [
        (p[:-1], p[-1], np.dtype(kind), shape, at) for p, kind, shape, at in json.loads(index)
    ]
    if any(dtype.hasobject for _, _, dtype, _, _ in entries):
        raise DamagedStateError("a stored array holds Python objects")
    return entries
