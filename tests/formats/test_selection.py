import io

import numpy as np
import pytest
import soundfile

from fusionkit import FusionkitError, read_data, recording_of
from fusionkit.core.state import digest
from fusionkit.core.waveform import file_times
from fusionkit.formats.turns.rttm import read_rttm, write_rttm
from fusionkit.formats.turns.turn import Turn
from support import write

RATE = 8000
CALL = np.random.default_rng(0).integers(-9000, 9000, (10 * RATE, 2)).astype(np.int16)
WANTED = np.r_[CALL[12000:24000, 1], CALL[48000:64000, 1]] / 32768
RTTM = """;; a comment
SPKR-INFO call 1 <NA> <NA> <NA> unknown Zoë <NA> <NA>
SPEAKER other 1 0 9 <NA> <NA> Zoë <NA> <NA>
SPEAKER call 1 6.0 2.0 <NA> <NA> Zoë <NA> <NA>
SPEAKER call 1 3.0 3.0 <NA> <NA> B <NA> <NA>
SPEAKER call 1 1.5 1.5 <NA> <NA> Zoë <NA> <NA>
"""
LABELS = "1,5\t3\tZoë\r\n\\\t100\t900\r\n3\t6\tB\r\n4\t4\tZoë\r\n6\t8\tZoë\r\n"
CTM = "call A 2 0.2 far\ncall B 1 0.2 before\ncall B 2 0.2 one\ncall B 4 1 gap\ncall B 7 0.2 two\n"


def textgrid(**tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 10, "<exists>"]
    lines.append(len(tiers))
    for name, texts in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 10, 5]
        for start, end, text in zip([0, 1.5, 3, 6, 8], [1.5, 3, 6, 8, 10], texts, strict=True):
            lines += [start, end, f'"{text}"']
    return "".join(f"{line}\n" for line in lines)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", CALL, RATE)
    write(tmp_path / "all turns.rttm", RTTM)
    write(tmp_path / "labels.txt", LABELS.encode())
    write(tmp_path / "call.ctm", CTM)
    write(tmp_path / "one.TextGrid", textgrid(who=["", "Zoë", "B", "Zoë", ""]).encode("utf-16"))
    each = textgrid(Ann=["", "hello", "", "so", ""], Bo=["", "", "so", "", ""])
    write(tmp_path / "each.TextGrid", each)


WORDS = [
    "spans=1.5-3,6-8",
    "spans=0:06-0:00:08,1.5-2.5,2-3",
    "turns=all turns.rttm label=Zoë",
    'turns="all turns.rttm" label=Zoë file=call',
    "turns=all turns.rttm label=Zoë file=other spans=1.5-3,6-8",
    "turns=labels.txt label=Zoë",
    "turns=one.TextGrid label=Zoë",
    "turns=each.TextGrid label=Ann",
    "turns=each.TextGrid tier=Ann",
]


@pytest.mark.parametrize("words", WORDS)
def test_a_path_and_a_list_select_alike_and_the_transcript_follows(tmp_path, words):
    name = f"call.wav channel=2 {words}"
    write(tmp_path / "data" / "wav.scp", f"rec {name}\n")
    write(tmp_path / "data" / "ctm", CTM)
    alone = recording_of(name, channel=1, transcript=tmp_path / "call.ctm")
    for recording in (alone, *read_data("data").recordings):
        np.testing.assert_array_equal(recording.audio.read(None).samples, WANTED)
        assert recording.sound().spans == ((1.5, 3), (6, 8))
        assert recording.words == ("one", "two")


def test_keywords_select_from_arrays_and_open_files(tmp_path):
    upload = io.BytesIO((tmp_path / "call.wav").read_bytes())
    for recording in (
        recording_of((CALL / 32768, RATE), channel="b", spans=[Turn(6, 8, ""), (1.5, 3)]),
        recording_of(upload, channel=2, turns="labels.txt", label="Zoë"),
    ):
        np.testing.assert_array_equal(recording.audio.read(None).samples, WANTED)


def test_nothing_outside_the_selection_reaches_the_waveform():
    quiet = np.c_[CALL[:, 0], CALL[:, 0]] / 1e6
    loud = np.where((np.arange(len(CALL)) // 22050 % 2 == 0)[:, None], quiet, CALL)
    first, second = (recording_of((x, 44100), spans="0-0.5,1-1.5") for x in (quiet, loud))
    np.testing.assert_array_equal(first.samples(16000), second.samples(16000))


def test_an_existing_name_wins_over_words():
    soundfile.write("call.wav channel=2", CALL[:RATE], RATE, format="WAV")
    assert len(recording_of("call.wav channel=2 channel=1").samples(RATE)) == RATE
    assert len(recording_of("call.wav channel=2", channel=1).samples(RATE)) == RATE


def test_the_words_may_be_longer_than_a_file_name():
    spans = ",".join(f"{n / 10}-{n / 10 + 0.05:.2f}" for n in range(100))
    assert len(recording_of(f"call.wav channel=1 spans={spans}").samples(RATE)) == 5 * RATE


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("span=1-2", "Did you mean 'spans'"),
        ("spans=3-2", "not a span"),
        ("spans=1,5-2,5", "not a span"),
        ("spans=", "not a span"),
        ("spans=1-2 spans=3-4", "twice"),
        ("spans=1500-3000", "after the file"),
        ("label=B", "turns=FILE"),
        ("turns=labels.txt", r"several labels.*'Zoë' \(3.5 s\), 'B' \(3.0 s\)"),
        ("turns=labels.txt label=C", "no label 'C'"),
        ("turns=labels.txt label=B spans=0-1", "No turn"),
        ("turns=all turns.rttm label=B file=third", "no turns for third"),
        ("turns=each.TextGrid label=so", "several places.*Ann, Bo"),
        ("turns=call.ctm", "line 1"),
        ("turns=none.rttm", "no file none.rttm"),
    ],
)
def test_a_faulty_selection_says_why(words, message):
    with pytest.raises(FusionkitError, match=message):
        recording_of(f"call.wav channel=1 {words}").waveform()


def test_a_whole_file_and_a_plain_segment_keep_their_digests():
    for words, key in [("", (None, 0.0, None)), (" channel=2 spans=1-2.5", (2, 1.0, 2.5))]:
        audio = recording_of("call.wav" + words).audio
        assert audio.digest == digest(audio.source.checksum, key)


@pytest.mark.parametrize("seed", range(5))
def test_times_in_the_waveform_map_back_to_the_file(seed):
    rng, samples = np.random.default_rng(seed), CALL[:, 0].astype(float)
    for start in rng.integers(0, len(samples), 5):
        samples[start : start + rng.integers(6000)] = 0
    spans = np.sort(rng.uniform(0, 10, 8)).reshape(-1, 2)
    sound = recording_of((samples, RATE), spans=spans).sound()
    first, last = np.sort(rng.integers(0, len(sound.samples), 2))
    times = file_times(sound, first / RATE, last / RATE)
    found = np.concatenate([samples[round(a * RATE) : round(b * RATE)] for a, b in times])
    assert np.corrcoef(found, sound.samples[first:last])[0, 1] > 0.999999


def test_crops_and_masks_know_their_place_in_the_file():
    recording = recording_of("call.wav channel=1 spans=1-2,5-7")
    assert recording.cropped(0.5, 1.5).sound().spans == ((1.5, 2), (5, 5.5))
    assert recording.masked(np.r_[0:10, 95:105]).sound().spans == ((1, 1.1), (1.95, 2), (5, 5.05))


def test_rttm_is_read_as_it_was_written(tmp_path):
    write_rttm("out.rttm", {"my call": [Turn(2.0004, 3.1, "B"), Turn(0.1, 0.3, "voice 1")]})
    assert read_rttm("out.rttm") == {"my_call": [(0.1, 0.3, "voice_1"), (2, 3.1, "B")]}
    write(tmp_path / "spaced.rttm", "SPEAKER my call 2 1 0.5 1 <NA> <NA> Speaker 1 <NA> <NA>\n")
    assert read_rttm("spaced.rttm") == {"my call 2": [(0.5, 1.5, "Speaker 1")]}
