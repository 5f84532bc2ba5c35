"""Vectors by recording id, as an .npz file that numpy and the extractor `precomputed` read."""

import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.formats.outputs import claim_output
from fusionkit.runtime.files import atomic_file

_MARK = b"fusionkit vectors"
# A zip's extra field, which readers skip: a tag, a length and the text.
_EXTRA_FIELD = struct.pack("<2sH", b"fk", len(_MARK)) + _MARK


def claim_vectors(path: Path) -> None:
    if path.suffix != ".npz":
        raise FusionkitError(f"Vectors are written as .npz, so {path} must end in that.")
    claim_output(path, _MARK)


def write_vectors(vectors: Mapping[str, Array], path: Path) -> None:
    claim_vectors(path)
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for number, (id, vector) in enumerate(vectors.items()):
            entry = zipfile.ZipInfo(f"{id.encode(errors='backslashreplace').decode()}.npy")
            entry.extra = b"" if number else _EXTRA_FIELD
            with archive.open(entry, "w") as member:
                np.lib.format.write_array(member, vector, allow_pickle=False)
