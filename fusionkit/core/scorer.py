"""What one task does: survey a recording, enrol a speaker, or score a batch of tests."""

from collections.abc import Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from fusionkit.core.calls import enroll_with, measure_with, score_with
from fusionkit.core.components import Classifier, QualityEstimator
from fusionkit.core.errors import UnusableAudioError
from fusionkit.core.keys import ENGINE_VERSION, digest
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, state_digest
from fusionkit.core.store import Shared, Store
from fusionkit.core.trials import AUDIO_ATTRIBUTES
from fusionkit.core.waveform import FRAME_RATE, active_frames, frame_powers

_MODELS_PER_CALL = 1024


@attrs.frozen(eq=False)
class Survey:
    """Why a recording is unusable (empty if it is not), its length and its attributes."""

    problem: str
    duration: float
    values: Array


@attrs.frozen(eq=False)
class Enrolled:
    """A speaker: a model for each level, the enrolment's attributes, and why it is unusable."""

    models: Mapping[str, Shared]
    values: Array
    problem: str = ""


@attrs.frozen(eq=False)
class Scorer:
    """Fitted levels and quality estimators, in a form that travels lightly to workers."""

    store: Store
    levels: Mapping[str, tuple[Classifier, Shared]]
    estimators: Mapping[str, tuple[QualityEstimator, Shared]]

    @property
    def attributes(self) -> list[str]:
        named = self.estimators.items()
        return [*AUDIO_ATTRIBUTES, *(f"{n}.{a}" for n, (q, _) in named for a in q.attributes)]

    @property
    def columns(self) -> dict[str, str]:
        """Each score column's name, and its level."""
        return {
            name if len(level.columns) == 1 else f"{name}.{column}": name
            for name, (level, _) in self.levels.items()
            for column in level.columns
        }

    def survey(self, recording: Recording) -> Survey:
        def measure() -> State:
            try:
                duration, seconds = _durations(recording)
            except UnusableAudioError as error:
                return {"problem": str(error), "duration": 0.0, "values": np.empty(0)}
            values = [measure_with(q, state.get(), recording) for q, state in estimators]
            return {"problem": "", "duration": duration, "values": np.r_[(seconds, 1, *values)]}

        estimators = self.estimators.values()
        keys = [(self.store.key(estimator), state.digest) for estimator, state in estimators]
        found = self.store.cached(("survey", ENGINE_VERSION, keys, recording.key), measure)
        problem = str(found["problem"])
        values = np.full(len(self.attributes), np.nan) if problem else found["values"]
        return Survey(problem, float(found["duration"]), values)

    def enroll(self, recordings: Sequence[Recording]) -> Enrolled:
        surveys = [self.survey(recording) for recording in recordings]
        usable = [r for r, survey in zip(recordings, surveys, strict=True) if not survey.problem]
        usable.sort(key=lambda recording: recording.key)
        models = {}
        for name, (level, state) in self.levels.items():
            key = ("enroll", self.store.key(level), state.digest, [r.key for r in usable])
            model = self.store.cached(key, partial(enroll_with, level, state.get(), usable))
            models[name] = self.store.share(model)
        values = np.array([survey.values for survey in surveys])
        counts = np.isfinite(values).sum(0)
        adds = [name.endswith(("seconds", "recordings")) for name in self.attributes]
        pooled = np.nansum(values, 0) / np.where(counts, np.where(adds, 1, counts), np.nan)
        return Enrolled(models, pooled, "" if usable else surveys[0].problem)

    def score(
        self, batch: tuple[Mapping[str, Sequence[Shared]], Sequence[Recording], Array]
    ) -> tuple[list[Survey], Array]:
        """A batch is each level's models, the probes, and the pairs of them to score."""
        models_of, probes, pairs = batch
        surveys = [self.survey(probe) for probe in probes]
        usable = np.array([not survey.problem for survey in surveys])
        scorable = usable[pairs[:, 1]]
        kept = np.c_[pairs[scorable, 0], (np.cumsum(usable) - 1)[pairs[scorable, 1]]]
        probes = [probe for probe, good in zip(probes, usable, strict=True) if good]
        batch_key = digest([probe.key for probe in probes], state_digest({"pairs": kept}))
        blocks = []
        for name, (level, state) in self.levels.items():
            models = models_of[name]
            key = (self.store.key(level), state.digest, [m.digest for m in models], batch_key)
            found = self.store.cached(key, partial(_tiled, level, state, models, probes, kept))
            blocks.append(np.full((len(pairs), len(level.columns)), np.nan))
            blocks[-1][scorable] = found["scores"]
        return surveys, np.hstack(blocks)


def _durations(recording: Recording) -> tuple[float, float]:
    if recording.audio is None:
        return np.nan, np.nan
    powers = frame_powers(*recording.waveform())
    return len(powers) / FRAME_RATE, active_frames(powers).sum() / FRAME_RATE


def _tiled(
    level: Classifier,
    state: Shared,
    models: Sequence[Shared],
    probes: Sequence[Recording],
    pairs: Array,
) -> State:
    scores = np.empty((len(pairs), len(level.columns)))
    for start in range(0, len(models), _MODELS_PER_CALL):
        rows = pairs[:, 0] // _MODELS_PER_CALL == start // _MODELS_PER_CALL
        tile = [model.get() for model in models[start : start + _MODELS_PER_CALL]]
        scores[rows] = score_with(level, state.get(), tile, probes, pairs[rows] - [start, 0])
    return {"scores": scores}
