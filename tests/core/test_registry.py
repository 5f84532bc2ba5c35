import subprocess
import sys
from importlib.metadata import entry_points

import pytest

from fusionkit import FusionkitError, Registry
from support import write


def test_a_broken_plugin_is_reported_and_the_rest_load(tmp_path, monkeypatch, caplog):
    info = tmp_path / "broken-1.0.dist-info"
    write(info / "METADATA", "Name: broken\nVersion: 1.0\n")
    write(info / "entry_points.txt", "[fusionkit]\naaa = broken_level\nzzz = clashing_level\n")
    write(tmp_path / "broken_level.py", "raise RuntimeError('no licence')")
    write(
        tmp_path / "clashing_level.py",
        "import attrs, fusionkit\n"
        "@attrs.frozen\n"
        "class Mine(fusionkit.Extractor):\n"
        "    name = 'mfcc'\n"
        "    def extract(self, state, recording): return {}\n"
        "fusionkit_components = fusionkit.provides(Mine)",
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry = Registry()
    assert "aaa (broken 1.0) did not load: RuntimeError: no licence" in caplog.text
    assert "already has the extractor 'mfcc'" in caplog.text
    assert registry.components["extractor", "mfcc"].__name__ == "Mfcc"


def test_a_system_imports_only_the_components_that_it_uses():
    code = "import fusionkit, sys; fusionkit.load_system('gmm-ubm'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fusionkit_plugins.classifiers.gmm" in modules
    assert "fusionkit_plugins.classifiers.plda" not in modules


def test_each_built_in_component_has_an_entry_point_of_its_name():
    modules = {point.name: point.module for point in entry_points(group="fusionkit")}
    for (_, name), cls in Registry().components.items():
        assert modules[name] == cls.__module__


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1", "offers nothing"),
        ("def (", "SyntaxError"),
        (
            "import attrs, fusionkit\n@attrs.frozen\nclass A(fusionkit.Classifier):\n name = 'a'\n"
            "fusionkit_components = fusionkit.provides(A)",
            "lacks enroll, score",
        ),
    ],
)
def test_a_faulty_plugin_file_says_what_is_wrong(tmp_path, source, expected):
    with pytest.raises(FusionkitError, match=expected):
        Registry([write(tmp_path / "mine.py", source)])
