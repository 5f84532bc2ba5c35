import numpy as np
import pytest
import soundfile

from fusionkit import FusionkitError, Reading, degrade, read_data
from fusionkit.core.errors import UnusableAudioError
from support import write

LISTS = {
    "wav.scp": [["007", "my calls/один.wav"], ["NA", "my calls/b.wav"], ["c", "my calls/c.wav"]],
    "utt2spk": [["007", "anna"], ["NA", "anna"], ["c", "bob"]],
    "text": [["007", "well, you know"], ["NA", "yes; no"], ["c", "so"]],
    "enroll": [["m1", "007", "NA"], ["m2", "c"]],
    "trials": [["m1", "c", "nontarget"], ["m2", "c", "target"], ["m1", "NA", "target"]],
}
HEADERS = {
    "wav.scp": ["id", "path"],
    "utt2spk": ["utt", "speaker"],
    "text": ["id", "text"],
    "enroll": ["model", "recordings"],
    "trials": ["Model", "Test", "Label"],
}


def plain(name, rows):
    return "".join(" ".join(row) + "\n" for row in rows)


def delimited(mark):
    return lambda name, rows: "".join(
        mark.join(f'"{cell}"' if mark in cell else cell for cell in row) + "\r\n" for row in rows
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my calls").mkdir()
    for number, (_, path) in enumerate(LISTS["wav.scp"]):
        soundfile.write(
            tmp_path / path, np.random.default_rng(number).normal(0, 0.1, (16000, 2)), 8000
        )
    for name, rows in LISTS.items():
        write(tmp_path / name, plain(name, rows))
    return tmp_path


def content(data):
    return (
        [(r.id, r.audio.source.path.name, r.speaker, r.words) for r in data.recordings],
        {name: [r.id for r in members] for name, members in data.models.items()},
        [(list(data.models)[m], data.tests[t].id) for m, t in data.pairs],
        data.labels.tolist(),
    )


@pytest.mark.parametrize(
    "saved",
    [
        plain,
        lambda name, rows: "\ufeff" + plain(name, rows).replace("\n", "\r\n"),
        lambda name, rows: plain(name, rows).replace("\n", "\r"),
        lambda name, rows: "\n" + plain(name, rows).replace("\n", "\n  \n").rstrip(),
        lambda name, rows: "".join("  " + "    ".join(row) + " \n" for row in rows),
        lambda name, rows: (
            "Export of all our calls so far\n\n" + plain(name, [HEADERS[name], *rows])
        ),
        lambda name, rows: plain(name, rows).replace("target", "TARGET").replace("non", "Non"),
        delimited("\t"),
        delimited(","),
        delimited(";"),
    ],
)
def test_lists_as_people_save_them(folder, saved):
    for name, rows in LISTS.items():
        write(folder / name, saved(name, rows))
    assert content(read_data(folder)) == (
        [
            ("007", "один.wav", "anna", ("well,", "you", "know")),
            ("NA", "b.wav", "anna", ("yes;", "no")),
            ("c", "c.wav", "bob", ("so",)),
        ],
        {"m1": ["007", "NA"], "m2": ["c"]},
        [("m1", "c"), ("m2", "c"), ("m1", "NA")],
        [False, True, True],
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("wav.scp", "b.wav", "gone.wav", "line 2: there is no file 'my calls/gone.wav'"),
        ("wav.scp", "c my", "NA my", "line 3: 'NA' is listed twice"),
        ("enroll", "m2 c", "m2 d", "line 2: unknown recording 'd'"),
        ("enroll", "007 NA", "007 c", "mixes anna, bob"),
        ("trials", "m2 c", "m9 c", "unknown model m9"),
        ("trials", "c nontarget", "c nontagret", "line 1: 'nontagret' is not a label"),
        ("trials", "c target", "c target extra", "line 2: 4 values"),
        ("utt2spk", "c bob", "c", "line 3: expected `recording speaker`"),
    ],
)
def test_a_fault_is_named_with_its_line(folder, name, old, new, expected):
    write(folder / name, (folder / name).read_text("utf-8").replace(old, new))
    with pytest.raises(FusionkitError, match=expected):
        read_data(folder)


def test_faulty_leading_rows_are_no_title(folder):
    faulty = "".join(f"lost{n} nowhere {n} 9\n" for n in range(3))
    first = (folder / "wav.scp").read_text("utf-8").split()[0]
    write(folder / "segments", f"{faulty}part {first} 0 1\n")
    with pytest.raises(FusionkitError, match=r"(?s)line 1: 'nowhere'.*line 3: 'nowhere'"):
        read_data(folder)


def test_other_encodings_and_endless_lines_are_refused(folder):
    write(folder / "text", "007 café".encode("latin-1"))
    with pytest.raises(FusionkitError, match="not UTF-8"):
        read_data(folder)
    write(folder / "text", "a" * (18 << 20))
    with pytest.raises(FusionkitError, match="limit of 16 MB"):
        read_data(folder)


def test_segments_sph2pipe_and_ctm(folder):
    for name in LISTS:
        (folder / name).unlink()
    write(
        folder / "wav.scp",
        "c-A my calls/c.wav channel=1\nc-B /opt/sph2pipe -f wav -p -c 2 my calls/c.wav |\n",
    )
    write(folder / "segments", "u1 c-A 0.5 -1\nu2 c-B 0,25 1,0\n")
    write(
        folder / "ctm",
        ";; words\nc A 0.1 0.2 early\nc A 1.0 0.2 mine 0.9\nc B 0.5 0.2 theirs\nc B 1.5 0.2 late\n",
    )
    first, second = read_data(folder).recordings
    samples = soundfile.read(folder / "my calls" / "c.wav", dtype="float32")[0]
    assert (first.audio.read(None)[0] == samples[4000:, 0]).all()
    assert (second.audio.read(None)[0] == samples[2000:8000, 1]).all()
    assert (first.words, second.words) == (("mine",), ("theirs",))


def test_other_pipes_run_only_on_request(folder):
    mark, path = folder / "ran", folder / "my calls" / "c.wav"
    write(
        folder / "wav.scp", plain("", LISTS["wav.scp"][:2]) + f"c touch '{mark}'; cat '{path}' |\n"
    )
    with pytest.raises(FusionkitError, match="--allow-pipes"):
        read_data(folder)
    assert not mark.exists()
    piped = read_data(folder, Reading(allow_pipes=True, channel=1)).recordings[2]
    assert len(piped.samples(8000)) == 16000


def test_voxceleb_trials_and_paths_from_the_current_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    data = folder / "data" / "deep" / "test"
    write(data / "wav.scp", "id1/b my calls/b.wav\nid2/c my calls\\c.wav\n")
    write(data / "trials", "1 id1/b.wav id1/b.wav\n0 id1/b.wav id2/c.wav\n")
    _, models, trials, labels = content(read_data(data))
    assert (models, trials[1], labels) == (
        {"id1/b.wav": ["id1/b"]},
        ("id1/b.wav", "id2/c.wav"),
        [True, False],
    )


@pytest.fixture
def call(tmp_path):
    """A folder with a two-sided call and a file of one side, and the call's samples."""
    samples = np.random.default_rng(0).integers(-9000, 9000, (16000, 2)) / 32768
    soundfile.write(tmp_path / "call.wav", samples, 8000)
    soundfile.write(tmp_path / "split.wav", samples[::-1, 1], 8000)
    return samples


def heard(recording):
    return recording.audio.read(None).samples.tolist()


def test_the_fifth_field_of_segments_is_the_channel_from_zero(tmp_path, call):
    write(tmp_path / "wav.scp", "both call.wav\nfar call.wav channel=2\n")
    write(tmp_path / "segments", "u1 both 0 1 0\nu2 both 0 1 1\nu3 far 0 1 0\n")
    write(tmp_path / "ctm", "both A 0.2 0.1 near\n")
    found = read_data(tmp_path, Reading(channel=1)).recordings
    assert [heard(r) for r in found] == [call[:8000, n].tolist() for n in (0, 1, 1)]
    assert [r.words for r in found] == [("near",), None, None]
    for line in ("u1 far 0 1 2", "u1 both 0 1 anna"):
        write(tmp_path / "segments", line)
        with pytest.raises(FusionkitError, match=r"line 1: .*channel"):
            read_data(tmp_path)


def test_reco2file_and_channel_finds_the_words(tmp_path, call):
    write(tmp_path / "wav.scp", "r1 call.wav channel=1\nr2 split.wav\n")
    write(tmp_path / "reco2file_and_channel", "r1 sw7 A\nr2 sw7 B\n")
    write(tmp_path / "ctm", "sw7 A 0.2 0.1 near\nsw7 B 0.2 0.1 far\n")
    assert [r.words for r in read_data(tmp_path).recordings] == [("near",), ("far",)]


@pytest.mark.parametrize(
    "files",
    [
        "call call.wav\nsplit split.wav\n",
        "call-A call.wav channel=1\ncall-B call.wav channel=2\nsplit_b split.wav\n",
    ],
)
@pytest.mark.parametrize("header", ["modelid\tsegmentid\tside\n", ""])
def test_nist_tables_pick_their_side(tmp_path, call, files, header):
    write(tmp_path / "wav.scp", files)
    write(tmp_path / "enroll", header + "m1\tcall\tb\nm1\tsplit.sph\tb\nm2\tcall\ta\n")
    trials = (
        "modelid\tsegmentid\tside\ttargettype\nm1\tcall\ta\tnontarget\nm2\tcall\tb\tnontarget\n"
    )
    write(tmp_path / "trials", trials)
    data = read_data(tmp_path)
    assert [heard(r) for r in data.models["m1"]] == [call[:, 1].tolist(), call[::-1, 1].tolist()]
    assert {r.id: heard(r) for r in data.tests} == {
        "call:a": call[:, 0].tolist(),
        "call:b": call[:, 1].tolist(),
    }


def test_a_side_that_the_lists_contradict_is_refused(tmp_path, call):
    write(tmp_path / "wav.scp", "call call.wav channel=1\nsplit split.wav\n")
    write(tmp_path / "trials", "modelid\tsegmentid\tside\nsplit\tcall\tb\n")
    with pytest.raises(FusionkitError, match=r"side b of 'call'.*picks channel 1"):
        read_data(tmp_path)


def test_a_listed_file_of_two_people_is_unusable_and_no_error(tmp_path, call):
    write(tmp_path / "wav.scp", "call call.wav\n")
    with pytest.raises(UnusableAudioError, match="2 different channels"):
        read_data(tmp_path).recordings[0].waveform()


def test_degrading_a_list_goes_on_past_such_a_file(tmp_path, call, serial, caplog):
    write(tmp_path / "wav.scp", "call call.wav\npart call.wav channel=2 spans=0-1\n")
    assert degrade(tmp_path, tmp_path / "out", ["white-noise snr=10"], workspace=serial) == 1
    assert "call (it has 2 different channels" in caplog.text
    empty, part = read_data(tmp_path / "out").recordings
    assert len(heard(part)) == 8000 and empty.audio.size == 0


def test_sph2pipe_really_runs_where_only_it_can_decode(tmp_path, call):
    write(tmp_path / "a b.sph", b"NIST_1A\n 1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\n")
    script = f'#!/bin/sh\n[ "$5" = 2 ] && [ -f "$6" ] && cat {tmp_path}/split.wav\n'
    write(tmp_path / "sph2pipe", script).chmod(0o755)
    write(tmp_path / "wav.scp", f"r {tmp_path}/sph2pipe -f wav -p -c 2 a b.sph |\n")
    assert heard(*read_data(tmp_path, Reading(allow_pipes=True)).recordings) == [*call[::-1, 1]]
    with pytest.raises(UnusableAudioError, match="--allow-pipes"):
        read_data(tmp_path).recordings[0].waveform()


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("segments", "u1 cal 0 1"),
        ("segments", "u1 cal 0.5"),
        ("segments", "u1 cal O l"),
        ("enroll", "m1 u9"),
    ],
)
def test_a_faulty_first_row_is_no_title(tmp_path, call, name, first):
    lists = {"wav.scp": "call split.wav", "segments": "u2 call 0 1", "enroll": "m1 u2"}
    for own, line in (lists | {"trials": "m1 u2 target"}).items():
        write(tmp_path / own, f"{first}\n{line}\n" if own == name else line)
    with pytest.raises(FusionkitError, match=f"{name}, line 1"):
        read_data(tmp_path)
