import tomllib

import pytest

from fusionkit import FusionkitError, Registry, load_system
from support import write

GOOD = """schema = 1

[extractors]
mfcc = { use = "mfcc" }
ubm = { use = "ubm", frames = "mfcc", components = 64 }

[classifiers.acoustic]
use = "gmm"
ubm = "ubm"

[quality.teo]
use = "teo"

[router]
use = "kmeans"
attributes = ["teo.mean2"]
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("components", "componets", "line 5: extractors.ubm.componets.*mean 'components'"),
        ('use = "gmm"', 'use = "gnm"', "line 8: classifiers.acoustic.use.*mean 'gmm'"),
        ('ubm = "ubm"', 'ubm = "umb"', "line 9: classifiers.acoustic.ubm.*mean 'ubm'"),
        ("[router]", "[rooter]", "line 14: rooter.*mean 'router'"),
        ("teo.mean2", "teo.mena2", "line 16: router.attributes.*mean 'teo.mean2'"),
        ("= 64", "= 64.5", "line 5.*whole number"),
        ("= 64", '= "64"', "line 5.*whole number"),
        ("= 64", "= 100", "line 5.*power of two"),
        ("= 64", "= 0", "at least 2"),
        ('frames = "mfcc"', 'frames = "pitch"', "needs an extractor of 'frames'"),
        ('ubm = "ubm"', 'ubm = "mfcc"', "does not fit here"),
        ('"mfcc" }', '"mfcc", keep = "ubm" }', "needs itself"),
        ('"mfcc" }', '"mfcc", scale = "Mell" }', "mean 'mel'"),
        ('use = "teo"', 'use = "kmeans"', "It is a router plugin"),
        ("classifiers.acoustic", "classifiers.llr", "reserved"),
        ("classifiers.acoustic", "classifiers", r"give the table a name"),
        ("schema = 1", "schema = 2", "schema 1 only"),
        ("schema = 1", "schema = ", "not valid TOML.*line 1"),
        ("schema = 1", "a = " + "[" * 5000 + "]" * 5000, "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_its_place_and_the_nearest_name(tmp_path, old, new, expected):
    with pytest.raises(FusionkitError, match=expected):
        load_system(write(tmp_path / "s.toml", GOOD.replace(old, new)))


def test_all_mistakes_are_reported_at_once(tmp_path):
    text = GOOD.replace("components", "componets").replace("kmeans", "kmean")
    with pytest.raises(FusionkitError) as error:
        load_system(write(tmp_path / "s.toml", text))
    assert len(str(error.value).splitlines()) == 2


def test_windows_line_ends_and_a_byte_order_mark_change_nothing(tmp_path):
    saved = write(tmp_path / "w.toml", "\ufeff" + GOOD.replace("\n", "\r\n"))
    assert load_system(saved) == load_system(tomllib.loads(GOOD))


def test_overrides_reach_every_user_of_an_extractor():
    system = load_system(tomllib.loads(GOOD), ["extractors.mfcc.scale=linear", "seed=3"])
    assert (system.classifiers["acoustic"].ubm.frames.scale, system.seed) == ("linear", 3)
    with pytest.raises(FusionkitError, match=r"--set router.clustres.*'clusters'"):
        load_system(tomllib.loads(GOOD), ["router.clustres=3"])


def test_a_file_setting_is_relative_to_the_system_file(tmp_path):
    network = write(tmp_path / "sub" / "net.onnx", "")
    file = write(tmp_path / "sub" / "s.toml", '[extractors.n]\nuse = "network"\nmodel = "net.onnx"')
    assert load_system(file).extractors["n"].model == str(network.resolve())


@pytest.mark.parametrize("preset", Registry().presets)
def test_a_filled_system_reads_back_the_same(preset):
    system = load_system(preset)
    assert load_system(tomllib.loads(system.toml())) == system


@pytest.mark.parametrize("inner", ["idiolectal", {"use": "cosine", "vectors": "precomputed"}])
def test_multistream_is_refused_around_a_level_without_a_time_axis(inner):
    with pytest.raises(FusionkitError, match="no time axis"):
        load_system({"classifiers": {"a": {"use": "multistream", "inner": inner}}})


def test_components_cannot_nest_without_limit():
    inner = "gmm"
    for _ in range(60):
        inner = {"use": "normalised", "inner": inner}
    with pytest.raises(FusionkitError, match="nested more than 32"):
        load_system({"classifiers": {"a": inner}})
