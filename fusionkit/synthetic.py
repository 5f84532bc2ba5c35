"""Synthetic voices for the demo and the contract tests. They are not speech, and prove nothing
about accuracy on it."""

from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np
import soundfile
from scipy.signal import butter, lfilter, sosfilt

from fusionkit.core.state import Array

RATE = 8000
CHANNELS = ("clean", "noisy", "telephone")
_VOWELS = {
    "a": (730, 1090, 2440),
    "e": (530, 1840, 2480),
    "i": (290, 2200, 2900),
    "o": (570, 840, 2410),
    "u": (320, 870, 2240),
    "y": (420, 1500, 2300),
}
_CONSONANTS = {"s": 3300, "k": 1900, "t": 2800, "p": 700, "f": 1300}
_WORDS = [c + v + d + w for c, d in ("sk", "tp", "fs", "kt") for v in _VOWELS for w in "aiu"]
_NOTICE = "Synthetic voices made by `fusionkit demo`. No real person speaks here.\n"


@attrs.frozen(eq=False)
class Voice:
    pitch: float
    swing: float
    pace: float
    breath: float
    formants: dict[str, Array]
    habits: Array

    @classmethod
    def numbered(cls, number: int) -> "Voice":
        rng = np.random.default_rng([1, number])
        high = number % 2
        length = (1.1 if high else 0.97) * rng.normal(1, 0.025)
        habits = np.exp(rng.normal(0, 0.75, len(_WORDS)))
        return cls(
            pitch=(205 if high else 115) * np.exp(rng.normal(0, 0.13)),
            swing=rng.uniform(0.04, 0.22),
            pace=rng.uniform(0.08, 0.13),
            breath=rng.uniform(0.75, 0.92),
            formants={v: np.array(f) * length * rng.normal(1, 0.03, 3) for v, f in _VOWELS.items()},
            habits=habits / habits.sum(),
        )

    def speak(self, seconds: float, rng: np.random.Generator) -> tuple[Array, list[str]]:
        pitch, mouth = self.pitch * np.exp(rng.normal(0, 0.04)), rng.normal(1, 0.015, 3)
        pieces: list[Array] = []
        words: list[str] = []
        while sum(map(len, pieces)) < seconds * RATE:
            words.append(_WORDS[rng.choice(len(_WORDS), p=self.habits)])
            pieces += [self._sound(letter, pitch, mouth, rng) for letter in words[-1]]
            pieces.append(np.zeros(int(RATE * rng.exponential(0.05))))
        return np.concatenate(pieces), words

    def _sound(self, letter: str, pitch: float, mouth: Array, rng: np.random.Generator) -> Array:
        if letter in _CONSONANTS:
            source, centres, width = rng.standard_normal(RATE // 25), [_CONSONANTS[letter]], 600
        else:
            ends = pitch * np.exp(rng.normal(0, self.swing) + rng.normal(0, self.swing / 2, 2))
            cycles = (
                np.linspace(
                    ends[0], ends[1], int(RATE * self.pace * rng.uniform(0.8, 1.6))
                ).cumsum()
                / RATE
            )
            source = lfilter([1], [1, -self.breath], np.diff(np.floor(cycles), prepend=-1))
            centres, width = self.formants[letter] * mouth * rng.normal(1, 0.03, 3), 110
        radius = np.exp(-np.pi * width / RATE)
        for centre in centres:
            source = lfilter(
                [1], [1, -2 * radius * np.cos(2 * np.pi * centre / RATE), radius**2], source
            )
        source -= source.mean()
        loudness = rng.uniform(0.6, 1.2) * (0.15 if letter in _CONSONANTS else 1)
        return np.asarray(source / source.std() * loudness * np.hanning(len(source)) ** 0.5)


def synthesise(speaker: int, take: int, seconds: float = 10.0) -> tuple[Array, list[str], str]:
    """Samples at 8 kHz, their words, and their channel."""
    rng = np.random.default_rng([2, speaker, take])
    samples, words = Voice.numbered(speaker).speak(seconds, rng)
    channel = CHANNELS[(speaker + take) % len(CHANNELS)]
    if channel == "telephone":
        band = butter(
            3, [rng.uniform(250, 450), rng.uniform(2800, 3400)], "bandpass", fs=RATE, output="sos"
        )
        samples = sosfilt(band, samples)
    snr = rng.uniform(4, 12) if channel == "noisy" else rng.uniform(25, 35)
    samples = samples + rng.standard_normal(len(samples)) * samples.std() * 10 ** (-snr / 20)
    return (0.8 * samples / np.abs(samples).max()).astype(np.float32), words, channel


def is_synthetic_corpus(folder: Path) -> bool:
    return (notice := folder / "README.txt").is_file() and notice.read_bytes() == _NOTICE.encode()


def write_corpus(
    folder: Path,
    speakers: tuple[int, int, int] = (40, 24, 24),
    takes: int = 7,
    seconds: float = 10.0,
) -> None:
    """Background, dev and eval. A model is its speaker's first two takes."""
    first = 0
    for part, count in zip(("background", "dev", "eval"), speakers, strict=True):
        (folder / part).mkdir(parents=True)
        voices, first = range(first, first + count), first + count
        lists: dict[str, list[str]] = {"conditions.tsv": ["recording\tcondition"]}
        for name, line in _lines(
            folder / part, voices, 3 if part == "background" else takes, seconds
        ):
            if part != "background" or name not in ("enroll", "trials"):
                lists.setdefault(name, []).append(line)
        for name, lines in lists.items():
            (folder / part / name).write_text("\n".join(lines) + "\n", "utf-8")
    (folder / "README.txt").write_bytes(_NOTICE.encode())


def _lines(folder: Path, voices: range, takes: int, seconds: float) -> Iterator[tuple[str, str]]:
    for voice in voices:
        yield "enroll", f"voice{voice} voice{voice}-0 voice{voice}-1"
        for take in range(takes):
            samples, words, channel = synthesise(voice, take, seconds)
            id = f"voice{voice}-{take}"
            soundfile.write(folder / f"{id}.wav", samples, RATE)
            yield "wav.scp", f"{id} {id}.wav"
            yield "utt2spk", f"{id} voice{voice}"
            yield "text", f"{id} {' '.join(words)}"
            yield "conditions.tsv", f"{id}\t{channel}"
            for model in voices if take > 1 else ():
                if model % 2 == voice % 2:
                    yield (
                        "trials",
                        f"voice{model} {id} {'target' if model == voice else 'nontarget'}",
                    )
