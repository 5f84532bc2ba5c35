"""`embed`: a model's vector for each recording."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fusionkit.core.errors import FusionkitError, examples, suggest
from fusionkit.core.interfaces import Extractor
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.formats.audio.sources import AudioInput
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.formats.vector_files import claim_vectors, write_vectors
from fusionkit.recognition.model_folder import ModelInput
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.runtime.feature_store import FeatureStore
from fusionkit.runtime.workspace import IN_PROCESS, Workspace
from fusionkit.workflows.collecting import collect_recordings
from fusionkit.workflows.inputs import reading_for

_BATCH_RECORDINGS = 8
log = logging.getLogger(__name__)


def embed(
    model: ModelInput,
    audio: Sequence[AudioInput] | str | Path,
    out: str | Path | None = None,
    *,
    extractor: str | None = None,
    workspace: Workspace = IN_PROCESS,
    reading: Reading | None = None,
) -> dict[str, Array]:
    """Each recording's vector by its id, also written to the .npz file `out`, if given.

    `audio` holds files, folders of audio and data folders. The id of a file is its path below the
    folder that was given, or else its name. An unusable recording's vector is all NaN. `extractor`
    names one of the model's, where several give a vector.
    """
    recognizer = Recognizer(model, workspace)
    chosen = _chosen(recognizer, extractor)
    if out:
        claim_vectors(Path(out))
    inputs = [audio] if isinstance(audio, str | Path) else audio
    reading = reading_for(recognizer.model.system, reading)
    recordings = collect_recordings(inputs, reading, short_ids=True)
    ids = [recording.id for recording in recordings]
    if twice := [id for id, count in Counter(ids).items() if count > 1]:
        raise FusionkitError(
            f"Several recordings have one id: {examples(twice)}. Give the folder above them, or "
            "list them in a wav.scp."
        )
    starts = range(0, len(recordings), _BATCH_RECORDINGS)
    batches = [recordings[start : start + _BATCH_RECORDINGS] for start in starts]
    with workspace.open() as engine:
        work = partial(_vectors, engine.store.with_states(recognizer.scorers.extractors), chosen)
        results = (one for batch in engine.map(work, batches, "Embedding", 1) for one in batch)
        found = dict(zip(ids, results, strict=True))
    problems = [f"{id} ({why})" for id, why in found.items() if isinstance(why, str)]
    if (some := next((v for v in found.values() if not isinstance(v, str)), None)) is None:
        raise FusionkitError(f"No recording gave a vector: {examples(problems, 3)}.")
    if problems:
        log.warning("%d vectors are NaN: %s.", len(problems), examples(problems, 3))
    vectors = {id: some * np.nan if isinstance(v, str) else v for id, v in found.items()}
    if out:
        write_vectors(vectors, Path(out))
    return vectors


def _chosen(recognizer: Recognizer, name: str | None) -> Extractor:
    names, choices = recognizer.model.system.names, dict[str, Extractor]()
    for found in (part for part in recognizer.scorers.extractors if "vector" in part.gives):
        own = names.get(found, found.name)
        choices[f"{own}-{len(choices) + 1}" if own in choices else own] = found
    if not choices:
        raise FusionkitError("No extractor of this model gives a recording a vector.")
    if name and name not in choices:
        raise FusionkitError(f"No extractor '{name}' gives a vector. {suggest(name, choices)}")
    first = next(iter(choices))
    if not name and len(choices) > 1:
        log.info("Using %s. With --extractor, choose from: %s.", first, ", ".join(choices))
    return choices[name or first]


def _vectors(
    store: FeatureStore, extractor: Extractor, recordings: Sequence[Recording]
) -> list[Array | str]:
    """For each recording its vector, or why it has none."""
    bound, pipeline = [store.bind(recording) for recording in recordings], Pipeline(store)
    problems = [pipeline.measure(recording).problem for recording in bound]
    store.extract_batch(extractor, [r for r, why in zip(bound, problems, strict=True) if not why])
    return [
        why or recording.features(extractor).get("vector", "it holds no speech")
        for recording, why in zip(bound, problems, strict=True)
    ]
