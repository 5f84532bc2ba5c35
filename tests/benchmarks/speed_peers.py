"""fusionkit beside other libraries, on the same data and the same cores."""

import os
import sys
import warnings
from functools import partial

import numpy as np
import polars as pl
from common import condition_by_id, table
from measuring import best_of, fusionkit_command, process
from threadpoolctl import threadpool_limits

import fusionkit
from fusionkit.runtime.fitting import FittingContext
from fusionkit.runtime.workspace import IN_PROCESS
from fusionkit_plugins.extractors.ubm import sharded, stepped
from fusionkit_plugins.learning import mixtures

PEER = """
import sys, time, warnings, numpy as np
warnings.simplefilter("ignore")
data = dict(np.load(sys.argv[1]))
{}
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
BOB = """
from bob.learn.em import GMMMachine, linear_scoring
ubm = GMMMachine(len(data["weights"]))
ubm.weights, ubm.means, ubm.variances = data["weights"], data["means"], data["variances"]
"""
BOB_SCORING = """
models = []
for frames in [data[name] for name in data if name.startswith("model")]:
    own = ubm.acc_stats(frames)
    models.append((own.sum_px + 16 * ubm.means) / (own.n[:, None] + 16))
tests = [ubm.acc_stats(data[name]) for name in data if name.startswith("test")]
linear_scoring(np.array(models), ubm, tests, frame_length_normalization=True)
"""
PANDAS = """
import sys, pandas
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr as figures
read = lambda path, last: pandas.read_csv(path, sep=" ", names=["model", "test", last])
both = read(sys.argv[2], "label").merge(read(sys.argv[1], "score"), on=["model", "test"])
print(figures(both.score.to_numpy(), (both.label == "target").to_numpy().astype(int)))
"""


def row(work, peer, theirs, ours, note=""):
    return [work, peer, theirs, ours, f"{theirs / ours:.1f}×", note]


def elsewhere(python, folder, setup, timed, **arrays):
    np.savez(folder / "data.npz", **arrays)
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return float(
        process(python, "-c", PEER.format(setup, timed), folder / "data.npz", env=one_thread)[2]
    )


def front_ends(given, folder, context):
    import librosa
    import parselmouth

    clean = fusionkit.read_data(given.bench / "wild" / "eval").models.values()
    kinds = condition_by_id(given.bench / "wild" / "eval")
    clips = [members[0].samples(8000) for members in clean if kinds[members[0].id] == "clean"][:40]
    named = {"mfcc": "mfcc", "pitch": "pitch", "il": {"use": "intelligibility", "minutes": 60}}
    mfcc, pitch, il = fusionkit.load_system({"extractors": named}).extractors.values()
    options = {"sr": 8000, "hop_length": 80}
    theirs = best_of(
        lambda: [
            librosa.feature.mfcc(y=x, n_mfcc=20, n_fft=256, win_length=200, n_mels=24, **options)
            for x in clips
        ]
    )
    yield row("MFCC", "librosa", theirs, best_of(lambda: [mfcc.cepstra(x) for x in clips]))
    gross = []
    for samples in clips:
        ours = pitch.track(fusionkit.resample(samples, 8000, 4000))
        praat = parselmouth.Sound(samples, 8000).to_pitch_ac(0.01, 60, pitch_ceiling=450)
        places = np.round(((ours["time"] + 0.5) / 100 - praat.x1) * 100).astype(int)
        reference = praat.selected_array["frequency"].take(places, mode="clip")
        gross += list(np.abs(ours["pitch"][reference > 0] / reference[reference > 0] - 1) > 0.2)
    theirs = best_of(
        lambda: [librosa.yin(x, fmin=60, fmax=450, frame_length=360, **options) for x in clips]
    )
    ours = best_of(lambda: [pitch.track(fusionkit.resample(x, 8000, 4000)) for x in clips])
    yield row(
        "Pitch", "librosa.yin", theirs, ours, f"{np.mean(gross):.1%} gross errors against Praat"
    )
    if given.naplib:
        state, samples = context.state(il), np.concatenate(clips[:4])
        setup, timed = (
            "from naplib.features import auditory_spectrogram as run",
            "run(data['x'].astype(float), 8000)",
        )
        theirs = min(elsewhere(given.naplib, folder, setup, timed, x=samples) for _ in range(2))
        ours = best_of(lambda: il.block_values(state, samples))
        yield row(
            "The IL chain",
            "naplib's spectrogram alone",
            theirs,
            ours,
            f"{len(samples) / 8000 / ours:.0f}× real time",
        )


def em_pass(ubm, frames, cores):
    """Our seconds, scikit-learn's, and the mean log-likelihood that each then reaches."""
    from sklearn.mixture import GaussianMixture

    with fusionkit.Workspace(cache=None, jobs=cores).open() as engine:
        context = FittingContext(engine, [])
        step = partial(stepped, context, ubm, sharded(context, frames), np.array(1e-6))
        ours, reached = best_of(step, 10), step()
    start = {
        "weights_init": ubm["weights"],
        "means_init": ubm["means"],
        "precisions_init": 1 / ubm["variances"],
    }
    fits = [
        GaussianMixture(512, covariance_type="diag", max_iter=n, tol=0, **start) for n in (1, 3)
    ]
    with warnings.catch_warnings(action="ignore"), threadpool_limits(cores):
        # The difference leaves out what `fit` spends before and after its passes.
        once, thrice = (best_of(partial(fit.fit, frames), 2) for fit in fits)
    judge = GaussianMixture(512, covariance_type="diag")
    judge.weights_, judge.means_ = reached["weights"], reached["means"]
    judge.precisions_cholesky_ = reached["variances"] ** -0.5
    return ours, (thrice - once) / 2, (judge.score(frames), fits[0].score(frames))


def gaussians(given, folder, context, dev):
    system = fusionkit.load_system("gmm-ubm", ["classifiers.acoustic.scoring=linear"])
    level, bind = system.classifiers["acoustic"], context.engine.store.bind
    ubm = context.state(level)

    def frames_of(recordings):
        return np.concatenate([bind(r).features(level.ubm.frames)["frames"] for r in recordings])

    frames = frames_of(dev.recordings[:80])[:100_000]
    for cores in (2, 1):
        ours, theirs, reached = em_pass(ubm, frames, cores)
        note = "log-likelihoods {:.4f} and {:.4f}".format(*reached)
        yield row(f"One EM pass, cores: {cores}", "scikit-learn", theirs, ours, note)
    if not given.bob:
        return
    theirs = elsewhere(given.bob, folder, BOB, "ubm.acc_stats(data['x'])", x=frames, **ubm)
    yield row("One EM pass", "bob.learn.em", theirs, ours)
    enrolments = [[*map(bind, members)] for members in list(dev.models.values())[:5]]
    probes = [*map(bind, dev.tests[:40])]
    arrays = {f"model{n}": frames_of(members) for n, members in enumerate(enrolments)}
    arrays |= {f"test{n}": frames_of([probe]) for n, probe in enumerate(probes)}

    def enrol_and_score():
        # Alignments are remembered between calls, so their cost is added by making them again.
        for part in arrays.values():
            mixtures.align(ubm, part, level.ubm.top)
        enrolled = [level.enroll(ubm, members) for members in enrolments]
        level.score(ubm, enrolled, probes, np.indices((5, 40)).reshape(2, -1).T)

    theirs = elsewhere(given.bob, folder, BOB, BOB_SCORING, **arrays, **ubm)
    work = "GMM enrolment and linear scoring"
    yield row(work, "bob.learn.em", theirs, best_of(enrol_and_score), "5 models, 40 tests")


def metrics(folder):
    from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

    rng = np.random.default_rng(0)
    models, tests = np.indices((1000, 10_000)).reshape(2, -1)
    labels = models % 100 == tests % 100
    scores = rng.normal(np.where(labels, 4.5, -4.5), 3).round(5)
    theirs = best_of(lambda: scoreslabels_2_eer_cllr_mincllr(scores, labels.astype(int)), 2)
    yield row(
        "Metrics, 10 million trials",
        "llreval",
        theirs,
        best_of(lambda: fusionkit.compute_metrics(scores, labels)),
    )
    ids = pl.DataFrame({"m": models, "t": tests, "score": scores, "target": labels}).with_columns(
        pl.format("speaker{}", "m").alias("m"),
        pl.format("recording-{}", "t").alias("t"),
        label=pl.when("target").then(pl.lit("target")).otherwise(pl.lit("nontarget")),
    )
    ids.select("m", "t", "label").write_csv(folder / "key", separator=" ", include_header=False)
    ids.select("m", "t", "score")[rng.permutation(len(ids))].write_csv(
        folder / "scores", separator=" ", include_header=False
    )
    theirs, their_peak, _ = process(sys.executable, "-c", PANDAS, folder / "scores", folder / "key")
    ours, peak, _ = fusionkit_command(
        "evaluate", folder / "scores", "--key", folder / "key", "--json"
    )
    yield row(
        "The same from shuffled files",
        "pandas and llreval",
        theirs,
        ours,
        f"{peak:.1f} GB against {their_peak:.1f}; all cores",
    )


def report(given, folder):
    corpus = fusionkit.read_corpus(given.bench / "calls")
    with IN_PROCESS.open() as engine:
        context = FittingContext(
            engine, [*map(engine.store.bind, corpus.background.recordings[:120])]
        )
        rows = [
            *front_ends(given, folder, context),
            *gaussians(given, folder, context, corpus.dev),
            *metrics(folder),
        ]
    table("Peers", ["work", "peer", "its seconds", "ours", "speed", "note"], rows)
