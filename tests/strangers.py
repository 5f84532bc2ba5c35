"""Trial lists in which both sides share a sound or a kind of processing."""

import subprocess

import attrs
import numpy as np

import fusionkit
from support import component

RATE = 16000
_TIME = np.arange(RATE) / RATE
_KEYS = [(697, 1209), (852, 1336), (941, 1477), (770, 1209)] * 2
# FFmpeg's own processing, none of which training uses: the options to encode with, and a format.
PROCESSING = {
    "pitch up": ("-af rubberband=pitch=1.35", "wav"),
    "pitch down": ("-af rubberband=pitch=0.75", "wav"),
    "robot vocoder": ("-af afftfilt=real=hypot(re\\,im):imag=0:win_size=512:overlap=0.75", "wav"),
    "frequency shift": ("-af afreqshift=shift=150", "wav"),
    "flanger": ("-af flanger=depth=6:regen=70:speed=2", "wav"),
    "Codec 2": ("-ar 8000 -c:a libcodec2 -mode 1300", "codec2"),
    "Speex at 4 kbit/s": ("-ar 8000 -c:a libspeex -b:a 4k", "ogg"),
}


def shared_sounds(prompt):
    """What two calls may begin with. `prompt` is a recording of a third voice."""
    keys = [np.sin(2 * np.pi * np.outer(key, _TIME[:1600])).sum(0) / 2 for key in _KEYS]
    music = component("degradation", "music", snr=-70)
    tune = music.apply({}, prompt.samples(RATE)[: 4 * RATE], RATE, np.random.default_rng(3))
    return {
        "beep": 0.2 * np.sin(2 * np.pi * 1000 * _TIME[: RATE // 2]),
        "key tones": 0.2 * np.concatenate([np.r_[key, np.zeros(1200)] for key in keys]),
        "music": 0.05 * tune / tune.std(),
        "prompt": prompt.samples(RATE)[: 4 * RATE],
    }


def sample(data, tests_each, seconds, wanted=lambda recording: True):
    """One single-recording model and a few tests of each speaker, cut to `seconds`."""
    models, tests = {}, {}
    for number, own in enumerate(data.models.values()):
        if wanted(own[0]):
            models.setdefault(own[0].speaker, number)
    targets = data.pairs[data.labels & np.isin(data.pairs[:, 0], list(models.values())), 1]
    for number in filter(lambda n: wanted(data.tests[n]), np.unique(targets)):
        tests.setdefault(data.tests[number].speaker, []).append(number)
    chosen = sorted(models.values()), sorted(n for own in tests.values() for n in own[:tests_each])
    data = data.take(np.isin(data.pairs[:, 0], chosen[0]) & np.isin(data.pairs[:, 1], chosen[1]))
    members = list(data.models.items())
    return fusionkit.Data(
        data.name,
        [],
        {members[n][0]: [members[n][1][0].cropped(0, seconds)] for n in chosen[0]},
        [data.tests[n].cropped(0, seconds) for n in chosen[1]],
        np.column_stack(
            [np.searchsorted(own, side) for own, side in zip(chosen, data.pairs.T, strict=True)]
        ),
        data.labels,
    )


def changed(data, change):
    """`change` takes the samples of every recording, and returns new ones for each."""
    old = [*(own[0] for own in data.models.values()), *data.tests]
    sounds = change([recording.samples(RATE) for recording in old])
    new = [
        attrs.evolve(fusionkit.recording_of((sound, RATE)), id=r.id, speaker=r.speaker)
        for r, sound in zip(old, sounds, strict=True)
    ]
    models = {name: [recording] for name, recording in zip(data.models, new, strict=False)}
    return attrs.evolve(data, models=models, tests=new[len(models) :])


def after(sound, data):
    """Each recording begins with the sound, at a moment and in line noise of its own."""
    rng = np.random.default_rng(0)

    def start():
        padded = np.r_[np.zeros(rng.integers(RATE // 4)), sound]
        return padded + rng.normal(0, 0.002, len(padded))

    return changed(data, lambda sounds: [np.r_[start(), own] for own in sounds])


def through(options, form, data):
    def ffmpeg(arguments, content):
        command = ["ffmpeg", "-v", "error", *arguments.split(), "-"]
        return subprocess.run(command, input=content, capture_output=True, check=True).stdout

    def change(sounds):
        # A gap keeps a codec's delay from carrying one voice into the next recording.
        padded = [np.r_[own, np.zeros(RATE // 2)] for own in sounds]
        raw = np.concatenate(padded).astype(np.float32).tobytes()
        encoded = ffmpeg(f"-f f32le -ar {RATE} -i - {options} -f {form}", raw)
        decoded = np.frombuffer(ffmpeg(f"-f {form} -i - -ar {RATE} -f f32le", encoded), np.float32)
        parts = np.split(decoded, np.cumsum([*map(len, padded)])[:-1])
        return [part[: len(own)] for part, own in zip(parts, sounds, strict=True)]

    return changed(data, change)


def misled(results):
    """The share of strangers with a likelihood ratio above 100."""
    return np.mean(results.llr[~results.trials.targets] > np.log(100))


def refused(results):
    return np.isin(results.decisions, ["unusable", "atypical"]).mean()
