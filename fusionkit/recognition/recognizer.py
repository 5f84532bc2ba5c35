"""A loaded model, ready to answer."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

import attrs

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.recording import Recording
from fusionkit.core.systems.system import Decision
from fusionkit.formats.audio.sources import AudioInput, recording_of
from fusionkit.formats.data import Data
from fusionkit.recognition.comparison import Comparison, finite
from fusionkit.recognition.enrolling import Enroller
from fusionkit.recognition.identification import Identification
from fusionkit.recognition.model import Model, Scorers
from fusionkit.recognition.model_folder import as_model
from fusionkit.recognition.pipeline import PARTS, Enrolment, Measurement, Pipeline
from fusionkit.recognition.results import TrialResults
from fusionkit.recognition.trial_scoring import score_speakers, score_trials
from fusionkit.recognition.validation import llr_interval
from fusionkit.recognition.voice_pooling import FAINT_MATCH, answer
from fusionkit.recognition.voices import Voice, faint_turns, find_voices, turns_text
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.feature_store import FeatureStore
from fusionkit.runtime.threads import one_thread
from fusionkit.runtime.workspace import IN_PROCESS, Workspace

SAME_AUDIO = "the test is the same audio as a recording of the enrolment"
log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class Recognizer:
    """A model that is loaded once, and then answers any number of questions from any thread.

    `model` is a `Model` or its folder. By default all work is done in the calling thread and
    nothing is written to disk. A `workspace` adds a cache, and workers for `score` and `measure`.

    Audio is a path, the bytes of a file, an open binary file, `(samples, rate)`, or the result of
    `recording_of`. Unusable audio gives an answer with a reason, and other mistakes raise
    FusionkitError.

        recognizer = Recognizer("results/model")
        alice = recognizer.enroll("monday.wav", "friday.mp3")
        print(recognizer.verify(alice, upload).llr)
    """

    model: Model = attrs.field(converter=as_model)
    workspace: Workspace = IN_PROCESS
    pipeline: Pipeline = attrs.field(init=False, repr=False)

    @pipeline.default
    def _in_process(self) -> Pipeline:
        return self._pipeline_on(FeatureStore(self.workspace.open_cache()))

    @property
    def scorers(self) -> Scorers:
        """The model's extractors, classifiers and quality estimators."""
        if self.model.scorers is None:
            raise FusionkitError("This is a fusion of score files. Use it with `fuse apply`.")
        return self.model.scorers

    @one_thread
    def enroll(self, *audio: AudioInput) -> Enrolment:
        """A speaker made from one or more recordings, for `verify` and `identify`.

        Of a recording with several voices, the one that the others share is used, or else one that
        has most of the speech. If neither is clear, the enrolment's `problem` lists the voices.
        """
        if not audio:
            raise FusionkitError("Enrolment needs one or more recordings.")
        return Enroller(self.pipeline, self.model.fusion)([recording_of(item) for item in audio])

    def compare(
        self,
        known: AudioInput | list[AudioInput],
        questioned: AudioInput,
        decision: Decision | None = None,
    ) -> Comparison:
        """The likelihood ratio that `questioned` holds the speaker of the `known` recordings."""
        speaker = self.enroll(*known) if isinstance(known, list) else self.enroll(known)
        return self.verify(speaker, questioned, decision)

    @one_thread
    def verify(
        self, speaker: Enrolment, audio: AudioInput, decision: Decision | None = None
    ) -> Comparison:
        """The likelihood ratio that the audio holds this speaker. `decision` sets the threshold."""
        results = self.against({"known": speaker}, probe := recording_of(audio), decision)
        measured = Pipeline(self.pipeline.store).measure(probe)
        notes = [f"The known speaker's audio: {note}." for note in speaker.notes]
        notes += [f"The questioned audio: {note}." for note in measured.notes]
        diariser, bound = self.pipeline.diariser, self.pipeline.store.bind(probe)
        against = results.llr[0] < 0 or results.reasons[0] == FAINT_MATCH
        if diariser and against and (turns := faint_turns(diariser, bound)):
            notes.append(
                f"Much fainter speech at {turns_text(turns)} was taken for echo or background, "
                "which cannot support a match. To compare it alone, put `spans=` and its times "
                "after the path."
            )
        if measured.checksum in speaker.checksums:
            notes.append("Both sides hold the same audio, so this says nothing about two voices.")
        found, bounds = Comparison.of(results, notes), self.model.fusion.llr_range
        interval = llr_interval(self.model.validation, found.llr, found.quality, bounds)
        return attrs.evolve(found, interval=interval)

    def identify(
        self, speakers: Mapping[str, Enrolment], audio: AudioInput, decision: Decision | None = None
    ) -> Identification:
        """Which of these speakers the audio holds, if any. The decision's prior is that of its
        being any of them, and is shared among them."""
        if not speakers:
            raise FusionkitError("Nobody is enrolled.")
        results = self.against(speakers, recording_of(audio), decision)
        return Identification.of(results, decision or self.model.system.decision)

    @one_thread
    def against(
        self,
        speakers: Mapping[str, Enrolment],
        probe: Recording,
        decision: Decision | None = None,
        *,
        faint: bool = True,
    ) -> TrialResults:
        """One recording's trial with each of these speakers, in their order. Without `faint`,
        speech that is taken for echo or background counts for nothing."""
        engine, kinds = Engine(self.pipeline.store), PARTS if faint else ("voices",)
        scored = score_speakers(engine, self.pipeline, speakers, probe, kinds)
        return answer(self.model.fusion, scored, decision, explain=True)

    def score(self, data: Data, *, explain: bool = False) -> TrialResults:
        """The answer to every trial of `data`, as `read_data` gives it. A trial whose test is in
        its own enrolment is refused. `explain` adds each score's contribution."""
        if not len(data.pairs):
            raise FusionkitError(f"{data.name} has no `trials` list, so there is nothing to score.")
        with self.workspace.open() as engine:
            pipeline, fusion = self._pipeline(engine), self.model.fusion
            enroller = Enroller(pipeline, fusion) if pipeline.diariser else None
            scored = score_trials(engine, pipeline, data, enroller)
            results = answer(fusion, scored, explain=explain)
        trials, same = scored.trials, scored.same_audio
        if scored.voices:
            log.info("%d of the tests hold several voices.", len(scored.voices.by_test))
        for side, role in ((trials.tests, "tests"), (trials.models, "enrolments")):
            assert side.problems is not None
            problems = zip(side.ids, side.problems, strict=True)
            if bad := [f"{id} ({why})" for id, why in problems if why]:
                log.warning("%d of the %s are unusable: %s", len(bad), role, examples(bad, 3))
        if not same.any():
            return results
        log.warning("%d trials are refused, because %s.", same.sum(), SAME_AUDIO)
        return results.refusing(same, SAME_AUDIO)

    def measure(self, audio: Sequence[AudioInput]) -> list[dict[str, float | str | None]]:
        """For each recording its `recording` id, any `problem` with it, and its attributes."""
        recordings = [recording_of(item) for item in audio]
        with self.workspace.open() as engine:
            pipeline = self._pipeline(engine)
            measured = list(engine.map(pipeline.measure, recordings, "Measuring"))
        for recording, found in zip(recordings, measured, strict=True):
            for note in found.notes:
                log.warning("%s: %s.", recording.id, note)
        return [
            {"recording": recording.id, "problem": found.problem}
            | dict(zip(pipeline.attributes, map(finite, found.quality), strict=True))
            for recording, found in zip(recordings, measured, strict=True)
        ]

    def diarize(self, *audio: AudioInput) -> list[list[Voice]]:
        """For each recording its voices. An unusable one has none, and is named in a warning."""
        if not self.model.system.diarisation:
            raise FusionkitError(
                "This model does not look for voices: its system has no [diarisation] table. "
                "`general` and models trained from `robust` have one."
            )
        recordings = [recording_of(item) for item in audio]
        with self.workspace.open() as engine:
            work = partial(_diarized, self._pipeline(engine))
            found = list(engine.map(work, recordings, "Finding voices", chunk=1))
        for recording, (measured, _) in zip(recordings, found, strict=True):
            for note in filter(None, (measured.problem, *measured.notes)):
                log.warning("%s: %s.", recording.id, note)
        return [voices for _, voices in found]

    def _pipeline(self, engine: Engine) -> Pipeline:
        """The pipeline in a form that reaches the engine's workers."""
        if not engine.is_parallel:
            return self.pipeline
        return self._pipeline_on(attrs.evolve(self.pipeline.store, folder=engine.store.folder))

    def _pipeline_on(self, store: FeatureStore) -> Pipeline:
        pipeline = Pipeline.of(self.scorers, store.with_states(self.scorers.extractors))
        return attrs.evolve(pipeline, diariser=self.model.system.diarisation)


def _diarized(pipeline: Pipeline, recording: Recording) -> tuple[Measurement, list[Voice]]:
    assert pipeline.diariser
    if (measured := Pipeline(pipeline.store).measure(recording)).problem:
        return measured, []
    return measured, find_voices(pipeline.diariser, pipeline.store.bind(recording))
