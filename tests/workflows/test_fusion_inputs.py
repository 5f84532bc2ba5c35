import csv

import attrs
import numpy as np
import pytest

from fusionkit import FusionkitError, ScoreOptions, apply_fusion, evaluate, train_fusion
from support import write

MODELS, TESTS = np.indices((16, 64)).reshape(2, -1)
LABELS = MODELS == TESTS % 16


def systems(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, len(LABELS)))
    return 0.1 * (a + 4 * LABELS), 3 * (b + 3 * LABELS) - 4.5


def saved(path, values, header=""):
    return write(
        path,
        header + "".join(f"m{m} t{t} {v}\n" for m, t, v in zip(MODELS, TESTS, values, strict=True)),
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    files = [
        saved(folder / f"dev.{n}", s) for n, s in zip(("ecapa", "plda"), systems(0), strict=True)
    ]
    return train_fusion(files, saved(folder / "key", LABELS))


@pytest.fixture
def fuse(trained, tmp_path, monkeypatch):
    """Applies the fusion to files such as `a` or `ecapa=a`, given with their scores."""
    monkeypatch.chdir(tmp_path)

    def apply(files, model=trained.model, **options):
        for name, values in files.items():
            saved(tmp_path / name.rpartition("=")[2], values)
        return apply_fusion(model, list(files), **options).llr

    return apply


COSINE, PLDA = systems(1)


@pytest.mark.parametrize(
    "files",
    [
        {"plda=a": PLDA, "ecapa=b": COSINE},
        {"dev.plda=a": PLDA, "b": COSINE},
        {"eval.plda": PLDA, "eval.ecapa": COSINE},
        {"plda_2024.txt": PLDA, "ecapa_2024.txt": COSINE},
    ],
)
def test_names_settle_the_order(fuse, files):
    np.testing.assert_equal(fuse(files), fuse({"a": COSINE, "b": PLDA}))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a": PLDA, "b": COSINE}, "look swapped"),
        ({"eval.ecapa": PLDA, "eval.plda": COSINE}, "do not fit dev.ecapa"),
        ({"new_plda": PLDA, "big_ecapa": COSINE}, "names and their order disagree"),
        ({"resnet=a": COSINE, "b": PLDA}, "no one system called 'resnet'"),
        ({"a": 100 * COSINE, "b": PLDA}, "in a do not fit"),
        ({"a": (1 + COSINE) / 2, "b": PLDA}, "in a do not fit"),
        ({"a": COSINE, "b": PLDA / np.log(10)}, "in b do not fit"),
        ({"a": COSINE, "b": PLDA * np.log(10)}, "in b do not fit"),
        ({"a": COSINE, "b": np.exp(PLDA)}, "in b do not fit"),
    ],
)
def test_scores_that_do_not_fit_are_refused(fuse, files, expected):
    with pytest.raises(FusionkitError, match=expected):
        fuse(files)


def test_other_lists_of_the_same_systems_fit(fuse, tmp_path):
    files = {"a": COSINE, "b": PLDA}
    whole = fuse(files)
    for rows in (LABELS, ~LABELS, MODELS == 3, (MODELS == 3) & (TESTS == 3)):
        text = "".join(f"m{m} t{t}\n" for m, t in zip(MODELS[rows], TESTS[rows], strict=True))
        np.testing.assert_allclose(fuse(files, trials=write(tmp_path / "list", text)), whole[rows])
    assert fuse({"a": COSINE + 0.07, "b": 1.2 * PLDA - 1}).std() > 1
    assert fuse({"a": 100 * COSINE, "b": PLDA}, allow_mismatch=True).std() > 1
    log10 = ScoreOptions(scales=["b=log10"])
    np.testing.assert_allclose(fuse({"a": COSINE, "b": PLDA / np.log(10)}, options=log10), whole)


def test_scores_that_may_be_reversed_are_named(fuse, caplog):
    fuse({"ecapa=a": COSINE, "plda=b": PLDA})
    assert not caplog.text
    fuse({"ecapa=a": COSINE, "plda=b": -PLDA})
    assert "as reversed scores would" in caplog.text


def test_a_fusion_that_knows_only_its_limits_still_refuses(fuse, trained):
    inputs = {k: trained.model.score_files[k] for k in ("columns", "attributes", "failure_codes")}
    older = attrs.evolve(trained.model, score_files=inputs)
    np.testing.assert_equal(fuse({"a": COSINE, "b": PLDA}, older), fuse({"a": COSINE, "b": PLDA}))
    with pytest.raises(FusionkitError, match=r"(?s)in a do not fit.*in b do not fit"):
        fuse({"a": PLDA, "b": COSINE}, older)


def test_validation_says_what_it_counted(trained):
    assert trained.validation.tables()[0].title.startswith(
        "256 trials, 64 targets: those of the 1,024"
    )


def test_distances_stop_a_run_until_declared_and_the_fusion_remembers(tmp_path):
    key, distances = saved(tmp_path / "key", LABELS), saved(tmp_path / "d", 1 - COSINE)
    for command in (evaluate, train_fusion):
        with pytest.raises(FusionkitError, match=r"look reversed.*--scale distance"):
            command([distances], key)
    model = train_fusion([distances], key, options=ScoreOptions(scales=["distance"])).model
    llr = apply_fusion(model, [distances]).llr
    assert llr[LABELS].mean() > 2 and llr[~LABELS].mean() < -2


def test_refused_trials_stay_refused(trained, tmp_path):
    answers = ["0.000000\tunusable\tsilent", "0.000000\tatypical\tmusic", "2.5\tatypical\tnoisy"]
    rows = [*answers, *(f"{llr}\tinconclusive\tweak" for llr in PLDA[3:])]
    ours = "".join(f"m{m}\tt{t}\t{row}\n" for m, t, row in zip(MODELS, TESTS, rows, strict=True))
    files = [
        saved(tmp_path / "a", COSINE),
        write(tmp_path / "b", "model\ttest\tllr\tdecision\treason\n" + ours),
    ]
    results = apply_fusion(trained.model, files, out := tmp_path / "out.tsv")
    with out.open() as file:
        written = list(csv.DictReader(file, delimiter="\t"))
    assert [(row["decision"], row["reason"]) for row in written[:4]] == [
        ("unusable", "silent"),
        ("atypical", "music"),
        ("atypical", "noisy"),
        ("nontarget", ""),
    ]
    assert (results.llr[:4] != 0).tolist() == [False, False, True, True]
    assert list(written[0])[6:] == ["dev.ecapa", "dev.plda", "unbounded_llr"]
    unbounded = np.array([row["unbounded_llr"] for row in written], float)
    np.testing.assert_allclose(unbounded, results.unbounded, atol=1e-6)
    assert unbounded.min() < results.llr.min()
    again = evaluate(out, saved(tmp_path / "key", LABELS), replicates=0).llrs["out"]
    np.testing.assert_allclose(again, results.llr, atol=1e-6)
