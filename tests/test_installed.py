"""The built wheel, outside the checkout: the demo, and the tutorials' commands as they stand."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv

import pytest
import soundfile

import fusionkit
import strangers
from fusionkit.synthetic import synthesise
from support import RELEASED, ROOT, SHARED, needs_shared

pytestmark = pytest.mark.slow
BLOCK = re.compile(
    r"(?:Save this as `(?P<file>[^`]+)`[^\n]*\n\n)?```(?P<kind>\w+)\n(?P<body>.*?)```", re.S
)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a script in an environment with the wheel, and with this one's dependencies."""
    home = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home],
        cwd=ROOT,
        check=True,
    )
    venv.create(home / "env", symlinks=True)
    packages = next((home / "env").glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    environment = os.environ | {
        "PATH": f"{home / 'env' / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this the other way round.
        "PIP_NO_INDEX": "1",
        "PYTHONPATH": "",
    }

    def run(script, folder):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("python -m pip install --no-deps --ignore-installed *.whl", home)
    assert str(packages) in run(
        "python -c 'import fusionkit_plugins as p; print(p.__file__)'", home
    )
    return run


@pytest.fixture(scope="module")
def folder(shell, tmp_path_factory):
    shell("fusionkit demo", folder := tmp_path_factory.mktemp("empty"))
    return folder


def follow(tutorial, shell, folder):
    """Today's tutorial, and then the released one, where its commands differ."""
    today = (ROOT / "docs" / tutorial).read_text("utf-8")
    run_blocks(today, shell, folder)
    show = ["git", "show", f"{RELEASED}:docs/{tutorial}"]
    released = subprocess.run(show, cwd=ROOT, capture_output=True, encoding="utf-8").stdout
    if not set(BLOCK.findall(released)) <= set(BLOCK.findall(today)):
        (fresh := folder / f"released-{tutorial}").mkdir()
        for name in ("fusionkit-demo", "recordings", "known.wav", "questioned.wav"):
            (fresh / name).symlink_to(folder / name)
        run_blocks(released, shell, fresh)


def run_blocks(page, shell, folder):
    for block in BLOCK.finditer(page):
        if block["file"]:
            (folder / block["file"]).write_text(block["body"], "utf-8")
        elif block["kind"] == "python":
            shell(f"python - <<'END'\n{block['body']}END", folder)
        elif block["kind"] == "sh":
            shell(block["body"], folder)


def test_the_demo_shows_fusion_beating_each_level(folder):
    fused, *levels = json.loads((folder / "fusionkit-demo" / "metrics.json").read_text()).values()
    assert len(levels) == 4
    assert all(
        fused["eer"] < 0.75 * level["eer"] and fused["cllr"] < level["cllr"] for level in levels
    )


@needs_shared
def test_the_demos_model_gives_real_voices_no_llr(folder, serial):
    for domain in ("accented", "emotion"):
        voices = strangers.sample(fusionkit.read_data(SHARED / "domains" / domain / "adapt"), 1, 10)
        results = fusionkit.score(folder / "fusionkit-demo" / "model", voices, workspace=serial)
        assert not results.llr.any() and all("`general`" in why for why in results.reasons)


def test_the_wheel_holds_the_ready_model(shell, folder):
    listed = json.loads(shell("fusionkit plugins --json", folder))
    assert ("model", "general") in [(row["kind"], row["name"]) for row in listed]
    files = shell("python -m pip show -f fusionkit-speaker", folder)
    arrays = list((ROOT / "plugins" / "fusionkit_plugins" / "models" / "general").iterdir())
    assert all(path.name in files for path in arrays)
    assert sum(path.stat().st_size for path in arrays) < 5e6


def test_the_tutorial_on_recordings(shell, folder):
    for speaker in range(20):
        for take in range(4):
            (session := folder / "recordings" / f"speaker{speaker}" / f"day{take // 2}").mkdir(
                parents=True, exist_ok=True
            )
            soundfile.write(session / f"{take}.wav", synthesise(speaker, take, 6)[0], 8000)
    for name, take in (("known.wav", 0), ("questioned.wav", 3)):
        soundfile.write(folder / name, synthesise(99, take)[0], 8000)
    follow("tutorial-recordings.md", shell, folder)
    assert "Tippett" in (folder / "case.html").read_text("utf-8")


def test_the_tutorial_on_system_files(shell, folder):
    follow("tutorial-systems.md", shell, folder)
    assert (folder / "best.toml").exists()


def test_the_tutorial_on_plugins(shell, folder):
    follow("tutorial-plugins.md", shell, folder)
    metrics = json.loads((folder / "wrapped" / "metrics.json").read_text())
    assert list(metrics) == ["fused", "acoustic", "sizes", "streams"]
    assert all(level["eer"] < 0.45 for level in metrics.values())
    assert (folder / "again.tsv").read_bytes() == (folder / "wrapped" / "scores.tsv").read_bytes()
