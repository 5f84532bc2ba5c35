import csv
import gzip
import os

import numpy as np
import pytest

from support import SHARED, needs_shared, write

OUTSIDE = SHARED / "outside"
BSSR = [
    OUTSIDE / "bssr1" / f"{name}.csv.gz"
    for name in ("face-C", "face-G", "finger-left", "finger-right")
]


@needs_shared
def test_voxceleb(cli):
    folder = OUTSIDE / "voxceleb1-o"
    found = cli(
        "evaluate", folder / "scores.txt.gz", "--key", folder / "veri_test.txt.gz", "--json"
    ).json
    assert (found["trials"], found["targets"]) == (37720, 18860)
    assert [found["eer"], found["eer_interpolated"]] == pytest.approx(
        [0.015476, 0.015642], abs=1e-6
    )
    assert [found["min_dcf"]["0.05"], found["cllr"], found["min_cllr"]] == pytest.approx(
        [0.1043, 0.8376, 0.0613], abs=5e-5
    )


@needs_shared
def test_evalita(cli):
    table = OUTSIDE / "evalita2009" / "ru.2009.table.gz"
    found = cli(
        "evaluate", table, "--prior", 0.01, "--cost-miss", 10, "--by", "gender", "--json"
    ).json
    assert found["trials"] == 24852 == sum(part["trials"] for part in found["conditions"].values())
    assert [found["eer"], found["cllr"], found["min_cllr"]] == pytest.approx(
        [0.077385, 0.2899, 0.2713], abs=5e-5
    )
    assert [found[name]["0.01"] / 10 for name in ("act_dcf", "min_dcf")] == pytest.approx(
        [0.0358779, 0.0345931], abs=1e-7
    )


@needs_shared
def test_bssr1_matrices_and_their_fusion_with_a_failure_code(cli, tmp_path):
    found = cli("evaluate", *BSSR, "--bootstrap", 0, "--json").json
    assert [system["eer"] for system in found.values()] == pytest.approx(
        [0.0432, 0.0565, 0.0835, 0.0477], abs=5e-5
    )
    with gzip.open(BSSR[0], "rt") as file:
        subjects = file.readline().strip().split(",")[1:]
    first, rest = (
        write(
            tmp_path / name,
            "".join(f"{a} {b} {'non' * (a != b)}target\n" for a in ids for b in ids),
        )
        for name, ids in (("first", subjects[:258]), ("rest", subjects[258:]))
    )
    cli(
        "fuse",
        "train",
        *BSSR,
        "--key",
        first,
        "--failure-code",
        "face-C=-1",
        "--out",
        tmp_path / "f",
    )
    cli("fuse", "apply", tmp_path / "f", *BSSR, "--trials", rest, "--out", tmp_path / "fused.tsv")
    found = cli("evaluate", tmp_path / "fused.tsv", "--key", rest, "--json").json
    assert found["trials"] == 259**2 and found["cllr"] <= 0.10


def write_set(folder, seed, speakers=30, order=None):
    """Two systems. The first is good in quiet and the second in noise."""
    rng = np.random.default_rng(seed)
    models, tests = np.indices((speakers, 8 * speakers)).reshape(2, -1)
    labels, noisy = models == tests % speakers, tests // speakers % 2 == 1
    rows = (
        np.arange(len(labels))
        if order is None
        else np.random.default_rng(order).permutation(len(labels))
    )
    for name, good in (("quiet", ~noisy), ("noisy", noisy)):
        scores = np.round(rng.normal(3.5 * labels * good, 1), 1)
        write(
            folder / f"{folder.name}.{name}.txt",
            "".join(f"m{models[r]} t{tests[r]} {scores[r]}\n" for r in rows),
        )
    write(
        folder / "key",
        "".join(f"m{models[r]} t{tests[r]} {'non' * int(not labels[r])}target\n" for r in rows),
    )
    table = "".join(
        f"t{t};{'5,5' if t // speakers % 2 else '25,0'};{'car' if t // speakers % 2 else 'desk'}\n"
        for t in range(8 * speakers)
    )
    write(folder / "quality.csv", "Measured in the lab;;\nrecording;snr;place\n" + table)
    return [folder / f"{folder.name}.{name}.txt" for name in ("quiet", "noisy")]


def test_quality_aware_fusion_of_score_files(cli, tmp_path):
    dev, test, fusion = tmp_path / "dev", tmp_path / "eval", tmp_path / "fusion"
    trained = cli(
        "fuse",
        "train",
        *write_set(dev, 0),
        "--key",
        dev / "key",
        "--quality",
        dev / "quality.csv",
        "--out",
        fusion,
        "--json",
    ).json
    aware, linear, single = (figures["cllr"] for figures in trained["validation"].values())
    assert aware < linear < single and "Speakers are not known" in trained["folds"]
    files = write_set(test, 1)
    assert (
        "--quality" in cli("fuse", "apply", fusion, *files, "--out", test / "f.tsv", fails=True).err
    )
    for form, given in (("tsv", files), ("kaldi", files[::-1]), ("nist", files)):
        cli(
            "fuse",
            "apply",
            fusion,
            *given,
            "--quality",
            test / "quality.csv",
            "--format",
            form,
            "--out",
            test / form,
        )
    found = cli(
        "evaluate",
        test / "tsv",
        test / "kaldi",
        test / "nist",
        "--key",
        test / "key",
        "--conditions",
        test / "quality.csv",
        "--by",
        "place",
        "--json",
    ).json
    assert found["tsv"]["cllr"] == found["kaldi"]["cllr"] == found["nist"]["cllr"] < linear - 0.1
    assert list(found["tsv"]["conditions"]) == ["car", "desk"] and found["tsv"]["coverage"] == 1


def test_a_router_and_rejector_from_a_system_file_and_per_trial_quality(cli, tmp_path):
    files = write_set(tmp_path, 0)
    trials = [line.split()[:2] for line in (tmp_path / "key").read_text().splitlines()]
    table = write(
        tmp_path / "q.tsv",
        "model\ttest\tsnr\n" + "".join(f"{m}\t{t}\t{int(t[1:]) // 30 % 2}\n" for m, t in trials),
    )
    system = write(
        tmp_path / "s.toml",
        '[router]\nuse = "kmeans"\nattributes = ["snr"]\n[rejectors.weak]\nuse = "inconclusive"',
    )
    speakers = write(tmp_path / "utt2spk", "".join(f"t{t} s{t % 30}\n" for t in range(240)))
    arguments = [
        "fuse",
        "train",
        *files,
        "--key",
        tmp_path / "key",
        "--system",
        system,
        "--out",
        tmp_path / "f",
    ]
    assert "unknown attribute 'snr'" in cli(*arguments, fails=True).err
    assert (
        "Folds are speaker-disjoint"
        in cli(*arguments, "--quality", table, "--utt2spk", speakers).out
    )
    counts = cli(
        "fuse",
        "apply",
        tmp_path / "f",
        *files,
        "--quality",
        table,
        "--out",
        tmp_path / "o.tsv",
        "--json",
    ).json
    with (tmp_path / "o.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert counts["inconclusive"] > 0
    assert len({(row["route"], int(row["test"][1:]) // 30 % 2) for row in rows}) == 2


def test_any_order_of_rows_gives_the_same_figures(cli, tmp_path):
    outputs = []
    for order in (1, 2):
        folder = tmp_path / str(order) / "dev"
        files = [*write_set(folder, 0, 12, order), "--key", folder / "key", "--json"]
        outputs.append(
            (cli("evaluate", *files).json, cli("fuse", "train", *files, "--out", folder / "f").json)
        )
    np.testing.assert_equal(*outputs)


def test_scores_without_ids_can_be_evaluated_and_calibrated(cli, tmp_path):
    rng = np.random.default_rng(0)
    path = write(
        tmp_path / "s",
        "".join(
            f"{rng.normal(3 * (n % 2)):.3f} {'non' * (n % 2 == 0)}target\n" for n in range(400)
        ),
    )
    assert cli("evaluate", path, "--json").json["trials"] == 400
    assert "not speaker-disjoint" in cli("fuse", "train", path, "--out", tmp_path / "f").out


def test_users_text_stays_text(cli, tmp_path):
    ids = ["<script>alert(1)</script>", "=1+1", "@x", "[red]$a^$"]
    rows = [
        f"{a}\t{b}\t{(a == b) * 2 + n / 50}\t{a == b}\t{a}\n"
        for n, (a, b) in enumerate((a, b) for a in ids for b in ids)
    ]
    path = write(tmp_path / "<img src=x>.tsv", "model\ttest\tscore\tlabel\tsite\n" + "".join(rows))
    said = cli(
        "evaluate",
        path,
        "--by",
        "site",
        "--report",
        tmp_path / "r.html",
        "--plots",
        tmp_path / "plots",
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "[red]$a^$" in said.out and "&lt;script&gt;" in page
    assert (
        "<script" not in page + (tmp_path / "plots" / "conditions.svg").read_text("utf-8")
        and "<img src=x" not in page
    )
    cli("fuse", "train", path, "--out", tmp_path / "f")
    cli("fuse", "apply", tmp_path / "f", path, "--out", tmp_path / "o.csv")
    with (tmp_path / "o.csv").open() as file:
        assert {row["model"] for row in csv.DictReader(file)} == {ids[0], "'=1+1", "'@x", ids[3]}
    assert cli("evaluate", tmp_path / "o.csv", "--key", path, "--json").json["eer"] == 0


def test_spoofed_trials_are_left_out_aloud(cli, tmp_path):
    key = write(tmp_path / "key", "m a bonafide target\nm b bonafide nontarget\nm c A01 spoof\n")
    scores = write(tmp_path / "s", "m a 2.5\nm b -2.5\nm c 9.5\n")
    said = cli("evaluate", scores, "--key", key, "--json")
    assert (said.json["trials"], said.json["eer"]) == (2, 0) and "1 spoof trials of 3" in said.err


def test_an_infinite_llr_ranks_beyond_every_other(cli, tmp_path):
    text = "inf target\n1.0 target\n-inf nontarget\n-1.0 nontarget\n"
    found = cli("evaluate", write(tmp_path / "s", text), "--json").json
    assert (found["eer"], found["cllr"]) == pytest.approx((0, np.log2(1 + np.exp(-1)) / 2))
    said = cli("evaluate", write(tmp_path / "s", text + "inf nontarget\n"), "--json")
    assert "true Cllr is infinite" in said.err and 100 < said.json["cllr"] < np.inf


def test_targets_and_nontargets_in_two_files(cli, tmp_path):
    same, others = (
        write(tmp_path / "a", "-1\n1\n2\n5\n"),
        write(tmp_path / "b", "-4\n-3\n-2\n0.5\n1.5\n"),
    )
    assert "--nontargets" in cli("evaluate", same, others, fails=True).err
    found = cli("evaluate", same, "--nontargets", others, "--json").json
    assert (found["eer"], found["cllr"]) == pytest.approx((2 / 9, 0.731355), abs=1e-6)


def test_a_file_name_that_is_not_utf8(cli, tmp_path):
    path = write(tmp_path / os.fsdecode(b"r\xe9sultat.txt"), "a b 1.5 target\na c -0.5 nontarget\n")
    cli("evaluate", path, "--report", report := tmp_path / "r.html")
    assert "sultat" in report.read_text("utf-8")
