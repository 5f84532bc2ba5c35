"""The tutorial on a forensic case, as it stands, on real speech."""

import csv
import os
import re
import subprocess
import sysconfig
from collections import defaultdict

import numpy as np
import pytest
import soundfile

from fusionkit.formats.turns.rttm import read_rttm
from support import NETWORK, ROOT, SHARED, needs_shared
from test_installed import run_blocks

pytestmark = [needs_shared, pytest.mark.slow]
RATE, POPULATION, SECONDS, TURN = 16000, 6, 3, 4


def sessions_by_speaker():
    """The files of the women in eval who have two sessions."""
    sessions = defaultdict(set)
    with (SHARED / "corpus" / "utterances.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if (row["part"], row["sex"]) == ("eval", "f"):
                sessions[row["speaker"]].add(
                    SHARED / "corpus" / "speech" / f"{row['session']}.opus"
                )
    return [sorted(own) for _, own in sorted(sessions.items()) if len(own) > 1]


def pieces(session, count, seconds):
    samples, rate = soundfile.read(session, count * seconds * RATE)
    assert rate == RATE
    return np.split(samples, count)


def save(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


def write_material(folder):
    """In the call, the known speaker has the second and the fourth turn."""
    known, other, *rest = sessions_by_speaker()
    for number, samples in enumerate(pieces(known[0], 3, SECONDS), 1):
        save(folder / "known" / f"{number}.wav", samples)
    turns = zip(pieces(other[0], 2, TURN), pieces(known[1], 2, TURN), strict=True)
    save(folder / "call.wav", np.ravel(list(turns)))
    for number, sessions in enumerate(rest[:POPULATION]):
        for kind, session in zip(("known", "questioned"), sessions, strict=False):
            for take, samples in enumerate(pieces(session, 2, SECONDS)):
                place = folder / "population" / f"speaker{number}" / kind / session.stem
                save(place / f"{take}.wav", samples)


def shell(script, folder):
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "FUSIONKIT_NETWORK": str(NETWORK)}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_tutorial_on_a_case(tmp_path):
    write_material(tmp_path)
    run_blocks((ROOT / "docs" / "tutorial-case.md").read_text("utf-8"), shell, tmp_path)
    second = [turn for turn in read_rttm(tmp_path / "turns.rttm")["call"] if turn.label == "voice2"]
    times = np.concatenate([np.arange(turn.start, turn.end, 0.01) for turn in second])
    assert np.mean(times // TURN % 2 == 1) > 0.8
    chosen, either = (
        " ".join(re.sub("<[^>]*>", " ", (tmp_path / name).read_text("utf-8")).split())
        for name in ("case.html", "either-voice.html")
    )
    for page in (chosen, either):
        assert "support for the same speaker" in page and "95% interval: " in page
        assert f"Speakers {POPULATION} " in page and f"only {POPULATION} speakers" in page
        assert "not adapted" not in page and "Decision" not in page
    assert "2027/014" in chosen and "The last interview." in chosen
    assert "found 2 voices" in either and re.search(r"Turns 2 [\d,.]+ .* 1 1/\d", either)
