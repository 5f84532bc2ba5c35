"""Dev trials made harder, so that calibration meets strangers who sound alike for a reason that
is not their voice."""

from collections.abc import Mapping

import attrs
import numpy as np

from fusionkit.core.errors import blame
from fusionkit.core.interfaces import Degradation, Simulation
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, as_state, state_digest
from fusionkit.core.trials import Trials
from fusionkit.formats.data import Data
from fusionkit.recognition.model import Scorers
from fusionkit.training.shortening import excerpt

_SPEAKERS, _TESTS_EACH = 10, 2
_ENROLMENT_SECONDS, _TEST_SECONDS = (3.0, 20.0), (2.0, 12.0)
_ONE_SIDED_EVERY = 8
_DOMAIN_RECORDINGS = 80
_CLEAREST_SHARE = 0.25


def in_made_up_conditions(
    dev: Data, durations: Mapping[str, float], plan: Simulation, seed: int
) -> Data:
    """Small groups of dev's own trials, each through one draw of a degradation.

    Only listed trials are used, so that targets stay across sessions, and strangers of one sex.
    """
    assert dev.labels is not None
    rng, names = np.random.default_rng([seed, 1]), sorted(dev.models)
    probes, speakers = (
        sorted(dev.tests, key=lambda test: test.id),
        dict(zip(dev.models, dev.model_speakers, strict=True)),
    )
    ranks = (
        _ranks(list(dev.models))[dev.pairs[:, 0]],
        _ranks([t.id for t in dev.tests])[dev.pairs[:, 1]],
    )
    listed = np.zeros((len(names), len(probes)), np.int8)
    listed[ranks] = np.where(dev.labels, 1, -1)
    speaker_of = np.array([speakers[name] for name in names])
    enrolled, tests = dict[str, list[Recording]](), list[Recording]()
    pairs, labels = [], []

    def copy(
        source: Recording, seconds: tuple[float, float], how: Degradation | None, draw: int
    ) -> Recording:
        part = excerpt(source, durations.get(source.key, 0.0), *seconds, rng)
        return part.degraded(how, seed * plan.conditions + draw, alike=True) if how else part

    for draw in range(plan.conditions):
        one_sided = plan.one_sided if draw % _ONE_SIDED_EVERY == 1 else None
        models = _group(listed, speaker_of, rng)
        own = [rng.permutation(np.flatnonzero(listed[m] > 0))[:_TESTS_EACH] for m in models]
        chosen = np.unique(np.concatenate(own))
        cells = np.argwhere(block := listed[np.ix_(models, chosen)])
        pairs.append(cells + np.array([len(enrolled), len(tests)]))
        labels.append(block[tuple(cells.T)] > 0)
        for name in (names[number] for number in models):
            recordings = sorted(dev.models[name], key=lambda recording: recording.id)
            source, how = (
                recordings[rng.integers(len(recordings))],
                None if one_sided else plan.shared,
            )
            enrolled[f"{name} in {draw}"] = [copy(source, _ENROLMENT_SECONDS, how, draw)]
        tests += [copy(probes[n], _TEST_SECONDS, one_sided or plan.shared, draw) for n in chosen]
    every_pair = np.concatenate(pairs).astype(np.int32)
    return Data(
        "dev in made-up conditions", [], enrolled, tests, every_pair, np.concatenate(labels)
    )


def clearest(dev: Data, scored: Trials) -> Data:
    """The trials among each speaker's clearest recordings: those whose targets score highest.

    Strangers in one condition mislead most when the recordings are otherwise good.
    """
    from scipy.sparse import coo_array, csgraph

    targets = scored.take(scored.targets & np.isfinite(scored.scores).all(1))
    ranks, ease = targets.scores.argsort(0).argsort(0).mean(1), []
    for ids, side in ((dev.models, targets.models), ([t.id for t in dev.tests], targets.tests)):
        names, inverse = np.unique(side.ids[side.index].astype(str), return_inverse=True)
        means = dict(zip(names, np.bincount(inverse, ranks) / np.bincount(inverse), strict=True))
        ease.append(np.array([means.get(id, -1) for id in ids]))
    # Recordings compete with those that targets join them to: one speaker's, in one corpus.
    links, count = dev.pairs[dev.labels] + [0, len(dev.models)], sum(map(len, ease))
    groups = csgraph.connected_components(
        coo_array((np.ones(len(links)), links.T), (count, count))
    )[1]
    rows = np.ones(len(dev.pairs), bool)
    for values, own, numbers in zip(
        ease, np.split(groups, [len(dev.models)]), dev.pairs.T, strict=True
    ):
        least = {
            group: np.quantile(values[own == group], 1 - _CLEAREST_SHARE) for group in set(own)
        }
        rows &= (values >= [least[group] for group in own])[numbers]
    return dev.take(rows)


def _ranks(ids: list[str]) -> Array:
    """Drawing by rank makes the result independent of the order of a list's rows."""
    return np.argsort(np.argsort(ids, kind="stable"))


def _group(listed: Array, speakers: Array, rng: np.random.Generator) -> Array:
    """One model each of speakers whom the list compares with each other."""
    first = rng.choice(np.flatnonzero((listed > 0).any(1)))
    related = rng.permutation(np.flatnonzero((listed[:, listed[first] != 0] > 0).any(1)))
    return np.asarray(
        related[np.sort(np.unique(speakers[related], return_index=True)[1])[:_SPEAKERS]]
    )


def in_made_up_domain(
    scorers: Scorers, dev: Data, rng: np.random.Generator
) -> tuple[Scorers, Data] | None:
    """Scorers to which dev looks unfamiliar, and a sample of dev. None if no extractor can."""
    changed = {}
    for part, state in scorers.extractors.items():
        with blame(part.name, "making up a domain"):
            new = part.made_up_domain(state, rng)
        if new is not state and state_digest(new := as_state(new)) != state_digest(state):
            changed[part] = new
    if not changed:
        return None
    sizes = np.array([len(own) for own in dev.models.values()]), np.ones(len(dev.tests))
    rows = np.ones(len(dev.pairs), bool)
    for side, ids, size in zip(
        dev.pairs.T, (list(dev.models), [t.id for t in dev.tests]), sizes, strict=True
    ):
        used = np.unique(side)
        order = rng.permutation(used[np.argsort(_ranks(ids)[used])])
        rows &= np.isin(side, order[np.cumsum(size[order]) - size[order] < _DOMAIN_RECORDINGS])
    return scorers.with_extractors(changed), attrs.evolve(dev.take(rows), name="")
