from typing import Literal

import attrs
import numpy as np

from fusionkit import Array, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.dsp.framing import cosine_basis, log_bands


@attrs.frozen
class Mfcc(Extractor):
    """Cepstral coefficients and their deltas, normalised over the frames that are kept."""

    name = "mfcc"
    framewise = True
    gives = ("time", "frames")

    sample_rate: int = setting(8000, "In Hz", minimum=8000, maximum=48000)
    coefficients: int = setting(19, "How many, not counting c0", minimum=1, maximum=80)
    energy: bool = setting(False, "Whether to include c0")
    deltas: int = setting(1, "How many orders of delta to append", minimum=0, maximum=2)
    bands: int = setting(24, "The number of filters", minimum=2, maximum=128)
    scale: Literal["mel", "linear"] = setting("mel", "How the filters are spaced")
    low: float = setting(100.0, "The lowest filter's lower edge, in Hz", minimum=0)
    high: float = setting(0.95, "The top edge, as a share of half the rate", minimum=0.1, maximum=1)
    normalisation: Literal["mean-variance", "mean", "none"] = setting(
        "mean-variance", "What to remove from each recording"
    )
    keep: Extractor | None = uses("energy-vad", "Which frames to keep, or `none`", needs="time")

    def __attrs_post_init__(self) -> None:
        if self.coefficients >= self.bands:
            raise ValueError("`bands` must be greater than `coefficients`.")
        if self.low >= self.high * self.sample_rate / 2:
            raise ValueError("`low` must lie below the top edge.")

    def cepstra(self, samples: Array) -> Array:
        energies = log_bands(
            samples,
            self.sample_rate,
            bands=self.bands,
            low=self.low,
            high=self.high * self.sample_rate / 2,
            mel=self.scale == "mel",
            emphasis=0.97,
        )
        basis = cosine_basis(self.bands, self.coefficients + 1)
        return np.asarray(energies @ basis[:, 0 if self.energy else 1 :])

    def extract(self, state: State, recording: Recording) -> State:
        orders = [self.cepstra(recording.samples(self.sample_rate))]
        for _ in range(self.deltas):
            orders.append(_delta(orders[-1]))
        time = np.arange(len(orders[0]), dtype=np.int32)
        if self.keep:
            time = np.intersect1d(time, recording.features(self.keep)["time"], assume_unique=True)
            orders = [order[time] for order in orders]
        frames = np.hstack(orders)
        if len(frames) and self.normalisation != "none":
            frames -= frames.mean(0, dtype=np.float64).astype(np.float32)
        if len(frames) and self.normalisation == "mean-variance":
            frames /= np.sqrt(np.einsum("ij,ij->j", frames, frames) / len(frames)) + 1e-6
        return {"time": time, "frames": frames}


def _delta(frames: Array) -> Array:
    """The slope over five frames."""
    padded = np.pad(frames, ((2, 2), (0, 0)), "edge" if len(frames) else "constant")
    return np.asarray((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10)


fusionkit_components = provides(Mfcc)
