import json
import shutil
import tomllib

import numpy as np
import pytest

import fusionkit
from fusionkit.runtime.workspace import IN_PROCESS
from fusionkit.testing import example_trials
from fusionkit.training.search import search_trials, searcher_for
from support import SMALL_SYSTEM, write


@pytest.mark.parametrize(
    ("pattern", "has_sessions"),
    [
        ("Ms Nº{s}/take {t}.WAV", False),
        ("LibriSpeech/part-{p}/{s}/{c}/{s}-{c}-{t:04}.wav", True),
        ("vox/wav/id100{s}/video{c}/{t:05}.wav", True),
    ],
)
def test_prepare(cli, corpus, tmp_path, pattern, has_sessions):
    for s in range(14, 24):
        for t in range(4):
            path = tmp_path / "audio" / pattern.format(s=s, t=t, c=t // 2, p=s % 2)
            write(path, (corpus / "dev" / f"voice{s}-{t}.wav").read_bytes())
            if "Libri" in pattern:
                with path.with_name(f"{s}-{t // 2}.trans.txt").open("a") as file:
                    file.write(f"{path.stem} SOME WORDS\n")
    shutil.copyfile(path, path.with_name("z copy.wav"))
    said = cli("prepare", tmp_path / "audio", "--out", tmp_path / "c")
    assert "too little to trust" in said.err and "exact copies" in said.err
    assert ("Sessions cannot be told" in said.err) != has_sessions
    made = fusionkit.read_corpus(tmp_path / "c")
    assert not list(made.problems())
    assert [len(part.recordings) for part in (made.background, made.dev, made.eval)] == [16, 12, 12]
    assert made.dev.recordings[0].words == (("SOME", "WORDS") if "Libri" in pattern else None)
    for (model, test), label in zip(made.dev.pairs, made.dev.labels, strict=True):
        enrolled, probe = list(made.dev.models.values())[model], made.dev.tests[test]
        assert label == (enrolled[0].speaker == probe.speaker)
        places = [r.audio.source.path.parent if has_sessions else r.id for r in (probe, *enrolled)]
        assert places[0] not in places[1:]
    assert (
        "already exists"
        in cli("prepare", tmp_path / "audio", "--out", tmp_path / "c", fails=True).err
    )


def test_run_writes_the_documented_outputs(results, corpus, cli):
    header, *rows = (line.split("\t") for line in (results / "scores.tsv").read_text().splitlines())
    assert header[:6] == ["model", "test", "llr", "decision", "reason", "route"]
    assert header[6:] == ["acoustic", "words", "unbounded_llr"]
    assert [row[:2] for row in rows] == [
        line.split()[:2] for line in (corpus / "eval" / "trials").read_text().splitlines()
    ]
    metrics = json.loads((results / "metrics.json").read_text())
    assert list(metrics) == ["fused", "acoustic", "words"]
    again = cli(
        "evaluate", results / "scores.tsv", "--key", corpus / "eval" / "trials", "--json"
    ).json
    for name in (
        "trials",
        "targets",
        "eer",
        "eer_interpolated",
        "cllr",
        "min_cllr",
        "min_dcf",
        "act_dcf",
    ):
        assert again[name] == pytest.approx(metrics["fused"][name], abs=1e-5)
    page = (results / "report.html").read_text("utf-8")
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 7


def test_check_finds_every_problem_in_one_pass(cli, own_corpus, tmp_path, system_file):
    assert "components=32" in cli("check", system_file, own_corpus, "--jobs", 1).out
    (own_corpus / "dev" / "voice14-0.wav").unlink()
    write(own_corpus / "eval" / "voice30-0.wav", "text")
    with (own_corpus / "eval" / "trials").open("a") as file:
        file.write("nobody voice30-2 target\n")
    path = own_corpus / "background" / "utt2spk"
    path.write_text(path.read_text().replace(" voice1\n", " voice15\n"))
    said = cli(
        "check",
        write(tmp_path / "s.toml", SMALL_SYSTEM.replace("gmm", "gnm")),
        own_corpus,
        "--jobs",
        1,
        fails=True,
    )
    for expected in (
        "'gnm'",
        "voice14-0.wav",
        "unknown model nobody",
        "share speakers: voice15",
        "1 unusable: voice30-0",
    ):
        assert expected in said.err


def test_plugins_shows_toml_that_loads(cli):
    for row in cli("plugins", "--json").json:
        assert row["summary"] and row["origin"].startswith("fusionkit-speaker")
        assert fusionkit.load_system(tomllib.loads(fusionkit.describe_plugin(row["name"])))
    assert "mean 'kmeans'" in cli("plugins", "k-means", fails=True).err


@pytest.mark.parametrize("quality_matters", [True, False])
def test_search_routes_only_where_it_holds_up(quality_matters):
    trials = example_trials(0, speakers=48)
    if quality_matters:
        low = np.nan_to_num(trials.quality(["q.snr"])[:, 0], nan=15) < 15
        trials.scores[np.c_[low, ~low]] = np.random.default_rng(5).normal(0, 3, len(trials))
    trials.tests.quality["q.other"] = np.random.default_rng(1).normal(size=480)
    with IN_PROCESS.open() as engine:
        result = search_trials(engine, searcher_for(fusionkit.load_system({}), 2), trials)
    router = result.system.router
    assert (router and router.attributes) == (("q.snr",) if quality_matters else None)


def test_search_writes_a_system_that_runs_and_never_reads_eval(cli, own_corpus, tmp_path):
    shutil.rmtree(own_corpus / "eval")
    text = SMALL_SYSTEM.replace('use = "gmm"', 'use = "multiresolution"\nvalues = [32, 8, 2]')
    system = write(tmp_path / "s.toml", text)
    cli(
        "search",
        system,
        own_corpus,
        "--out",
        tmp_path / "best.toml",
        "--max-clusters",
        2,
        "--jobs",
        1,
    )
    assert fusionkit.load_system(tmp_path / "best.toml").classifiers["acoustic"].values[0] == 32
    cli("train", tmp_path / "best.toml", own_corpus, "--out", tmp_path / "m", "--jobs", 1)
    assert (
        "also an input"
        in cli(
            "search",
            tmp_path / "best.toml",
            own_corpus,
            "--out",
            tmp_path / "best.toml",
            fails=True,
        ).err
    )


@pytest.mark.parametrize("back_end", ["cosine", "plda"])
def test_precomputed_embeddings_need_no_audio(own_corpus, serial, back_end):
    rng = np.random.default_rng(0)
    for part in ("background", "dev", "eval"):
        speakers = dict(
            line.split() for line in (own_corpus / part / "utt2spk").read_text().splitlines()
        )
        means = {speaker: rng.normal(size=12) for speaker in speakers.values()}
        # Two directions vary far more within a speaker than between speakers.
        spread = np.r_[4, 4, np.full(10, 0.4)]
        np.savez(
            own_corpus / part / "xvector.npz",
            **{id: means[s] + rng.normal(0, spread) for id, s in speakers.items()},
        )
        (own_corpus / part / "wav.scp").unlink()
    level = {"use": back_end, "vectors": "precomputed"}
    system = {"classifiers": {"x": level, "plain": level | {"use": "cosine", "method": "none"}}}
    figures = fusionkit.run(system, own_corpus, workspace=serial).evaluation.figures
    assert figures["x"].metrics.eer < 0.6 * figures["plain"].metrics.eer
