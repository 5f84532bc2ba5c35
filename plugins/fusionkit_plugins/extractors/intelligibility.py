from functools import partial
from typing import Literal

import attrs
import numpy as np

from fusionkit import (
    FRAME_RATE,
    Array,
    Context,
    Degradation,
    Extractor,
    FusionkitError,
    Recording,
    State,
    provides,
    setting,
    uses,
)
from fusionkit_plugins.dsp import auditory
from fusionkit_plugins.dsp.framing import decibels, frame_count
from fusionkit_plugins.learning import block_models

_EXCERPT_SECONDS = 14.0
_MIN_BLOCKS = 40


@attrs.frozen
class Intelligibility(Extractor):
    """The intelligibility likelihood (IL) of each 256 ms block, from a model of hearing."""

    name = "intelligibility"
    framewise = True
    gives = ("time", "value")

    drowned: Degradation = uses(
        {"use": "white-noise", "snr": -20.0}, "What makes the unintelligible class from speech"
    )
    clear: Degradation | None = uses(
        "none", "What the intelligible class may also have been through"
    )
    faint: Literal["omitted", "drowned"] = setting(
        "drowned", "What becomes of the blocks of clear speech that are `silence` dB down"
    )
    silence: float = setting(12.0, "How many dB below the loud blocks is not speech", minimum=1)
    minutes: float = setting(60.0, "The most background speech to train on", minimum=0.2)
    compression: float = setting(0.33, "Magnitudes are raised to this", minimum=0.1, maximum=1)
    ranks: tuple[int, ...] = setting((5, 4, 7), "The HOSVD's: rate, scale, frequency", minimum=1)
    dimensions: int = setting(10, "What the modified LDA keeps", minimum=1)
    kernel: Literal["linear", "rbf"] = setting("rbf", "The SVM's")
    model: Literal["discriminative", "hybrid"] = setting(
        "discriminative", "The SVM alone, or joined with Gaussian mixtures by a two-layer network"
    )

    def __attrs_post_init__(self) -> None:
        if len(self.ranks) != 3:
            raise ValueError("`ranks` needs three values.")

    def fit(self, context: Context) -> State:
        order = context.rng.permutation(len(context.background))
        chosen = [
            context.background[n] for n in order[: int(60 * self.minutes / _EXCERPT_SECONDS) + 1]
        ]
        found = list(context.map(partial(_training_blocks, self), chosen))
        labels = np.concatenate([labels for _, labels in found])
        if min(labels.sum(), (~labels).sum()) < _MIN_BLOCKS:
            raise FusionkitError(
                "The intelligibility model needs 10 s or more of background speech."
            )
        mean = sum(blocks.sum(0, dtype=float) for blocks, _ in found) / len(labels)
        each = [
            block_models.mode_scatters((blocks - mean).astype(np.float32)) for blocks, _ in found
        ]
        scatters = [np.sum(mode, axis=0) for mode in zip(*each, strict=True)]
        core = block_models.hosvd_projection(scatters, self.ranks)
        points = np.concatenate([blocks.reshape(len(blocks), -1) @ core for blocks, _ in found])
        lda = block_models.modified_lda(points.astype(float), labels, self.dimensions)
        classifier = block_models.fit_classifier(
            points @ lda,
            labels,
            self.kernel,
            self.model == "hybrid",
            int(context.rng.integers(2**31)),
        )
        return {"projection": (core @ lda).astype(np.float32), "classifier": classifier}

    def block_values(self, state: State, samples: Array) -> Array:
        """From samples at 8 kHz."""
        values = []
        for blocks in auditory.cortical_blocks(samples):
            points = blocks.reshape(len(blocks), -1) ** self.compression @ state["projection"]
            values.append(block_models.classify(state["classifier"], points))
        return np.concatenate(values)

    def extract(self, state: State, recording: Recording) -> State:
        samples = recording.samples(auditory.RATE)
        values = self.block_values(state, samples)
        time = np.arange(frame_count(samples, auditory.RATE), dtype=np.int32)
        centres = (np.arange(len(values)) + 1) * auditory.HOP_SECONDS * FRAME_RATE - 0.5
        return {"time": time, "value": np.interp(time, centres, values).astype(np.float32)}


def _training_blocks(model: Intelligibility, recording: Recording) -> tuple[Array, Array]:
    """Every second block of an excerpt, clear and drowned, and which are intelligible."""
    excerpt = recording.cropped(0, _EXCERPT_SECONDS)
    samples, hop = excerpt.samples(auditory.RATE), auditory.HOP_FRAMES * auditory.FRAME
    starts = range(0, auditory.block_count(samples) * hop, 2 * hop)
    levels = decibels(np.array([np.mean(samples[at : at + 2 * hop] ** 2) for at in starts]))
    speech = levels > np.percentile(levels, 90) - model.silence
    versions = (
        excerpt.degraded(model.clear, 0) if model.clear else excerpt,
        excerpt.degraded(model.drowned, 0),
    )
    clear, drowned = (
        np.concatenate(list(auditory.cortical_blocks(version.samples(auditory.RATE))))[::2]
        for version in versions
    )
    used = speech | (model.faint == "drowned")
    blocks = np.concatenate([clear[used], drowned]) ** model.compression
    return blocks.astype(np.float16), np.r_[speech[used], np.zeros(len(drowned), bool)]


fusionkit_components = provides(Intelligibility)
