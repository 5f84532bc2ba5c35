import contextlib
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusionkit import FusionkitError, ScoreOptions, read_data
from fusionkit.formats.kaldi.vectors import read_vectors
from fusionkit.formats.scores.joining import read_scores
from fusionkit.formats.text import below_title, read_rows
from support import write

TRIALS = [
    ("007", "NA", 1.5, True),
    ("007", "u2", -0.25, False),
    ("bö", "NA", -2.0, False),
    ("bö", "u2", 3.125, True),
]
EXPECTED = {(model, test): (score, label) for model, test, score, label in TRIALS}


def lines(pattern):
    return "".join(
        pattern.format(
            m=m,
            t=t,
            s=s,
            c=str(s).replace(".", ","),
            n=int(y),
            w="target" if y else "nontarget",
            T=str(y).upper(),
            real=m if y else "zed",
        )
        + "\n"
        for m, t, s, y in TRIALS
    )


def content(found):
    trials = found.trials
    ids = zip(*(side.ids[side.index] for side in (trials.models, trials.tests)), strict=True)
    return dict(zip(ids, zip(trials.scores[:, 0], trials.labels, strict=True), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        lines("{m} {t} {s} {w}"),
        lines("{m} {t} {n} {s}"),
        lines("{m} {t} {s} {w}").encode("utf-16"),
        lines("{m} {t} bonafide {w} {s}"),
        lines("{m} {m} {real} {t} {s}"),
        "probe_subject_id,probe_template_id,bio_ref_subject_id,bio_ref_template_id,score\n"
        + lines("{real},{t},{m},{m}_1,{s}"),
        'model,test,score,label,"free\nnotes"\n'
        + lines('{m},{t},{s},{w},"said ""hi"",\r\n\nleft"'),
        lines("{m} {t} {w} {s}"),
        lines("{m} {t} {s} {w} 0.1 0.2 0.3 0.4"),
        lines("{m} {real} {t} {s}"),
        "bio_ref_subject_id,probe_subject_id,probe_key,score\n" + lines("{m},{real},{t},{s}"),
        '"model"\t"test"\t"score"\t"target"\n' + lines('"{m}"\t"{t}"\t{s}\t{T}'),
        "\ufeffResults 2024;;;\r\n;;;\r\nModel;Test;Score;Label\r\n"
        + lines("{m};{t};{c};{w}\r\n;;;\r"),
        "My best run yet\nenrol test llr label\n" + lines("{m} {t} {c} {w}"),
        "Results of run 2024\nenrol test label score\n" + lines("{m} {t} {w} {s}"),
        "a,b,c,d\n" + lines('{m}, {t}, "{c}", {w}'),
        lines("  {m}\t {t}   {s}  {w} ") + "\n\n",
        lines("{m},{t},{s:e},{w},,"),
        "# made by hand\n" + lines("{m} {t} {s:+} {w}").replace("-", "−"),
    ],
)
def test_labelled_layouts(tmp_path, text):
    assert content(read_scores([write(tmp_path / "s.txt", text)])) == EXPECTED


@pytest.mark.parametrize(
    "scores",
    [
        lines("{m} {t} {s}"),
        lines("{s} {m} {t}"),
        lines("{c} {m}.wav {t}.wav"),
        ",NA,u2\n007,1.5,-0.25\nbö,-2,3.125\n",
    ],
)
@pytest.mark.parametrize(
    "key",
    [
        lines("{m} {t} {w}"),
        lines("{n} {m} {t}"),
        "modelid\tsegmentid\ttargettype\n" + lines("{m}\t{t}\t{w}"),
    ],
)
def test_scores_join_their_key_by_id(tmp_path, scores, key):
    header, *rows = key.splitlines(True)
    key_file = write(tmp_path / "key.gz", gzip.compress("".join([header, *rows[::-1]]).encode()))
    assert content(read_scores([write(tmp_path / "s", scores)], key_file)) == EXPECTED


def test_a_side_is_part_of_a_trial_and_ids_are_never_glued(tmp_path):
    key = "modelid\tsegmentid\tside\ttargettype\n"
    key += "ab\tc\ta\ttarget\nab\tc\tb\tnontarget\na\tbc\ta\tnontarget\n"
    scores = "modelid\tsegmentid\tside\tLLR\na\tbc\ta\t3.5\nab\tc\tb\t2.5\nab\tc\ta\t1.5\n"
    found = read_scores([write(tmp_path / "s", scores)], write(tmp_path / "k", key))
    assert found.trials.scores[:, 0].tolist() == [1.5, 2.5, 3.5]


def test_missing_duplicate_unmatched_and_failed_trials_are_counted(tmp_path):
    scores = write(tmp_path / "s", "007 NA 1.5\n007 NA 1.5\n007 u2 nan\nbö NA -1\nx y 0.5\n")
    found = read_scores(
        [scores], write(tmp_path / "k", lines("{m} {t} {w}")), ScoreOptions(failure_codes=[-1])
    )
    np.testing.assert_equal(found.trials.scores[:, 0], [1.5, np.nan, np.nan, np.nan])
    duplicate, unmatched, missing = found.notes
    assert "1 of 5 trials (such as 007 NA) are duplicates" in duplicate
    assert "1 of 4 trials (such as x y) are not in k" in unmatched
    assert "3 of 4 trials (such as 007 u2, bö NA, bö u2) have no score" in missing


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (lines("{m} {t} {n}"), "all 0 or 1"),
        ("10 20 30\n11 21 31\n", "ambiguous.*--columns model,test,score"),
        (lines("{m} {t} {s} {w}") + "007 NA 9.5 target\n", "duplicates with other values"),
        (lines("{m} {t} {s} {w}") + "x y 0.5x target\n", "line 5: '0.5x' is not a number"),
        (lines("{m};{t};{s};{w}") + "x;y;1,234;target\n", "line 5.*one decimal mark"),
        (lines("{m} {t} {s} {w}") + "x y 0.5\n", "line 5: 3 values"),
        ("model,test,ecapa,resnet\na,b,0.1,0.2\n", "score=NAME"),
        ("\n\n", "is empty"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "is an HDF5 file"),
        (b"\x01\x02" + bytes(99), "is not a text file"),
        ("a,b,flag\n0.9,3.1,1.0\n0.2,0.6,0.0\n", "score=NAME\\+NAME,label=NAME"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, text, expected):
    with pytest.raises(FusionkitError, match=expected):
        read_scores([write(tmp_path / "s", text)])


def test_columns_settle_it(tmp_path):
    path = write(tmp_path / "s", "who,what,ecapa,resnet\na,b,0.1,0.2\n")
    found = read_scores(
        [path], options=ScoreOptions(columns=["model=who,test=what,score=ecapa+resnet"])
    )
    assert (found.trials.columns, found.trials.scores.tolist()) == (
        ("s.ecapa", "s.resnet"),
        [[0.1, 0.2]],
    )


names = st.text("abcxyzé_/.-07", min_size=1, max_size=6).map(lambda text: "u" + text)


@given(
    trials=st.dictionaries(
        st.tuples(names, names),
        st.floats(-1e6, 1e6).filter(lambda x: x % 1),
        min_size=2,
        max_size=12,
    ),
    separator=st.sampled_from([" ", "\t", ",", ";", "   "]),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_scores_come_back(trials, separator, end, tmp_path_factory):
    rows = [separator.join([*ids, repr(score), "target"]) + end for ids, score in trials.items()]
    found = read_scores([write(tmp_path_factory.getbasetemp() / "any", "".join(rows))])
    assert content(found) == {ids: (score, True) for ids, score in trials.items()}


pieces = st.sampled_from(
    [
        b" ",
        b"\n",
        b"\t",
        b",",
        b";",
        b'"',
        b"a",
        b"b",
        b"1",
        b"0.5",
        b"target",
        b"model",
        b"score",
        b"\0B",
        b"FV \4",
        b"\1\0\0\0",
        b"[",
        b"]",
        b"\xff",
        b"|",
        b":",
    ]
)


@given(junk=st.lists(pieces, max_size=30).map(b"".join))
def test_junk_gets_a_message_and_never_a_crash(junk, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "junk"
    readers = {
        "s": lambda path: read_scores([path]),
        "x.ark": read_vectors,
        "wav.scp": lambda path: read_data(folder),
    }
    for name, read in readers.items():
        with contextlib.suppress(FusionkitError):
            assert read(write(folder / name, junk))


@pytest.mark.parametrize("ids", [3, 40], ids=["dense", "sparse"])
def test_joining_equals_a_lookup_by_id(tmp_path, ids):
    rng = np.random.default_rng(0)
    pairs = list(dict.fromkeys((f"m{m}", f"t{t}") for m, t in rng.integers(ids, size=(60, 2))))
    scores = {pair: number + 0.5 for number, pair in enumerate(pairs[2:])}
    key = "".join(f"{m} {t} target\n" for m, t in pairs[-2::-1])
    text = "".join(f"{m} {t} {score}\n" for (m, t), score in [*scores.items()] * 2)
    found = read_scores([write(tmp_path / "s", text)], write(tmp_path / "k", key))
    np.testing.assert_equal(
        found.trials.scores[:, 0], [scores.get(pair, np.nan) for pair in pairs[-2::-1]]
    )


def test_a_matrix_whose_ids_are_numbers(tmp_path):
    path = write(tmp_path / "m.csv", "id,101,102,103\n101,2.5,-1.0,0.3\n102,-0.7,1.9,-2.2\n")
    with pytest.raises(FusionkitError, match="--columns matrix"):
        read_scores([path])
    found = content(read_scores([path], options=ScoreOptions(columns=["matrix"])))
    assert len(found) == 6
    assert (found["101", "101"], found["102", "103"]) == ((2.5, True), (-2.2, False))
    with pytest.raises(FusionkitError, match="ids in its first row"):
        headless = write(path, path.read_text().partition("\n")[2])
        read_scores([headless], options=ScoreOptions(columns=["matrix"]))


@pytest.mark.parametrize(
    ("header", "scale", "written"),
    [
        ("log10_LR", None, lambda llr: llr / np.log(10)),
        ("Log2(LR)", None, lambda llr: llr / np.log(2)),
        ("Likelihood ratio", None, np.exp),
        ("distance", None, np.negative),
        ("score", "lr", np.exp),
        ("llr", "s=log10", lambda llr: llr / np.log(10)),
    ],
)
def test_the_scale_comes_from_the_header_or_an_option(tmp_path, header, scale, written):
    rows = "".join(f"{m},{t},{written(s)}\n" for m, t, s, _ in TRIALS) + "a,b,-999\n"
    options = ScoreOptions(scales=[scale] if scale else [], failure_codes=[-999])
    found = read_scores([write(tmp_path / "s", f"model,test,{header}\n{rows}")], None, options)
    np.testing.assert_allclose(found.trials.scores[:, 0], [s for *_, s, _ in TRIALS] + [np.nan])


def test_a_doubtful_scale_or_header_is_named(tmp_path, caplog):
    with pytest.raises(FusionkitError, match="-2 is not a likelihood ratio"):
        assert read_scores([write(tmp_path / "s", "LR label\n" + lines("{s} {w}"))]).trials
    read_scores([write(tmp_path / "s", "logLR label\n" + lines("{s} {w}"))])
    assert "'logLR' names no base" in caplog.text
    read_scores([write(tmp_path / "s", "x y 0.5z\n" + lines("{m} {t} {s}"))])
    assert "taken as a header: x y 0.5z" in caplog.text


def test_endings_may_differ_only_where_that_leaves_no_choice(tmp_path):
    key = write(tmp_path / "k", "m a.wav 1\nm b.wav 0\nm c.wav 0\nm c.mp3 0\nm d.1 0\n")
    scores = write(tmp_path / "s", "m a.flac 0.5\nm b.FLAC 1.5\nm c.flac 2.5\nm d.2 3.5\n")
    np.testing.assert_equal(
        read_scores([scores], key).trials.scores[:, 0], [0.5, 1.5, *[np.nan] * 3]
    )
    with pytest.raises(FusionkitError, match="in two ways"):
        read_scores([write(scores, "m a.wav 0.5\nm a.mp3 1.5\n")], write(key, "m a target\n"))


def test_bare_scores_follow_their_key_in_order_if_the_counts_agree(tmp_path):
    key = write(tmp_path / "k", lines("{n} {m} {t}"))
    for text in (lines("{s}"), "model,test,llr\n" + lines(",,{s}"), "score\n" + lines("{s}")):
        found = read_scores([bare := write(tmp_path / "s", text)], key)
        assert content(found) == EXPECTED and "paired in order" in found.notes[0]
    commas = write(tmp_path / "commas", lines("{c}"))
    assert content(read_scores([commas], key, ScoreOptions(columns=["score"]))) == EXPECTED
    with pytest.raises(FusionkitError, match="--columns score"):
        read_scores([bare], write(tmp_path / "unlabelled", lines("{m} {t}")))
    with pytest.raises(FusionkitError, match=r"has 5 and .* has 4"):
        read_scores([write(bare, lines("{s}") + "0.5\n")], key)


def test_bob_with_numbers_for_speakers_and_several_templates(tmp_path):
    pairs = [(m, t) for m in ("11", "12", "13") for t in ("11", "12", "13", "14", "other")]
    four = "".join(f"{m} {t} take_{t} 0.{m}\n" for m, t in pairs)
    assert read_scores([write(tmp_path / "s", four)]).trials.labels.tolist() == [
        m == t for m, t in pairs
    ]
    header = "bio_ref_subject_id,bio_ref_template_id,probe_subject_id,probe_template_id,score\n"
    rows = "".join(f"{m},{m}{n},{t},p{t},{n}.5\n" for n in (1, 2) for m, t in pairs)
    found = read_scores([write(tmp_path / "s", header + rows)]).trials
    assert found.labels.tolist() == [m == t for m, t in pairs] * 2 and len(found.models.ids) == 6


def test_several_files_without_a_key_give_all_their_trials(tmp_path):
    first, second = (
        write(tmp_path / "a", "m x 0.5\nm y 1.5\n"),
        write(tmp_path / "b", "n z 3.5\nm y 2.5\n"),
    )
    found = read_scores({"one": first, "two": second})
    assert found.listed.named(np.arange(3)) == ["m x", "m y", "n z"]
    assert found.trials.columns == ("one", "two")
    np.testing.assert_equal(found.trials.scores, [[0.5, np.nan], [1.5, 2.5], [np.nan, 3.5]])


@pytest.mark.parametrize(
    ("top", "kept", "titles"),
    [
        ("Segments of May\nsegment file start end\n", 0, 2),
        ("x gone 0 1.5\ny gone 2 3\nz gone 4 5\n", 3, 0),
        ("Made by hand\nu9 gone zero\n", 1, 1),
    ],
)
def test_a_row_that_looks_like_data_is_no_title(tmp_path, caplog, top, kept, titles):
    rows = list(read_rows(write(tmp_path / "segments", top + "u1 f 0 1\nu2 f 1 2.5\n")))
    assert below_title(rows, lambda row: row.cells[0] == "f") == rows[-2 - kept :]
    assert caplog.text.count("taken as a title") == titles
