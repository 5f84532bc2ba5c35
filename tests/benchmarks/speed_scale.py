"""Time and memory with ten times the recordings, and with ten times the trials."""

import runpy

import numpy as np
from common import table
from measuring import best_of, fusionkit_command

import fusionkit

LEVEL = {"use": "normalised", "inner": {"use": "cosine", "vectors": "precomputed"}}
UNCACHED = fusionkit.Workspace(cache=None, jobs=1)
VOICES = np.random.default_rng(0).normal(size=(400, 192))


def repeated_track(track, corpus, copies):
    """Each copy has speakers of its own, and starts 1 ms later, so that no result is shared."""
    corpus.mkdir()
    (corpus / "noise").symlink_to((track / "noise").resolve())
    for part in ("background", "dev", "eval"):
        (corpus / part).mkdir()
        sources = (track / part / "wav.scp").read_text()
        (corpus / part / "wav.scp").write_text(sources)
        ids = [line.split()[0] for line in sources.splitlines()]
        (corpus / part / "segments").write_text(
            "".join(f"{id}-{n} {id} {n / 1000} -1\n" for n in range(copies) for id in ids)
        )
        for name in ("utt2spk", "enroll", "trials"):
            if (path := track / part / name).exists():
                rows = [line.split() for line in path.read_text().splitlines()]
                renamed = (
                    " ".join(cell if cell.endswith("target") else f"{cell}-{n}" for cell in row)
                    for n in range(copies)
                    for row in rows
                )
                (corpus / part / name).write_text("\n".join(renamed))
    return corpus


def write_vectors(folder, first_speaker, models, tests):
    """Every model against every test."""
    rng, ids = np.random.default_rng(first_speaker), [f"r{n}" for n in range(models + tests)]
    speaker = {id: first_speaker + n % 100 for n, id in enumerate(ids)}
    vectors = {id: np.float32(VOICES[s] + rng.normal(0, 2, 192)) for id, s in speaker.items()}
    folder.mkdir(parents=True)
    np.savez(folder / "xvector.npz", **vectors)
    (folder / "utt2spk").write_text("".join(f"{id} s{s}\n" for id, s in speaker.items()))
    with (folder / "trials").open("w") as file:
        for a in ids[:models]:
            file.writelines(
                f"{a} {b} {'non' * (speaker[a] != speaker[b])}target\n" for b in ids[models:]
            )
    return vectors


def beside_the_recipe(given, model, data, vectors):
    ours = best_of(lambda: fusionkit.score(model, data, workspace=UNCACHED), 2)
    # The recipe reads the length of each recording's file.
    audio = (given.bench / "wild" / "eval" / "wav.scp").read_text().split()[1]
    (data / "wav.scp").write_text("".join(f"{id} {audio}\n" for id in vectors))
    (data / "enroll").touch()
    systems = runpy.run_path(str(given.baseline))["systems"]
    theirs = best_of(lambda: systems(data, vectors, 0, VOICES), 2)
    table(
        "A million trials from embeddings",
        ["recipe's numpy", "ours", "time"],
        [[theirs, ours, f"{ours / theirs:.2f}×"]],
    )


def growth(name, *command, inputs):
    runs = [
        fusionkit_command(
            *command, data, "--out", data.with_suffix(".out"), "--cache", data.with_suffix(".cache")
        )
        for data in inputs
    ]
    cells = [cell for seconds, peak, _ in runs for cell in (f"{seconds:.1f} s", f"{peak:.2f} GB")]
    return [name, *cells, f"{runs[1][0] / runs[0][0]:.1f}×"]


def report(given, folder):
    write_vectors(folder / "vectors" / "background", 0, 500, 500)
    write_vectors(folder / "vectors" / "dev", 100, 150, 150)
    vectors = write_vectors(million := folder / "million", 200, 1000, 1000)
    write_vectors(folder / "ten-million", 200, 2000, 5000)
    model = fusionkit.train(
        {"classifiers": {"x": LEVEL}}, folder / "vectors", folder / "model", workspace=UNCACHED
    )
    trials = [million, folder / "ten-million"]
    tracks = [repeated_track(given.bench / "calls", folder / f"calls{n}", n) for n in (1, 10)]
    rows = [
        growth("`score`, a million trials", "score", folder / "model", inputs=trials),
        growth("`run gmm-ubm` on `calls`", "run", "gmm-ubm", inputs=tracks),
    ]
    table("Ten times the input, cold", ["", "time", "peak", "time, 10×", "peak", "growth"], rows)
    if given.baseline:
        beside_the_recipe(given, model, million, vectors)
