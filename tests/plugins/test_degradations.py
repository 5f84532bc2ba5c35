import numpy as np
import pytest
from scipy.signal import lfilter, welch

from fusionkit import recording_of
from fusionkit.testing import example_recording
from support import component, fitted, harmonic

VOICES = [example_recording(speaker, 0) for speaker in range(4)]
TONE = harmonic(150, 4).astype(np.float32)


def degraded(name, samples, rate=8000, noise=(), **settings):
    degradation = component("degradation", name, **settings)
    state, _ = fitted(degradation, VOICES, noise=noise)
    return degradation.apply(state, samples, rate, np.random.default_rng(1))


@pytest.mark.parametrize("name", ["white-noise", "noise", "babble"])
def test_the_snr_is_as_set_and_pauses_do_not_lower_it(name):
    padded = np.r_[TONE, np.zeros(32000, np.float32)]
    added = degraded(name, padded, snr=7) - padded
    assert 20 * np.log10(TONE.std() / np.sqrt(np.mean(added**2))) == pytest.approx(7, abs=0.1)


def test_recorded_noise_comes_from_the_recordings():
    hum = recording_of((np.sin(2 * np.pi * 1000 * np.arange(16000) / 8000), 8000))
    hertz, power = welch(degraded("noise", TONE, noise=[hum]) - TONE, 8000)
    assert power[(hertz > 800) & (hertz < 1200)].sum() > 0.99 * power.sum()


@pytest.mark.parametrize("name", ["bursts", "crosstalk"])
def test_intermittent_sound_leaves_gaps(name):
    assert np.mean(degraded(name, TONE, seconds=0.5) == TONE) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("formants", "peak"), [(0, 1000), (1, 1500)])
def test_a_voice_shift_moves_pitch_and_formants_as_set(formants, peak):
    harmonics, time = np.arange(1, 30)[:, None], np.arange(32000) / 8000
    strengths = np.exp(-(((harmonics * 100 - 1000) / 300) ** 2)) + 0.03
    vowel = (strengths * np.sin(2 * np.pi * 100 * harmonics * time + harmonics**2)).sum(0)
    shifted = degraded("voice-shift", vowel.astype("f4"), semitones=7.02, formants=formants)
    hertz, power = welch(shifted, 8000, nperseg=800)
    assert power[np.abs((hertz + 75) % 150 - 75) <= 20].sum() > 0.95 * power.sum()
    assert np.average(hertz, weights=power) == pytest.approx(peak, abs=150)


@pytest.mark.parametrize("codec", ["opus", "mp3", "g723.1", "vselp"])
def test_a_low_rate_codec_changes_the_samples_and_keeps_the_spectrum(codec):
    samples = VOICES[0].samples(8000)[:16000]
    coded = degraded("low-rate", samples, codecs=[codec])
    spectra = [np.log(welch(x, 8000, nperseg=64)[1][1:25]) for x in (samples, coded)]
    assert np.corrcoef(spectra)[0, 1] > 0.9 and np.std(coded - samples) > 0.1 * samples.std()


@pytest.mark.parametrize("period", [40, 80])
def test_radio_keeps_pitch_level_and_a_formant_and_loses_finer_detail(period):
    pulses = (np.arange(32000) % period == 0) - 1 / period
    vowel = lfilter([1], [1, -1.9 * np.cos(2 * np.pi * 1200 / 8000), 0.9025], pulses)
    # An early echo puts ripples in the spectrum, too many for the predictor.
    ragged = (vowel + 0.4 * np.roll(vowel, 20)).astype("f4")
    coded = degraded("radio", ragged)
    (hertz, before), (_, after) = (welch(x, 8000, nperseg=800) for x in (ragged, coded))
    step = 800 // period
    assert after[::step].sum() > 0.6 * after.sum()
    assert hertz[after.argmax()] == pytest.approx(1200, abs=100)
    assert coded.std() == pytest.approx(ragged.std(), rel=0.1)
    raggedness = [np.abs(np.diff(np.log(p[200:360:step]), 2)).mean() for p in (before, after)]
    assert raggedness[1] < raggedness[0] / 4


def test_recordings_degraded_alike_share_one_draw():
    chain = component("degradation", "chain", steps=["white-noise", "colouring"], chances=1)
    bind, rng = fitted(chain)[1], np.random.default_rng(0)
    hisses = [bind(recording_of((rng.normal(size=n), 8000))) for n in (40_000, 50_000)]
    for alike in (True, False):
        copies = [hiss.degraded(chain, 3, alike=alike).samples(8000) for hiss in hisses]
        first, second = (10 * np.log10(welch(x, nperseg=64)[1][1:12]) for x in copies)
        assert (np.std(first - second) < 0.5) == alike


def test_a_room_decays_in_its_reverberation_time():
    response = degraded("room", np.eye(1, 16000, dtype=np.float32)[0], rt60=0.6, direct=0)
    assert response[0] ** 2 == pytest.approx((response[1:] ** 2).sum(), rel=0.3)
    remaining = 10 * np.log10(np.cumsum(response[::-1] ** 2)[::-1] + 1e-20)
    assert 3 * (np.argmax(remaining < -28) - np.argmax(remaining < -8)) / 8000 == pytest.approx(
        0.6, rel=0.3
    )


@pytest.mark.parametrize("name", ["telephone", "codec"])
def test_telephony_is_narrowband(name):
    noise = np.random.default_rng(0).standard_normal(32000, np.float32)
    hertz, power = welch(degraded(name, noise, 16000), 16000)
    assert power[hertz > 4500].max() < 1e-5 * power[(hertz > 500) & (hertz < 2900)].min()


@pytest.mark.parametrize(
    ("codec", "low", "high"), [("mu-law", 33, 42), ("a-law", 33, 42), ("gsm", 8, 28)]
)
def test_codecs_add_their_usual_noise(codec, low, high):
    assert (
        low
        < 20 * np.log10(TONE.std() / (degraded("codec", TONE, codecs=codec) - TONE).std())
        < high
    )


def test_clipping_stops_at_its_ceiling():
    assert degraded("clipping", TONE, ceiling=-6, soft=0).max() == pytest.approx(
        TONE.std() / 2, rel=0.02
    )
