import ast
import graphlib
import re
import subprocess
import sys
import tomllib

import pytest

import fusionkit.plugin_api
from support import ROOT

PLUGINS = ROOT / "plugins" / "fusionkit_plugins"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


def test_the_framework_imports_no_plugin():
    for path in (ROOT / "fusionkit").rglob("*.py"):
        assert not [m for m, _ in imports(path) if m.startswith("fusionkit_plugins")], path


def own_imports(path):
    return {module for module, _ in imports(path) if module.startswith("fusionkit.")}


@pytest.mark.parametrize(
    ("layer", "allowed"),
    [
        ("core", {"core"}),
        ("runtime", {"core", "runtime"}),
        ("recognition", {"core", "runtime", "formats", "recognition"}),
        ("training", {"core", "runtime", "formats", "recognition", "evaluation", "training"}),
    ],
)
def test_a_layer_imports_only_those_below_it(layer, allowed):
    for path in (ROOT / "fusionkit" / layer).rglob("*.py"):
        assert {module.split(".")[1] for module in own_imports(path)} <= allowed, path


def test_the_core_has_no_import_cycle():
    paths = (ROOT / "fusionkit" / "core").rglob("*.py")
    graph = {".".join(p.relative_to(ROOT).with_suffix("").parts): own_imports(p) for p in paths}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_plugins_import_only_the_public_api_and_their_helpers():
    for path in PLUGINS.rglob("*.py"):
        for module, name in imports(path):
            if module.startswith("fusionkit_plugins"):
                assert module.split(".")[1] in ("dsp", "learning", "networks"), path
            elif module.startswith("fusionkit"):
                assert module == "fusionkit" and name in fusionkit.plugin_api.__all__, path


def test_every_plugin_has_its_own_entry_point():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    modules = {
        f"fusionkit_plugins.{path.parent.name}.{path.stem}"
        for path in PLUGINS.glob("*/*.py")
        if "fusionkit_components =" in path.read_text("utf-8")
    }
    assert set(declared["fusionkit"].values()) == modules | {
        "fusionkit_plugins.presets",
        "fusionkit_plugins.models",
    }


def test_the_speed_benchmark_times_every_command(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests" / "benchmarks")
    from speed_commands import SIZELESS, WORK, name_of

    page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    assert set(map(name_of, WORK | SIZELESS)) == set(re.findall("## fusionkit (.+)", page))


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fusionkit", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.split("|")[-1].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_help_loads_no_plugin_and_no_numpy():
    found = imported_by("--help")
    assert "typer" in found
    assert not found & {"numpy", "fusionkit_plugins", "pluggy"}


def test_comparing_loads_nothing_that_only_fitting_or_reports_need(results, corpus):
    audio = corpus / "eval" / "voice30-0.wav"
    found = imported_by("compare", results / "model", audio, audio)
    assert "numpy" in found
    assert not found & {"sklearn", "matplotlib", "polars", "joblib"}
