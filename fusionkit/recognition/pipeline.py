"""What one task does with fitted scorers: measure a recording, enrol, or score a batch of tests."""

from collections.abc import Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from fusionkit.core.calls import enroll_with, score_with, shaped
from fusionkit.core.errors import UnusableAudioError, blame
from fusionkit.core.interfaces import Classifier, Extractor, QualityEstimator
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, digest, state_digest
from fusionkit.core.trials import AUDIO_ATTRIBUTES
from fusionkit.core.waveform import FRAME_RATE, active_frames, frame_powers
from fusionkit.recognition.model import Scorers
from fusionkit.recognition.voices import Voice, faint_voice, find_voices, voices_from, voices_state
from fusionkit.runtime.feature_store import FeatureStore, SharedState, batches

PARTS = ("voices", "faint")
_MODELS_PER_CALL = 1024


@attrs.frozen(eq=False)
class Measurement:
    """What is known of a recording before it is scored.

    `problem` says why it is unusable, and is empty if it is not. `checksum` is that of the decoded
    samples, `quality` has a value for each attribute, and `notes` are for the user.
    """

    quality: Array
    problem: str = ""
    duration: float = np.nan
    checksum: str = ""
    notes: Sequence[str] = ()


@attrs.frozen(eq=False)
class Enrolment:
    """An enrolled speaker: a model for each classifier, and the pooled quality of the recordings.

    `problem` says why it is unusable. `checksums` and `notes` are those of its recordings.
    """

    models: Mapping[str, SharedState]
    quality: Array
    problem: str = ""
    checksums: Sequence[str] = ()
    notes: Sequence[str] = ()


@attrs.frozen(eq=False)
class Pipeline:
    """Fitted classifiers and quality estimators, in a form that travels lightly to workers.

    It alone binds recordings for scoring, which hides their speakers from plugins. Without a
    `diariser`, as in training, every recording is taken to hold one voice.
    """

    store: FeatureStore
    classifiers: Mapping[str, tuple[Classifier, SharedState]] = attrs.Factory(dict)
    estimators: Mapping[str, tuple[QualityEstimator, SharedState]] = attrs.Factory(dict)
    diariser: Extractor | None = None

    @classmethod
    def of(cls, scorers: Scorers, store: FeatureStore) -> "Pipeline":
        """`store` must hold the scorers' extractors."""
        system, states = scorers.system, scorers.states
        return cls(
            store,
            {
                n: (c, store.share(states[f"classifiers.{n}"]))
                for n, c in system.classifiers.items()
            },
            {n: (q, store.share(states[f"quality.{n}"])) for n, q in system.quality.items()},
        )

    @property
    def key(self) -> list[tuple[str, str]]:
        fitted = (*self.classifiers.values(), *self.estimators.values())
        keys = [(self.store.key(component), state.digest) for component, state in fitted]
        return [*keys, (self.store.key(self.diariser), "")] if self.diariser else keys

    @property
    def attributes(self) -> list[str]:
        named = self.estimators.items()
        return [*AUDIO_ATTRIBUTES, *(f"{n}.{a}" for n, (q, _) in named for a in q.attributes)]

    @property
    def columns(self) -> dict[str, str]:
        """Each score column's name, and its classifier's."""
        return {
            name if len(classifier.columns) == 1 else f"{name}.{column}": name
            for name, (classifier, _) in self.classifiers.items()
            for column in classifier.columns
        }

    def measure(self, recording: Recording) -> Measurement:
        recording, estimators = self.store.bind(recording), self.estimators.values()

        def measure() -> State:
            try:
                duration, seconds, checksum, notes = _inspected(recording)
            except UnusableAudioError as error:
                return {"texts": [str(error), ""], "values": np.r_[0, self.unknown_quality]}
            quality = [measure_with(q, state.get(), recording) for q, state in estimators]
            return {
                "texts": ["", checksum, *notes],
                "values": np.r_[(duration, seconds, 1, *quality)],
            }

        keys = [(self.store.key(estimator), state.digest) for estimator, state in estimators]
        found = self.store.cached(("measure", keys, recording.key), measure)
        (problem, checksum, *notes), values = found["texts"].tolist(), found["values"]
        return Measurement(values[1:], problem, float(values[0]), checksum, notes)

    def several_voices(self, recording: Recording) -> list[Voice]:
        """Its voices, or none if it is to be scored whole."""
        return self.parts(recording)["voices"]

    def parts(self, recording: Recording) -> dict[str, list[Voice]]:
        """What is scored by itself: its `voices` if there are several, and any `faint` speech."""
        if not (diariser := self.diariser):
            return {kind: [] for kind in PARTS}

        def find() -> State:
            if self.measure(recording).problem:
                return {}
            bound = self.store.bind(recording)
            return {
                "voices": voices_state(find_voices(diariser, bound, least=2)),
                "faint": voices_state(faint_voice(diariser, bound)),
            }

        found = self.store.cached(("parts", self.store.key(diariser), recording.key), find)
        return {kind: voices_from(found.get(kind, {})) for kind in PARTS}

    @property
    def unknown_quality(self) -> Array:
        return np.full(len(self.attributes), np.nan)

    def enroll(self, recordings: Sequence[Recording]) -> Enrolment:
        measured, usable = self._prepared(recordings)
        usable.sort(key=lambda recording: recording.key)
        models = {}
        for name, (classifier, state) in self.classifiers.items():
            key = ("enroll", self.store.key(classifier), state.digest, [r.key for r in usable])
            model = self.store.cached(key, partial(enroll_with, classifier, state.get(), usable))
            models[name] = self.store.share(model)
        values = np.array([measurement.quality for measurement in measured])
        counts = np.isfinite(values).sum(0)
        additive = [True] * len(AUDIO_ATTRIBUTES)
        additive += [a in q.additive for q, _ in self.estimators.values() for a in q.attributes]
        return Enrolment(
            models,
            np.nansum(values, 0) / np.where(counts, np.where(additive, 1, counts), np.nan),
            "" if usable else measured[0].problem,
            [measurement.checksum for measurement in measured if measurement.checksum],
            [note for measurement in measured for note in measurement.notes],
        )

    def score(
        self, batch: tuple[Mapping[str, Sequence[SharedState]], Sequence[Recording], Array]
    ) -> tuple[list[Measurement], Array]:
        """A batch is each classifier's models, the probes, and the pairs of them to score."""
        models_of, probes, pairs = batch
        measured, probes = self._prepared(probes)
        usable = np.array([not measurement.problem for measurement in measured])
        scorable = usable[pairs[:, 1]]
        kept = np.c_[pairs[scorable, 0], (np.cumsum(usable) - 1)[pairs[scorable, 1]]]
        batch_key = digest([probe.key for probe in probes], state_digest({"pairs": kept}))
        blocks = []
        for name, (classifier, state) in self.classifiers.items():
            models = models_of[name]
            key = (self.store.key(classifier), state.digest, [m.digest for m in models], batch_key)
            found = self.store.cached(key, partial(_tiled, classifier, state, models, probes, kept))
            blocks.append(np.full((len(pairs), len(classifier.columns)), np.nan))
            blocks[-1][scorable] = found["scores"]
        return measured, np.hstack(blocks)

    def _prepared(
        self, recordings: Sequence[Recording]
    ) -> tuple[list[Measurement], list[Recording]]:
        """Each recording's measurement, and the usable ones, bound."""
        bound = [self.store.bind(recording) for recording in recordings]
        if batched := [e for e in self.store.fitted if isinstance(e, Extractor) and batches(e)]:
            readable = [r for r in bound if not Pipeline(self.store).measure(r).problem]
            for extractor in batched:
                self.store.extract_batch(extractor, readable)
        measured = [self.measure(recording) for recording in bound]
        return measured, [r for r, found in zip(bound, measured, strict=True) if not found.problem]


def measure_with(estimator: QualityEstimator, state: State, recording: Recording) -> Array:
    with blame(estimator.name, f"measuring {recording.id}"):
        values = shaped(estimator.measure(state, recording), (len(estimator.attributes),))
    return np.where(np.isfinite(values), values, np.nan)


def _inspected(recording: Recording) -> tuple[float, float, str, Sequence[str]]:
    """Its seconds, its active seconds, a checksum of what was read, and the reader's notes."""
    if recording.audio is None:
        return np.nan, np.nan, state_digest(recording.vectors) if recording.vectors else "", ()
    samples, rate, notes = recording.sound()[:3]
    powers = frame_powers(samples, rate)
    checksum = state_digest({"samples": samples})
    return len(powers) / FRAME_RATE, active_frames(powers).sum() / FRAME_RATE, checksum, notes


def _tiled(
    classifier: Classifier,
    state: SharedState,
    models: Sequence[SharedState],
    probes: Sequence[Recording],
    pairs: Array,
) -> State:
    scores = np.empty((len(pairs), len(classifier.columns)))
    for start in range(0, len(models), _MODELS_PER_CALL):
        rows = pairs[:, 0] // _MODELS_PER_CALL == start // _MODELS_PER_CALL
        tile = [model.get() for model in models[start : start + _MODELS_PER_CALL]]
        scores[rows] = score_with(classifier, state.get(), tile, probes, pairs[rows] - [start, 0])
    return {"scores": scores}
