import numpy as np
import pytest

from fusionkit import FusionkitError
from fusionkit.formats.scores.joining import read_scores
from fusionkit.formats.scores.side_tables import read_conditions, with_quality, with_trained_quality
from support import write

TABLE = "recording,snr,place\nzoë,1.5,car\nb,2,desk\nc,3,desk\nd,4,car\n"


@pytest.fixture
def found(tmp_path):
    return read_scores([write(tmp_path / "s", "m zoë 0.5\nm b 1.5\nm c 2.5\nm d 3.5\n")])


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (TABLE, 1.5),
        (TABLE.replace("ë", "e\u0308"), 1.5),
        (TABLE.replace("3,desk", "3, DESK "), 1.5),
        ("Our lab, in May, by meter\n" + TABLE, 1.5),
        (TABLE.replace("1.5", "n/a"), np.nan),
        (TABLE.replace("1.5", ""), np.nan),
    ],
)
def test_a_quality_table_as_people_save_it(found, tmp_path, text, first):
    trials = with_quality(found.trials, found.listed, path := write(tmp_path / "q.csv", text))
    np.testing.assert_equal(
        trials.quality(["snr", "place=desk"]).T, [[first, 2, 3, 4], [0, 1, 1, 0]]
    )
    names, places = read_conditions(path, found.listed, "Place")
    assert [names[place] for place in places] == ["car", "desk", "desk", "car"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TABLE.replace("1.5", "#DIV/0!"), "line 2: '#DIV/0!' is not a number"),
        (TABLE + "b,9,desk\n", "'b' is listed twice"),
        ("model,test,snr\nm,b,1\nm,c,2\nm,b,3\n", "duplicates with other values"),
        (TABLE.partition("\n")[2], "needs a header"),
    ],
)
def test_a_fault_is_named(found, tmp_path, text, expected):
    with pytest.raises(FusionkitError, match=expected):
        with_quality(found.trials, found.listed, write(tmp_path / "q.csv", text))


def column(tmp_path, cells, separator=","):
    rows = (f'{id}{separator}"{cell}"\n' for id, cell in zip(["zoë", *"bcd"], cells, strict=True))
    return write(tmp_path / "q.csv", f"recording{separator}length\n" + "".join(rows))


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,234,567", "12,345", "987", "5"], ",", [1234567, 12345, 987, 5]),
        (["12,345.5", "1,000", "9.25", "5"], ",", [12345.5, 1000, 9.25, 5]),
        (["12.345,5", "1.000", "9,25", "5"], ";", [12345.5, 1000, 9.25, 5]),
        (["12\u202f345", "1'000", "9", "5"], ",", [12345, 1000, 9, 5]),
        (["12,345", "1,125", "9", "5"], ";", [12.345, 1.125, 9, 5]),
        (["12,345", "0,125", "9", "5"], ",", [12.345, 0.125, 9, 5]),
        (["12.345", "1.125", "9", "5"], ",", [12.345, 1.125, 9, 5]),
        (["1234 ms", "-2.5ms", "1 000 ms", "n/a"], ",", [1234, -2.5, 1000, np.nan]),
        (["unknown", "Unknown", "?", "5"], ",", [np.nan, np.nan, np.nan, 5]),
    ],
)
def test_numbers_as_people_write_them(found, tmp_path, cells, separator, expected):
    trials = with_quality(found.trials, found.listed, column(tmp_path, cells, separator))
    np.testing.assert_equal(trials.quality(["length"])[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["987", "12,345", "1,000", "5"], ",", "line 3: '12,345' could be a decimal or thousands"),
        (["987", "12,345", "1,000", "5"], "\t", "line 3: '12,345' could be"),
        (["987", "12.345", "1.000", "5"], ";", "line 3: '12.345' could be"),
        (["900 ms", "800 ms", "1.2 s", "5 s"], ",", "line 4: '1.2 s' has another unit"),
        (["1", "2", "3", "failed"], ",", "line 5: 'failed' is not a number"),
    ],
)
def test_a_doubtful_number_is_named(found, tmp_path, cells, separator, expected):
    with pytest.raises(FusionkitError, match=expected):
        with_quality(found.trials, found.listed, column(tmp_path, cells, separator))


def test_a_column_is_read_as_it_was_in_training(found, tmp_path, caplog):
    def read(cells, trained, **units):
        path = column(tmp_path, cells)
        trials = with_trained_quality(found.trials, found.listed, path, trained, units)
        return trials.quality(trained).T.tolist()

    assert read(["1", "2", "2", "3"], ["length=2", "length=x"]) == [[0, 1, 1, 0], [0] * 4]
    assert "never saw length=1, length=3" in caplog.text
    with pytest.raises(FusionkitError, match="'long' is not a number"):
        read(["long"] * 4, ["length"])
    with pytest.raises(FusionkitError, match="has 's', and in training it had 'ms'"):
        read(["1 s"] * 4, ["length"], length="ms")
