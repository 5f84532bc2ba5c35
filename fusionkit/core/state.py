"""What components learn and extract: nested mappings of arrays, stored without pickle."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
State: TypeAlias = Mapping[str, Any]


def as_state(value: object) -> State:
    """The value as it would come back from storage, so that fresh and loaded states act alike."""
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a mapping of arrays, got {type(value).__name__}")
    state: dict[str, Any] = {}
    for name, item in value.items():
        if not isinstance(name, str) or not name or "/" in name:
            raise TypeError(f"{name!r} is not a name: use text without '/'")
        if isinstance(item, Mapping):
            state[name] = as_state(item)
            continue
        array = np.asarray(item, order="C").view()
        if array.dtype.hasobject:
            raise TypeError(f"'{name}' holds Python objects, not numbers or text")
        # Several components share one copy.
        array.flags.writeable = False
        state[name] = array
    return state


def leaves(state: State, prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, item in state.items():
        if not isinstance(item, Mapping):
            yield prefix + name, item
        elif item:
            yield from leaves(item, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}/", np.empty(0)


def size_in_bytes(state: State) -> int:
    return sum(array.nbytes + 200 for _, array in leaves(state))


def state_digest(state: State) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(leaves(state), key=lambda leaf: leaf[0]):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_state(file: IO[bytes], state: State) -> None:
    # Unlike np.savez, this accepts any name and stamps no time, so equal states give equal bytes.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in leaves(state):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_state(path: Path, most_bytes: int = 8 << 30) -> State:
    """Raises ValueError for a file that is damaged or would unpack to more than `most_bytes`."""
    state: dict[str, Any] = {}
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > most_bytes:
                    raise ValueError(f"it unpacks to more than {most_bytes >> 30} GB")
                for member in archive.namelist():
                    *parents, name = member.removesuffix(".npy").split("/")
                    place = state
                    for parent in parents:
                        place = place.setdefault(parent, {})
                    if name:
                        place[name] = _array_in(archive.read(member))
        except Exception as error:  # Damage surfaces as any of a dozen types from zip and numpy.
            raise ValueError(str(error)) from error
    return state


def _array_in(content: bytes) -> Array:
    """A read-only view of an .npy file's bytes."""
    width = 2 if content[6] == 1 else 4
    start = 8 + width + int.from_bytes(content[8 : 8 + width], "little")
    shape, by_columns, dtype = _header(content[:start])
    flat = (
        np.frombuffer(content, dtype, offset=start) if len(content) > start else np.empty(0, dtype)
    )
    return flat.reshape(shape, order="F" if by_columns else "C")


@lru_cache(maxsize=4096)
def _header(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """numpy takes longer to parse a header than to read a small array, and most headers recur."""
    stream, npy = io.BytesIO(content), np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    )
    shape, by_columns, dtype = read(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    return shape, by_columns, dtype
