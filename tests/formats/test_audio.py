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

pytestmark = pytest.mark.filterwarnings("error")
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
        (b"Minutes of the meeting\n" * 200, "ffmpeg"),
        (b"ffconcat version 1.0\nfile other.wav\n", "ffmpeg"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:3,\nother.wav\n#EXT-X-ENDLIST\n", "ffmpeg"),
        (with_header(24, 2_000_000), "outside the limits"),
        (encoded(np.zeros((4000, 40))), "limit is 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_audio_has_a_reason(tmp_path, content, reason):
    write(tmp_path / "other.wav", encoded(VOICE))
    with pytest.raises(UnusableAudioError, match=reason):
        recording_of(write(tmp_path / "a.wav", content)).waveform()


def read(audio, **selection):
    return recording_of(audio, **selection).audio.read(None)


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW"]
)
def test_wav_gives_the_samples_that_libsndfile_does(subtype):
    content = encoded(np.c_[VOICE, VOICE[::-1]], subtype=subtype)
    expected = soundfile.read(io.BytesIO(content), dtype="float32")[0][:, 1]
    np.testing.assert_array_equal(read(content, channel=2).samples, expected)


@pytest.mark.parametrize("length", [0, 8000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_whose_length_was_never_set_right_is_read_whole(length):
    sound = read(with_header(40, length))
    np.testing.assert_array_equal(sound.samples, read(encoded(VOICE)).samples)
    assert not sound.notes


def test_what_follows_the_samples_of_a_wav_is_not_sound():
    tags = b"LIST" + struct.pack("<I4s4sI", 6012, b"INFO", b"INAM", 6000) + b"caf\xe9" * 1500
    assert len(read(encoded(VOICE) + tags).samples) == len(VOICE)


class Pipe:
    """An output in which an encoder cannot go back to fill in lengths."""

    def __init__(self):
        self.buffer = io.BytesIO()
        self.write = self.buffer.write


def muxed(form, codec, *tracks, rate=16000, piped=False):
    output = Pipe() if piped else io.BytesIO()
    with av.open(output, "w", form) as container:
        streams = [container.add_stream(codec, rate=rate, layout="mono") for _ in tracks]
        for stream, samples in zip(streams, tracks, strict=True):
            samples = soxr.resample(np.float32(samples), 8000, rate)
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return (output.buffer if piped else output).getvalue()


LONG = np.concatenate([synthesise(0, take, 3)[0][:24000] for take in range(3)])


@pytest.mark.parametrize(
    ("form", "codec", "rate"),
    [
        ("flac", "flac", 8000),
        ("mp3", "libmp3lame", 16000),
        ("ogg", "libopus", 16000),
        ("webm", "libopus", 16000),
        ("mpegts", "mp2", 32000),
        ("flv", "aac", 22050),
        ("ac3", "ac3", 32000),
        ("wav", "adpcm_ima_wav", 8000),
    ],
)
def test_a_streamed_file_is_read_whole_and_a_span_is_where_it_should_be(form, codec, rate):
    content = muxed(form, codec, LONG, rate=rate, piped=True)
    whole, part = read(content), read(content, spans="5.5-7")
    assert not whole.notes and len(whole.samples) / whole.rate == pytest.approx(9, abs=0.2)
    expected = whole.samples[round(5.5 * rate) : 7 * rate]
    assert np.corrcoef(part.samples, expected)[0, 1] > 0.999


def test_a_variable_rate_mp3_without_a_frame_count_is_read_whole():
    samples = soxr.resample(np.r_[LONG, np.zeros(40000)], 8000, 44100)
    content = encoded(samples, 44100, "MP3").replace(b"Xing", bytes(4), 1)
    sound = read(content)
    assert not sound.notes and len(sound.samples) / 44100 == pytest.approx(14, abs=0.1)


@pytest.mark.parametrize("form", ["WAV", "FLAC", "NIST", "AIFF", "MP3", "OGG"])
def test_a_cut_file_is_read_as_far_as_it_goes_and_says_so(form):
    content = encoded(LONG, form=form)
    sound = read(content[: len(content) * 3 // 5 // 2 * 2])
    seconds = len(sound.samples) / 8000
    assert 3 < seconds < 6 and likeness(LONG, sound.samples) > 0.95
    assert "cut short" in sound.notes[0] and f"{seconds:.1f} s" in sound.notes[0]
    assert not read(content).notes


@pytest.mark.parametrize("form", ["FLAC", "OGG"])
def test_decoding_goes_past_damage_and_keeps_the_files_time(form):
    content = encoded(LONG, form=form)
    middle = len(content) // 2
    damaged = content[:middle] + bytes(500) + content[middle + 500 :]
    sound = read(damaged)
    assert "damaged" in sound.notes[0] and "of 9.0 s were read" in sound.notes[0]
    assert len(sound.spans) == 2 and sound.spans[1][1] == pytest.approx(9, abs=0.05)
    late = read(damaged, spans="0-1,8-9")
    assert not late.notes
    np.testing.assert_allclose(late.samples, read(content, spans="0-1,8-9").samples, atol=1e-6)


def test_files_joined_end_to_end_are_read_through_a_change_of_rate():
    first, second = LONG[:24000], LONG[24000:]
    for form, codec, rate in [("mp3", "libmp3lame", 44100), ("ogg", "libopus", 16000)]:
        content = muxed(form, codec, first, piped=True) + muxed(form, codec, second, rate=rate)
        assert len(read(content).samples) / 16000 == pytest.approx(9, abs=0.3)
        tail = recording_of(content, spans="5.5-").audio.read(8000).samples
        assert (
            np.correlate(LONG[42000:66000], tail[:20000]).max() > 0.8 * tail[:20000] @ tail[:20000]
        )


def test_headerless_telephone_files_are_known_by_their_ending(tmp_path):
    content = encoded(VOICE, form="RAW", subtype="ULAW")
    names = ["a.ulaw", "a.alaw", "a.sln"]
    ulaw, *others = (recording_of(write(tmp_path / name, content)) for name in names)
    expected = read(encoded(VOICE, subtype="ULAW")).samples
    np.testing.assert_array_equal(ulaw.audio.read(None).samples, expected)
    assert len({recording.key for recording in (ulaw, *others)}) == 3
    misnamed = write(tmp_path / "b.alaw", encoded(VOICE, subtype="ULAW"))
    np.testing.assert_array_equal(read(misnamed).samples, expected)


HISS = np.random.default_rng(0).normal(0, 3e-4, len(LONG))
OTHER = np.concatenate([synthesise(1, take, 3)[0][:24000] for take in range(3)])
FIRST_SPEAKS = np.arange(len(LONG)) % 32000 < 16000


@pytest.mark.parametrize(
    "sides",
    [
        (LONG, 0 * LONG),
        (0 * LONG, LONG),
        (HISS, LONG),
        (LONG, -LONG),
        (LONG / 20, LONG),
        (LONG, np.roll(LONG, 40) * 0.8),
        (0 * LONG, LONG, HISS, LONG / 2),
    ],
)
def test_one_signal_on_several_channels_is_the_mono_file(sides):
    found = read(encoded(np.column_stack(sides)))
    np.testing.assert_array_equal(found.samples, read(encoded(LONG)).samples)


@pytest.mark.parametrize(
    "sides",
    [
        (LONG, OTHER / 100),
        (LONG + OTHER / 3, OTHER + LONG / 3),
        (np.where(FIRST_SPEAKS, LONG, OTHER / 2), np.where(FIRST_SPEAKS, LONG / 2, OTHER)),
        (LONG, np.where(np.arange(len(LONG)) // 8000 == 4, OTHER, 0)),
        (LONG + 300 * HISS, OTHER + 300 * HISS[::-1]),
        (LONG, LONG, OTHER),
    ],
)
def test_two_people_need_a_choice_however_faint_brief_or_mingled(sides):
    with pytest.raises(FusionkitError, match="different channels") as caught:
        read((np.column_stack(sides), 8000))
    assert not isinstance(caught.value, UnusableAudioError)


def test_tracks_are_chosen_as_channels_are():
    mono = read(muxed("matroska", "flac", LONG, rate=8000)).samples
    for tracks, choice in [((0 * LONG, LONG), None), ((LONG, LONG), None), ((OTHER, LONG), 2)]:
        content = muxed("matroska", "flac", *tracks, rate=8000)
        np.testing.assert_array_equal(read(content, track=choice).samples, mono)
    with pytest.raises(FusionkitError, match=r"2 sound tracks.*track=N"):
        read(content)
    with pytest.raises(FusionkitError, match="no sound track 3, only 2"):
        read(content, track=3)


def test_a_recording_over_four_hours_is_refused_without_decoding_it(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.flac", "w", 4000, 1) as file:
        for _ in range(25):
            file.write(np.zeros(4000 * 600, np.int16))
    with pytest.raises(UnusableAudioError, match="limit of 4 hours"):
        recording_of(tmp_path / "long.flac").waveform()
    assert len(read(tmp_path / "long.flac", spans="4:05:00-4:05:02").samples) == 8000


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
                # PyAV now and then loses an interrupt at a file's end, so it is repeated.
                signal.setitimer(signal.ITIMER_VIRTUAL, delay, 0.2)
                for _ in range(1000):
                    sound = audio.read(None)
                    assert len(sound.samples) == 200 * len(VOICE) and not sound.notes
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
