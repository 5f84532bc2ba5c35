"""A model's validation, as `training/validation.py` stored it."""

from collections.abc import Mapping

import attrs
import numpy as np

from fusionkit.core.state import Array, State

SPEECH = "audio.seconds"


@attrs.frozen(eq=False, kw_only=True)
class Validation:
    """How a model did on one group of trials, each scored without its two speakers.

    `targets` and `nontargets` are sorted samples of the LLRs. `figures` holds EER, Cllr and
    minCllr. `quality` maps `known` and `questioned` to each attribute's evenly spaced quantiles.
    `calibrations` has a slope and an offset for each resampling of the speakers. Models from
    release 0.2 have only the first four fields.
    """

    targets: Array
    nontargets: Array
    trials: int
    speakers: int
    target_trials: int | None = None
    refused: int | None = None
    figures: list[float] | None = None
    cllr_interval: list[float] | None = None
    calibrations: Array | None = None
    quality: Mapping[str, Mapping[str, Array]] = attrs.Factory(dict)

    @classmethod
    def of(cls, stored: State) -> "Validation":
        names = [name.decode() for name in stored.get("attributes", ())]
        plain = ("trials", "speakers", "target_trials", "refused", "figures", "cllr_interval")
        return cls(
            targets=stored["targets"],
            nontargets=stored["nontargets"],
            calibrations=stored.get("calibrations"),
            quality={
                side: {
                    name: row
                    for name, row in zip(names, stored.get(side, ()), strict=True)
                    if np.isfinite(row).all()
                }
                for side in ("known", "questioned")
            },
            **{name: stored[name].tolist() for name in plain if name in stored},
        )

    @property
    def llr_range(self) -> tuple[float, float]:
        """The lowest and the highest LLR that any trial got."""
        ends = np.r_[self.targets[[0, -1]], self.nontargets[[0, -1]]]
        return float(ends.min()), float(ends.max())

    def deviations(self, llr: float) -> Array:
        """How far down and up this LLR moves in 95% of the resamplings, if there are any."""
        if self.calibrations is None:
            return np.empty(0)
        low, middle, high = np.percentile(self.calibrations @ [llr, 1], [2.5, 50, 97.5])
        return np.array([low - middle, high - middle])

    def has_as_little_speech(self, quality: Mapping[str, Mapping[str, float | None]]) -> bool:
        """Whether it had recordings as short as these, on both sides."""
        return all(
            np.float32(quality[side].get(SPEECH) or np.inf) >= seen[SPEECH][0]
            for side, seen in self.quality.items()
            if SPEECH in seen
        )


def validations(stored: State) -> tuple[Validation | None, Validation | None]:
    """On the recordings as they are, and on simulated (shortened or degraded) copies."""
    real, simulated = (stored.get(group) for group in ("regular", "shortened"))
    return Validation.of(real) if real else None, Validation.of(simulated) if simulated else None


def llr_interval(
    stored: State,
    llr: float,
    quality: Mapping[str, Mapping[str, float | None]],
    bounds: tuple[float, float],
) -> tuple[float, float] | None:
    """The 95% interval of an LLR over the choice of calibration speakers, cut at the bounds.

    None for a refused trial, and where the model has no resamplings.
    """
    real, simulated = validations(stored)
    if not llr or not real or real.calibrations is None:
        return None
    deviations = real.deviations(llr)
    if simulated and not real.has_as_little_speech(quality):
        deviations = np.r_[deviations, simulated.deviations(llr)]
    low, high = np.clip([llr + deviations.min(), llr + deviations.max()], *bounds)
    return float(low), float(high)
