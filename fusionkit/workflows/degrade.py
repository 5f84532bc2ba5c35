"""Degraded copies of a file or of a data folder."""

import io
import logging
import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from fusionkit.core.calls import degrade_with
from fusionkit.core.errors import FusionkitError, UnusableAudioError, examples
from fusionkit.core.interfaces import Degradation
from fusionkit.core.recording import Recording
from fusionkit.core.registry import Registry
from fusionkit.core.systems.loading import load_system
from fusionkit.formats.audio.selection import split_name
from fusionkit.formats.audio.sources import recording_of
from fusionkit.formats.kaldi.corpus import read_noise
from fusionkit.formats.kaldi.data_folder import read_data
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.formats.outputs import claim_output
from fusionkit.runtime.feature_store import FeatureStore
from fusionkit.runtime.files import atomic_file, atomic_folder, write_text
from fusionkit.runtime.fitting import FittingContext
from fusionkit.runtime.workspace import Workspace

log = logging.getLogger(__name__)
_MARK = "fusionkit degrade"
_LISTS = ("utt2spk", "spk2utt", "spk2gender", "enroll", "trials", "trials.gz", "conditions.tsv")


def parse_degradations(steps: Sequence[str], registry: Registry | None = None) -> list[Degradation]:
    """Each step is a plugin's name and its settings, as in `white-noise snr=10`."""
    assignments = []
    for number, step in enumerate(steps, 1):
        name, *settings = step.replace(", ", ",").split() or [""]
        assignments += [f"degradations.{number}.{text}" for text in (f"use={name}", *settings)]
    return list(load_system({}, assignments, registry).degradations.values())


def degrade(
    source: str | Path,
    out: str | Path,
    steps: Sequence[str | Degradation],
    *,
    seed: int = 0,
    noise: str | Path | None = None,
    voices: str | Path | None = None,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
) -> int:
    """Writes degraded copies of the recordings in `source` to `out`, and returns how many.

    `steps` are degradations, such as noise or a codec, which are applied in order.

    `noise` and `voices` are folders of audio for the steps that mix some in.
    """
    source, out, reading = Path(source), Path(out), reading or Reading()
    if not steps:
        raise FusionkitError('Name a degradation, as in --use "white-noise snr=10".')
    chain = [parse_degradations([step])[0] if isinstance(step, str) else step for step in steps]
    if is_folder := os.path.isdir(source):
        recordings = read_data(source, reading).recordings
    else:
        if out.suffix.lower() not in (".wav", ".flac"):
            raise FusionkitError(f"{out}: the output's name must end in .wav or .flac.")
        claim_output(out, _MARK.encode(), [split_name(str(source))[0]])
        recordings = [recording_of(source, channel=reading.channel)]
    with (workspace or Workspace(cache=None)).open() as engine:
        others, sounds = (
            [engine.store.bind(r) for r in _sounds(folder)] for folder in (voices, noise)
        )
        context = FittingContext(engine, others, sounds, seed=seed)
        for step in chain:
            context.state(step)
        write = partial(_write, engine.store, chain, seed)
        if not is_folder:
            if problem := write((recordings[0], out)):
                raise FusionkitError(f"{recordings[0].id} is unusable: {problem}.")
            return 1
        with atomic_folder(out) as folder:
            names = [f"audio/{number:07d}.wav" for number in range(len(recordings))]
            jobs = [(r, folder / name) for r, name in zip(recordings, names, strict=True)]
            problems = zip(jobs, engine.map(write, jobs, "Degrading"), strict=True)
            unusable = {path: f"{r.id} ({problem})" for (r, path), problem in problems if problem}
            # An empty file keeps the lists true, and the recording unusable.
            for path in unusable:
                write_text(path, "")
            if unusable:
                log.warning("Unusable, and left empty: %s.", examples(unusable.values()))
            lists = {
                "wav.scp": [f"{r.id}\t{name}\n" for r, name in zip(recordings, names, strict=True)],
                "text": [f"{r.id}\t{' '.join(r.words)}\n" for r in recordings if r.words],
            }
            for name, lines in lists.items():
                if lines:
                    (folder / name).write_text("".join(lines), "utf-8")
            for name in _LISTS:
                if (source / name).is_file():
                    shutil.copyfile(source / name, folder / name)
    return len(recordings) - len(unusable)


def _sounds(folder: str | Path | None) -> Sequence[Recording]:
    if folder is None:
        return []
    path = Path(folder)
    if (path / "wav.scp").is_file():
        return read_data(path).recordings
    if not (found := [recording_of(path, channel=1)] if path.is_file() else read_noise(path)):
        raise FusionkitError(f"There is no audio in {folder}.")
    return found


def _write(
    store: FeatureStore, chain: Sequence[Degradation], seed: int, job: tuple[Recording, Path]
) -> str | None:
    """Writes the degraded copy, or says why the recording is unusable."""
    recording, path = job
    assert recording.audio is not None
    try:
        recording.waveform()
    except UnusableAudioError as error:
        return str(error)
    samples, rate = recording.audio.read(None)[:2]
    rng = np.random.default_rng([seed, int(recording.key, 16)])
    for step in chain:
        samples = degrade_with(step, store.state(step), samples, rate, rng)
    encoded = io.BytesIO()
    with soundfile.SoundFile(encoded, "w", rate, 1, "PCM_16", format=path.suffix[1:]) as sound:
        sound.software = _MARK
        sound.write(samples / max(np.abs(samples).max() / 0.99, 1))
    with atomic_file(path, durable=False) as file:
        file.write(encoded.getbuffer())
    return None
