"""The contract that every component must keep, as a test that a plugin's author can call."""

import inspect
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np

from fusionkit.core.calls import degrade_with, enroll_with, score_with, shaped
from fusionkit.core.component import Component
from fusionkit.core.errors import raise_all
from fusionkit.core.interfaces import (
    Classifier,
    Degradation,
    Extractor,
    Fuser,
    Learner,
    QualityEstimator,
    Rejector,
    Router,
)
from fusionkit.core.recording import Recording
from fusionkit.core.registry import Registry, provides
from fusionkit.core.state import Array, State, as_state, leaves, state_digest
from fusionkit.core.systems.builder import Builder
from fusionkit.core.systems.settings import as_table
from fusionkit.core.trials import Side, Trials
from fusionkit.evaluation.metrics import compute_metrics
from fusionkit.formats.audio.sources import ArrayAudio
from fusionkit.recognition.pipeline import measure_with
from fusionkit.recognition.routing import fit_with, fuse_with, route_with
from fusionkit.runtime.fitting import FittingContext
from fusionkit.runtime.state_files import read_state, write_state
from fusionkit.runtime.workspace import IN_PROCESS
from fusionkit.synthetic import RATE, synthesise

__all__ = ["build", "check_component", "example_recording", "example_trials"]


def build(cls: type[Component], **settings: Any) -> Any:
    """The component as a system file would make it, with its parts filled in."""
    registry = Registry()
    registry.add(SimpleNamespace(fusionkit_components=provides(cls)), cls.__module__)
    builder = Builder({}, registry)
    component = builder.attempt(cls, {"use": cls.name, **settings}, (cls.name,))
    raise_all(f"{'.'.join(place)}: {text}" for place, text in builder.problems)
    return component


@cache
def example_recording(speaker: int, take: int) -> Recording:
    """Six seconds of a synthetic voice, with a transcript and a vector called `xvector`."""
    samples, words, _ = synthesise(speaker, take, 6.0)
    own, noise = (
        np.random.default_rng(seed).normal(size=16) for seed in (speaker, [speaker, take, 1])
    )
    vectors = {"xvector": (own + 0.5 * noise).astype(np.float32)}
    return Recording(
        f"{speaker}-{take}", ArrayAudio(samples, RATE), str(speaker), tuple(words), vectors
    )


def example_trials(seed: int = 0, columns: int = 2, speakers: int = 20) -> Trials:
    """Each speaker against ten tests of each. Every column is a true LLR. An attribute has gaps."""
    rng, tests = np.random.default_rng(seed), 10 * speakers
    pairs = np.indices((speakers, tests)).reshape(2, -1)
    labels = pairs[0] == pairs[1] % speakers

    def side(index: Array, count: int) -> Side:
        snr = np.where(rng.random(count) < 0.05, np.nan, rng.normal(15, 8, count))
        quality = {
            "audio.seconds": rng.uniform(5, 30, count),
            "audio.recordings": np.ones(count),
            "q.snr": snr,
        }
        return Side(index, np.arange(count).astype(str), quality, np.arange(count) % speakers)

    scores = rng.normal(np.where(labels, 2, -2)[:, None], 2, (len(labels), columns))
    names = tuple(f"classifier{number}" for number in range(columns))
    return Trials(
        side(pairs[0], speakers), side(pairs[1], tests), scores, names, names, labels, scores.sum(1)
    )


def check_component(cls: type[Component], **settings: Any) -> None:
    """Raises AssertionError or FusionkitError, saying how the component breaks its contract."""
    component = build(cls, **settings)
    _require(cls.__doc__ and inspect.getdoc(cls), "the class needs a docstring")
    for field in attrs.fields(cls):
        _require(
            field.metadata.get("description"), f"declare '{field.name}' with setting() or uses()"
        )
    table = as_table(component, {})
    copy = build(cls, **{key: value for key, value in table.items() if key != "use"})
    _require({copy} == {component}, "its settings must survive being written as TOML")
    if isinstance(component, Learner):
        _check_learner(component)
    else:
        _check_fusion_stage(component)


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise AssertionError(f"The contract is broken: {rule}.")


def _same(first: Array, second: Array) -> bool:
    if first.dtype.kind != "f":
        return np.array_equal(first, second)
    return first.shape == second.shape and np.allclose(first, second, 1e-4, 1e-4, equal_nan=True)


def _stored(component: Component, first: State, second: State) -> State:
    """Of two fits on the same data, the first after a trip through a file."""
    first, second = as_state(first), as_state(second)
    _require(state_digest(first) == state_digest(second), "fitting twice must give the same state")
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder) / "state.npz").open("wb") as file:
            write_state(file, first)
        loaded = read_state(path)
    for table in component.describe(loaded):
        _require(all(len(row) == len(table.header) for row in table.rows), "rows must fit headers")
    return loaded


def _check_learner(component: Learner) -> None:
    states = []
    for _ in range(2):
        with IN_PROCESS.open() as engine:
            background, dev, tests = (
                [
                    engine.store.bind(example_recording(s, take), labelled=True)
                    for s in speakers
                    for take in range(2)
                ]
                for speakers in (range(12), range(12, 16), range(16, 19))
            )
            states.append(FittingContext(engine, background, dev=dev).state(component))
    state = _stored(component, *states)
    hiss = np.random.default_rng(0).normal(size=2 * RATE).astype(np.float32)
    awkward = [
        tests[0].cropped(1, 1.3),
        engine.store.bind(Recording("hiss", ArrayAudio(hiss, RATE))),
    ]
    if isinstance(component, Classifier):
        _check_classifier(component, state, tests, awkward)
        return
    for recording in (tests[0], *awkward):
        blind = attrs.evolve(recording, id="", speaker=None)
        first, second = (_output(component, state, own) for own in (recording, blind))
        _require(
            state_digest(first) == state_digest(second),
            "one recording must give one result, whatever its `speaker` and `id`",
        )
    if isinstance(component, Extractor):
        features = tests[0].features(component)
        _require(set(component.gives) <= features.keys(), "it must return all that `gives` names")
        numbers = [array for _, array in leaves(features) if array.dtype.kind == "f"]
        _require(all(np.isfinite(array).all() for array in numbers), "features must be finite")
        if component.framewise:
            _require((np.diff(features["time"]) > 0).all(), "`time` must rise")


def _output(component: Learner, state: State, recording: Recording) -> State:
    if isinstance(component, Extractor):
        return as_state(component.extract(component.open_session(state), recording))
    if isinstance(component, QualityEstimator):
        return as_state({"values": measure_with(component, state, recording)})
    assert isinstance(component, Degradation)
    return {
        str(rate): degrade_with(
            component, state, recording.samples(rate), rate, np.random.default_rng(0)
        )
        for rate in (8000, 16000)
    }


def _check_classifier(
    classifier: Classifier, state: State, tests: Sequence[Recording], awkward: Sequence[Recording]
) -> None:
    enrolments = [tests[:1], tests[2:4], tests[4:5], *([recording] for recording in awkward)]
    models = [enroll_with(classifier, state, recordings) for recordings in enrolments]
    probes = [tests[1], tests[5], *awkward]
    pairs = np.random.default_rng(0).permutation(
        np.indices((len(models), len(probes))).reshape(2, -1).T
    )
    scores = score_with(classifier, state, models, probes, pairs)
    ordinary = scores[(pairs[:, 0] < 3) & (pairs[:, 1] < 2)]
    _require(np.isfinite(ordinary).all(), "ordinary recordings must get scores")
    _require(ordinary.std(0).all(), "scores must depend on the recordings")
    blind = [attrs.evolve(probe, id="", speaker=None) for probe in probes]
    _require(
        _same(score_with(classifier, state, models, blind, pairs), scores),
        "scores must not depend on a recording's `speaker` or `id`",
    )
    for (model, probe), together in zip(pairs, scores, strict=True):
        alone = score_with(
            classifier, state, [models[model]], [probes[probe]], np.zeros((1, 2), int)
        )
        _require(_same(alone[0], together), "a trial's score must not depend on the other trials")


def _check_fusion_stage(component: Component) -> None:
    training, unseen = example_trials(0), example_trials(1)
    blind = attrs.evolve(unseen, labels=None)
    parts = blind, blind.take(slice(7, 8)), blind.take(slice(None, None, -1))
    if isinstance(component, Router):
        state = _stored(
            component, *(component.fit(training, np.random.default_rng(0)) for _ in "ab")
        )
        answers = [route_with(component, state, part) for part in parts]
    elif isinstance(component, Fuser):
        weights = np.ones(len(training))
        state = _stored(component, *(fit_with(component, training, weights) for _ in "ab"))
        answers = [fuse_with(component, state, part) for part in parts]
        metrics = compute_metrics(answers[0], unseen.targets)
        _require(metrics.cllr < min(metrics.min_cllr + 0.1, 0.7), "its LLRs must be calibrated")
        shares = component.explain(state, blind)
        _require(
            shares is None or shares.shape == blind.scores.shape, "`explain` has a wrong shape"
        )
    else:
        assert isinstance(component, Rejector)
        state = _stored(component, *(component.fit(training) for _ in "ab"))
        answers = [shaped(component.reject(state, p), (len(p),), object) for p in parts]
        _require(all(isinstance(reason, str) for reason in answers[0]), "reasons must be text")
    whole, alone, backwards = answers
    _require(
        _same(whole[7:8], alone) and _same(whole[::-1], backwards),
        "a trial's result must not depend on the other trials",
    )
