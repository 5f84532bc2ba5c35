"""States as .npz files, without pickle."""

import threading
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from fusionkit.core.state import State, as_state, leaves

# numpy parses each header as Python, and Python 3.11's parser fails when threads enter it at once.
_PARSER = threading.Lock()


def write_state(file: IO[bytes], state: State) -> None:
    # Unlike np.savez, this accepts any name and stamps no time, so equal states give equal bytes.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in leaves(state):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_state(path: Path, most_bytes: int = 8 << 30) -> State:
    """Raises ValueError for a file that is damaged or would unpack to more than `most_bytes`."""
    with path.open("rb") as file:
        return load_state(file, most_bytes)


def load_state(file: IO[bytes], most_bytes: int = 8 << 30) -> State:
    """`read_state` from an open file."""
    state: dict[str, Any] = {}
    try:
        with _PARSER, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip
            if sum(member.file_size for member in archive.zip.infolist()) > most_bytes:
                raise ValueError(f"it unpacks to more than {most_bytes >> 30} GB")
            for path, array in archive.items():
                *parents, name = path.split("/")
                place = state
                for parent in parents:
                    place = place.setdefault(parent, {})
                if name:
                    place[name] = array
        return as_state(state)
    except Exception as error:  # Damage surfaces as any of a dozen types from zip and numpy.
        raise ValueError(str(error)) from error
