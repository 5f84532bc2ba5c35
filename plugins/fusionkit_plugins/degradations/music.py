import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import coloured, draw, scaled_to

_TABLE = 2048
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16])


@attrs.frozen
class Music(Degradation):
    """Synthetic music: one to three instruments, plucked or held, from a drone to a quick tune."""

    name = "music"

    snr: tuple[float, ...] = setting((0.0, 20.0), "In dB: a value or a range")

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        key = 2 ** rng.uniform(6, 8.3)
        played = sum(_instrument(len(samples), rate, key, rng) for _ in range(rng.integers(1, 4)))
        music = coloured(np.asarray(played, np.float32), rate, rng)
        return np.asarray(samples + scaled_to(music, samples, rate, draw(self.snr, rng)))


def _instrument(length: int, rate: int, key: float, rng: np.random.Generator) -> Array:
    seconds, beat = np.arange(length) / rate, 2 ** rng.uniform(-3, 1.5)
    note, since = np.divmod(seconds, beat)
    tune = key * 2 ** (rng.integers(2) + rng.choice(_SCALE, int(length / rate / beat) + 2) / 12)
    vibrato = 1 + rng.exponential(0.01) * np.sin(2 * np.pi * rng.uniform(0.5, 7) * seconds)
    harmonics = np.arange(1, min(1 << int(rng.integers(6)), int(rate / 2 / tune.max())) + 1)
    strengths = rng.uniform(0.3, 1, len(harmonics)) / harmonics ** rng.uniform(0.5, 2)
    period = strengths @ np.sin(2 * np.pi * np.outer(harmonics, np.arange(_TABLE)) / _TABLE)
    phase = np.cumsum(tune[note.astype(int)] * vibrato) * _TABLE / rate
    envelope = np.minimum(since / 0.01, 1) * np.exp(-since / beat * rng.uniform(0, 5))
    return np.asarray(period[phase.astype(int) % _TABLE] * envelope)


fusionkit_components = provides(Music)
