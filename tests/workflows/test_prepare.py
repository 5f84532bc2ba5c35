import numpy as np
import pytest
import soundfile

import fusionkit
from fusionkit.formats.audio.folders import find_audio
from support import write


def tree(root, pattern, speakers=8, places=("phone", "studio")):
    rng = np.random.default_rng(0)
    for speaker in range(speakers):
        for place in places:
            path = root / pattern.format(speaker=f"p{speaker}", place=place)
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, rng.normal(0, 0.1, 400), 8000, format="AU")
    return root


def test_whatever_decodes_is_taken_and_the_rest_is_named(tmp_path, caplog):
    root = tree(tmp_path / "audio", "{speaker}/{place}/take.dat")
    (root / "p7").rename(tmp_path / "elsewhere")
    (root / "p7").symlink_to(tmp_path / "elsewhere")
    for link, target in [("p0/up", tmp_path), ("alias", root / "p1"), ("p2/gone.wav", "nowhere")]:
        (root / link).symlink_to(target)
    write(root / "p8" / "phone" / "locked.wav", "not audio")
    made = fusionkit.prepare(root, tmp_path / "corpus")
    assert np.sum([row[1:3] for row in made.table.rows], axis=0).tolist() == [8, 16]
    assert len(find_audio(root)) == 16
    listed = (tmp_path / "corpus" / "left-out.tsv").read_text()
    for said in (" ".join(made.warnings), caplog.text, listed):
        assert all(name in said for name in ("p0/up", "alias", "p2/gone.wav", "locked.wav"))
    assert "Nothing was taken from these folders: p8." in made.warnings


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        ("{speaker}/{place}/a.au", ("phone", "studio")),
        ("{speaker}/{place}.au", ("phone", "studio")),
        ("{speaker}/{place}/a.au", ("known", "questioned")),
        ("{place}/{speaker}/a.au", ("known", "questioned")),
    ],
)
def test_the_channel_says_nothing_of_the_label(tmp_path, pattern, places):
    fusionkit.prepare(tree(tmp_path / "audio", pattern, 12, places), tmp_path / "corpus")
    dev = fusionkit.read_data(tmp_path / "corpus" / "dev")
    enrolled = np.array([places[0] in own[0].id for own in dev.models.values()])[dev.pairs[:, 0]]
    tested = np.array([places[0] in test.id for test in dev.tests])[dev.pairs[:, 1]]
    assert (enrolled != tested).all() and dev.labels.mean() == 1 / 4
    assert enrolled.all() or "known" not in places


def test_a_small_dev_is_explained_and_can_be_doubled(tmp_path):
    root = tree(tmp_path / "audio", "{speaker}/{place}/a.au", 30)
    said = " ".join(fusionkit.prepare(root, tmp_path / "three").warnings)
    assert "Only 9 of the 30 speakers" in said and "fusionkit adapt" in said
    made = fusionkit.prepare(root, tmp_path / "two", with_eval=False)
    assert [row[:2] for row in made.table.rows] == [["background", 12], ["dev", 18]]
