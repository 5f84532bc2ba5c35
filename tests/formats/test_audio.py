import io
import shutil
import signal
import struct
import subprocess

import av
import numpy as np
import psutil
import pytest
import soundfile
import soxr

from fusionkit import FusionkitError, recording_of
from fusionkit.core.errors import UnusableAudioError
from fusionkit.synthetic import synthesise
from support import SHARED, needs_shared, write

VOICE = synthesise(0, 0, 3)[0]


def likeness(first, second):
    """The best correlation of two envelopes, allowing for a codec's delay."""
    a, b = (np.abs(x[:22400]).reshape(-1, 80).mean(1) for x in (first, second))
    return max(np.corrcoef(a[: len(a) - lag], b[lag:])[0, 1] for lag in range(16))


def encoded(samples, rate=8000, form="WAV", subtype=None):
    soundfile.write(buffer := io.BytesIO(), samples, rate, subtype, format=form)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("form", "subtype", "rate"),
    [
        *(("WAV", kind, 8000) for kind in ("PCM_U8", "PCM_16", "ULAW", "ALAW", "GSM610")),
        *(("WAV", kind, 44100) for kind in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("FLAC", None, 22050),
        ("OGG", "VORBIS", 16000),
        ("OGG", "OPUS", 48000),
        ("MP3", None, 44100),
        ("NIST", "ULAW", 8000),
    ],
)
def test_formats_decode_whatever_the_file_is_called(tmp_path, form, subtype, rate):
    path = write(
        tmp_path / "Émile 1.WAV", encoded(soxr.resample(VOICE, 8000, rate), rate, form, subtype)
    )
    assert likeness(VOICE, recording_of(path).samples(8000)) > 0.95


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_containers_that_need_ffmpeg(tmp_path, name, codec):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(soxr.resample(VOICE, 8000, 16000)[None], "flt", "mono")
        frame.sample_rate = 16000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert likeness(VOICE, recording_of(tmp_path / name).samples(8000)) > 0.95


@pytest.mark.skipif(not shutil.which("sox"), reason="needs sox to encode AMR")
def test_amr(tmp_path):
    subprocess.run(
        [
            "sox",
            write(tmp_path / "a.wav", encoded(VOICE)),
            "-C7",
            "-t",
            "amr-nb",
            tmp_path / "a.amr",
        ],
        check=True,
    )
    assert likeness(VOICE, recording_of(tmp_path / "a.amr").samples(8000)) > 0.85


@needs_shared
@pytest.mark.parametrize(
    ("sphere", "wav"), [("123_2alaw", "123_2alaw"), ("123_2pcle_shn", "123_2pcle")]
)
@pytest.mark.parametrize("channel", [1, 2])
def test_sphere_equals_its_reference(sphere, wav, channel):
    folder = SHARED / "outside" / "sphere"
    found = recording_of(folder / f"{sphere}.sph", channel=channel).audio.read(None).samples
    np.testing.assert_allclose(
        found, soundfile.read(folder / f"{wav}.wav")[0][:, channel - 1], atol=1e-6
    )


@needs_shared
def test_what_cannot_be_decoded_names_the_converter():
    with pytest.raises(UnusableAudioError, match="sph2pipe"):
        recording_of(SHARED / "outside" / "sphere" / "123_1ulaw_shn.sph").waveform()


def with_header(offset, value):
    content = bytearray(encoded(VOICE))
    struct.pack_into("<I", content, offset, value)
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (encoded(VOICE[:0]), "too short"),
        (encoded(VOICE[:160]), "too short"),
        (encoded(np.zeros(8000)), "silent"),
        (encoded(np.full(96000, 0.3), 48000), "silen"),
        (encoded(np.r_[VOICE, np.nan], subtype="FLOAT"), "not numbers"),
        (encoded(VOICE)[:20000], "truncated"),
        (encoded(VOICE, form="FLAC")[:15000], "truncated"),
        (encoded(VOICE, form="NIST")[:20000], "truncated"),
        (encoded(np.tile(VOICE, 5), form="OGG")[:20000], "truncated"),
        (b"Minutes of the meeting\n" * 200, "ffmpeg"),
        (b"ffconcat version 1.0\nfile other.wav\n", "ffmpeg"),
        (with_header(24, 2_000_000), "outside the limits"),
        (encoded(np.zeros((4000, 40))), "limit is 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_audio_has_a_reason(tmp_path, content, reason):
    write(tmp_path / "other.wav", encoded(VOICE))
    with pytest.raises(UnusableAudioError, match=reason):
        recording_of(write(tmp_path / "a.wav", content)).waveform()


def test_a_wav_written_to_a_pipe_is_not_truncated(tmp_path):
    path = write(tmp_path / "a.wav", with_header(40, 0xFFFFFFFF))
    assert len(recording_of(path).samples(8000)) == len(VOICE)


def test_a_recording_over_four_hours_is_refused_without_decoding_it(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.flac", "w", 4000, 1) as file:
        for _ in range(25):
            file.write(np.zeros(4000 * 600, np.int16))
    with pytest.raises(UnusableAudioError, match="limit of 4 hours"):
        recording_of(tmp_path / "long.flac").waveform()


def test_channels_are_never_mixed(tmp_path):
    other = np.resize(synthesise(1, 0, 3)[0], len(VOICE))
    equal = write(tmp_path / "equal.wav", encoded(np.c_[VOICE, VOICE]))
    call = write(tmp_path / "call.wav", encoded(np.c_[other, VOICE]))
    assert (
        recording_of(equal).samples(8000) == recording_of(call, channel="B").samples(8000)
    ).all()
    with pytest.raises(FusionkitError, match=r"different channels.*--channel"):
        recording_of(call).waveform()
    with pytest.raises(FusionkitError, match="no channel 3"):
        recording_of(call, channel=3).waveform()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x / 10,
        lambda x: x / 2 + 0.3,
        lambda x: np.r_[x, np.zeros(80000)],
        lambda x: (x * 32767).astype(np.int16),
    ],
)
def test_gain_offset_and_padding_leave_the_waveform_alone(change):
    voice = VOICE[:24000]
    np.testing.assert_allclose(
        recording_of((change(voice), 8000)).samples(8000),
        recording_of((voice, 8000)).samples(8000),
        atol=1e-4,
    )


def test_a_file_that_changes_during_a_run_is_noticed(tmp_path):
    recording = recording_of(write(tmp_path / "a.wav", encoded(VOICE[1:])))
    write(tmp_path / "a.wav", encoded(VOICE[2:]))
    with pytest.raises(FusionkitError, match="changed during the run"):
        recording.waveform()


def test_an_interrupt_while_decoding_is_never_taken_for_damage(tmp_path):
    audio = recording_of(
        write(tmp_path / "a.wav", encoded(np.tile(VOICE, 200), subtype="ULAW"))
    ).audio
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for delay in np.random.default_rng(0).uniform(0.001, 0.02, 20):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, delay)
                for _ in range(1000):
                    audio.read(None)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def test_files_that_fail_to_open_leave_no_descriptor_behind(tmp_path):
    audio, process = recording_of(write(tmp_path / "a.wav", "not audio")).audio, psutil.Process()
    before = process.num_fds()
    for _ in range(50):
        with pytest.raises(UnusableAudioError):
            audio.read(None)
    assert process.num_fds() < before + 25
