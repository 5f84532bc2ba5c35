from typing import Literal

import attrs
import numpy as np
from scipy.ndimage import uniform_filter1d

from fusionkit import Extractor, Recording, State, provides, setting
from fusionkit_plugins.dsp.framing import decibels, log_bands

_BLOCK_FRAMES = 25


@attrs.frozen
class BlockLevel(Extractor):
    """Energy or SNR over 250 ms, in dB: simple rankings to set against intelligibility."""

    name = "block-level"
    framewise = True
    gives = ("time", "value")

    measure: Literal["energy", "snr"] = setting(
        "energy", "The total energy, or the mean over mel bands of the rise above their noise"
    )

    def extract(self, state: State, recording: Recording) -> State:
        bands = np.exp(log_bands(recording.samples(8000), 8000))
        blocks = np.abs(uniform_filter1d(bands, _BLOCK_FRAMES, axis=0))
        value = decibels(blocks.sum(1))
        if self.measure == "snr" and len(blocks):
            value = (decibels(blocks) - decibels(np.percentile(blocks, 5, axis=0))).mean(1)
        return {"time": np.arange(len(value), dtype=np.int32), "value": value}


fusionkit_components = provides(BlockLevel)
