"""States: what components learn and extract, as nested mappings of arrays."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
State: TypeAlias = Mapping[str, Any]


def as_state(value: object) -> State:
    """The value as it would come back from a file, so that fresh and loaded states act alike."""
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a mapping of arrays, got {type(value).__name__}")
    state: dict[str, Any] = {}
    for name, item in value.items():
        if not isinstance(name, str) or not name or "/" in name:
            raise TypeError(f"{name!r} is not a name: use text without '/'")
        if isinstance(item, Mapping):
            state[name] = as_state(item)
            continue
        state[name] = array = np.asarray(item, order="C").view()
        if array.dtype.hasobject:
            raise TypeError(f"'{name}' holds Python objects, not numbers or text")
        # Several components share one copy.
        array.flags.writeable = False
    return state


def leaves(state: State, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Each array of a state, named by its path."""
    for name, item in state.items():
        if not isinstance(item, Mapping):
            yield prefix + name, item
        elif item:
            yield from leaves(item, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}/", np.empty(0)


def digest(*parts: object) -> str:
    """A checksum of plain values."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:40]


def state_digest(state: State) -> str:
    """A checksum of a state's names and arrays."""
    checksum = hashlib.sha256()
    for name, array in sorted(leaves(state), key=lambda leaf: leaf[0]):
        checksum.update(f"{name} {array.dtype.str} {array.shape}".encode())
        checksum.update(array.reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()
