import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, scalar_dtypes

from fusionkit.core.state import as_state, state_digest
from fusionkit.runtime.cache import Cache
from fusionkit.runtime.memory import Memory
from fusionkit.runtime.packing import pack, unpack
from fusionkit.runtime.state_files import read_state, write_state
from support import write

KEY = "ab" * 20
states = st.recursive(
    arrays(scalar_dtypes(), st.sampled_from([(), (0,), (3,), (2, 2)])),
    lambda inner: st.dictionaries(st.sampled_from(["a", "file", "allow_pickle", "é.npy"]), inner),
    max_leaves=5,
)


@given(state=states)
def test_any_state_comes_back_from_a_file_unchanged(state, tmp_path_factory):
    state, path = as_state({"root": state}), tmp_path_factory.getbasetemp() / "state.npz"
    with path.open("wb") as file:
        write_state(file, state)
    assert state_digest(read_state(path)) == state_digest(state)


@given(state=states)
def test_any_state_comes_back_from_the_cache_unchanged(state, tmp_path_factory):
    state, cache = as_state({"root": state, "again": state}), Cache(tmp_path_factory.mktemp("c"))
    cache.fetch(KEY, lambda: state)
    assert state_digest(cache.fetch(KEY, pytest.fail)) == state_digest(state)


def test_equal_arrays_are_packed_once_and_similar_ones_are_not():
    values = np.arange(1000)
    state = {"a": values, "b": {"c": values.copy()}, "d": np.r_[values[:-1], 0]}
    assert 2 * values.nbytes < len(packed := pack(state)) < 2.1 * values.nbytes
    assert state_digest(unpack(packed)) == state_digest(state)


def test_pickle_is_neither_written_nor_read(tmp_path):
    with pytest.raises(TypeError, match="Python objects"):
        as_state({"a": object()})
    np.savez(tmp_path / "p.npz", a=np.array([{}], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        read_state(tmp_path / "p.npz")


@pytest.mark.parametrize("place", [0, 5, 20, 200, 3000, -30, None])
def test_a_damaged_entry_is_recomputed(tmp_path, place):
    cache, value = Cache(tmp_path, 1), {"a": np.arange(1000.0)}
    cache.fetch(KEY, lambda: value)
    [(_, _, path)] = cache._entries()
    content = bytearray(path.read_bytes())
    if place is None:
        del content[4000:]
    else:
        content[place] ^= 0xFF
    path.write_bytes(content)
    assert (cache.fetch(KEY, lambda: value)["a"] == value["a"]).all()
    assert (cache.fetch(KEY, pytest.fail)["a"] == value["a"]).all()


def test_trimming_removes_the_longest_unused_and_nothing_foreign(tmp_path):
    foreign = [write(tmp_path / "ab" / "notes.npz", "mine"), write(tmp_path / "thesis.txt", "mine")]
    for age in range(3):
        Cache(tmp_path, 1).fetch(key := f"ab{age:038}", lambda: {"a": np.zeros(10_000)})
        os.utime(tmp_path / "ab" / f"{key}.state", (1000 - age, 1000 - age))
    os.utime(write(tmp_path / "ab" / f"{KEY}.npz", "an entry of the first release"), (1, 1))
    Cache(tmp_path, 100e-6).trim()
    assert [path.stem[-1] for _, _, path in Cache(tmp_path, 1)._entries()] == ["0"]
    Cache(tmp_path, 0).trim()
    assert sorted(p for p in tmp_path.rglob("*") if p.is_file()) == foreign


def test_memory_keeps_to_its_size():
    memory, made = Memory(), []
    for key in "abcabc":
        memory.fetch("sounds", key, lambda key=key: made.append(key) or {"x": np.zeros(3_000_000)})
    memory.fetch("sounds", "c", pytest.fail)
    assert made == list("abcabc")
