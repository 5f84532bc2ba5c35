import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import draw, filtered

_OCTAVES = np.array([125.0, 500.0, 2000.0, 8000.0])


@attrs.frozen
class Room(Degradation):
    """A synthetic room: a few early reflections, then a tail whose high notes die first."""

    name = "room"

    rt60: tuple[float, ...] = setting(
        (0.15, 1.3), "Seconds to fall 60 dB", minimum=0.02, maximum=10
    )
    direct: tuple[float, ...] = setting((-10.0, 8.0), "The direct sound over the rest, in dB")

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        from scipy.signal import fftconvolve

        rt60, absorption = draw(self.rt60, rng), rng.uniform(0, 0.3)
        seconds = np.arange(int(1.2 * rt60 * rate)) / rate
        # Reflections start sparse, and grow dense.
        density = np.clip((seconds / rng.uniform(0.02, 0.08)) ** 2, 0.01, 1)
        echoes = rng.standard_normal(len(seconds)) * (rng.random(len(seconds)) < density)
        echoes /= np.sqrt(density)
        response = np.zeros(len(seconds))
        for centre, gains in zip(_OCTAVES, np.eye(len(_OCTAVES)), strict=True):
            band = filtered(echoes, rate, _OCTAVES, 40 * (gains - 1))
            response += band * 1000 ** (-seconds / (rt60 * (centre / 500) ** -absorption))
        response *= 10 ** (-draw(self.direct, rng) / 20) / (np.linalg.norm(response) + 1e-12)
        response[0] += 1
        response /= np.linalg.norm(response)
        return np.asarray(fftconvolve(samples, response.astype(np.float32))[: len(samples)])


fusionkit_components = provides(Room)
