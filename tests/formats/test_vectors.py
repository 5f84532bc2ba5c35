import struct

import numpy as np
import pytest

from fusionkit import FusionkitError
from fusionkit.formats.kaldi.vectors import read_vectors
from support import SHARED, needs_shared, write

BINARY = (
    b"a \0BFV \4" + struct.pack("<i2f", 2, 1, 2) + b"007 \0BDV \4" + struct.pack("<i2d", 2, 3, 4)
)


def test_every_form_gives_the_same_vectors(tmp_path):
    np.savez(tmp_path / "x.npz", **{"a": [1, 2], "007": [[3.0, 4.0]]})
    np.savez(tmp_path / "table.npz", ids=["a", "007"], data=[[1, 2], [3, 4]])
    (tmp_path / "files").mkdir()
    np.save(tmp_path / "files" / "a.npy", [1, 2])
    np.save(tmp_path / "files" / "007.npy", [[3.0, 4.0]])
    paths = [
        tmp_path / "table.npz",
        tmp_path / "files",
        write(tmp_path / "x.txt", "a [ 1 2 ]\n007 [ 3 4 ]\n"),
        write(tmp_path / "plain.txt", "a 1 2\n007 3 4.0\n"),
        write(tmp_path / "x.ark", BINARY),
        write(tmp_path / "text.ark", "a  [ 1.0 2.0 ]\r\n007  [ 3 4 ]\r\n"),
        write(tmp_path / "x.scp", f"a {tmp_path}/x.ark:2\n007 {tmp_path}/x.ark:24\n"),
        tmp_path / "x.npz",
    ]
    for path in paths:
        assert {key: v.tolist() for key, v in read_vectors(path).items()} == {
            "a": [1, 2],
            "007": [3, 4],
        }


@pytest.mark.parametrize(
    "content", [BINARY[:-3], BINARY + BINARY, b"a \0BFV \4\xff\xff\xff\x7f", b"a [ 1 ]\nb [ 1 2 ]"]
)
def test_a_damaged_archive_is_refused(tmp_path, content):
    with pytest.raises(FusionkitError, match="Cannot read the vectors"):
        read_vectors(write(tmp_path / "x.ark", content))


@needs_shared
def test_an_archive_that_kaldi_wrote():
    vectors = read_vectors(SHARED / "outside" / "kaldi" / "ES2005a.ark")
    assert np.array(list(vectors.values())).shape == (1025, 256)
