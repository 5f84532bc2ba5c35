import numpy as np
import pytest

from fusionkit import FusionkitError
from fusionkit.formats.scores.joining import read_scores
from fusionkit.formats.scores.side_tables import read_conditions, with_quality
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
