"""The gallery. Large ones hold precomputed vectors, which need no audio."""

import csv
import hashlib
import json
import math
import os
import re
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import attrs
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fusionkit
from fusionkit import Decision, FusionkitError, Identification, Recognizer, Recording, Speakers
from fusionkit.core.state import as_state, state_digest
from fusionkit.recognition.gallery import database, search
from fusionkit.recognition.gallery.folder import SpeakersFolder
from fusionkit.recognition.gallery.shortlist import VectorIndex, has_one_embedding, search_vector
from fusionkit.recognition.identification import Candidate
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.runtime.packing import pack, unpack
from fusionkit.runtime.state_files import write_state
from support import harmonic, write

SIZE = 48


def said(speaker, take):
    """A recording that is only a vector: its speaker's, and some noise."""
    voice, noise = (
        np.random.default_rng(s).normal(size=SIZE) for s in (speaker, [speaker, take + 1])
    )
    vector = (voice + 0.45 * noise).astype(np.float32)
    return Recording(f"{speaker}-{take}", speaker=str(speaker), vectors={"xvector": vector})


@pytest.fixture(scope="module")
def vector_model(tmp_path_factory, serial):
    folder = tmp_path_factory.mktemp("vectors")
    for part, first in (("background", 9000), ("dev", 9100)):
        made = [said(first + speaker, take) for speaker in range(30) for take in range(3)]
        write(folder / part / "utt2spk", "".join(f"{r.id} {r.speaker}\n" for r in made))
        np.savez(folder / part / "xvector.npz", **{r.id: r.vectors["xvector"] for r in made})
    trials = (
        f"{a.id} {b.id} {int(a.speaker == b.speaker)}\n"
        for a in made[::3]
        for b in made
        if a is not b
    )
    write(folder / "dev" / "trials", "".join(trials))
    system = {"classifiers": {"plda": {"use": "plda", "vectors": {"use": "precomputed"}}}}
    return fusionkit.train(system, folder, folder / "model", workspace=serial)


@pytest.fixture(scope="module")
def crowd(vector_model, tmp_path_factory):
    """A folder of 600 speakers, and their enrolments."""
    speakers = Speakers(vector_model, tmp_path_factory.mktemp("crowd"))
    pipeline, model = speakers.recognizer.pipeline, vector_model.scorers.id
    everyone = {str(number): pipeline.enroll([said(number, 0)]) for number in range(600)}
    with speakers.folder.locked(model), speakers.folder.writing() as tables:
        for name, own in everyone.items():
            vector = search_vector([("plda", own.models["plda"].get())])
            tables.set_enrolment(tables.add_speaker(name), model, own, pipeline.attributes, vector)
    return speakers.folder.path, everyone


@pytest.fixture
def voice(corpus):
    return lambda speaker, take: corpus / "eval" / f"voice{speaker}-{take}.wav"


def renamed(model):
    return attrs.evolve(model, scorers=attrs.evolve(model.scorers, stored_id="other"))


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def killed_at_step(step, work):
    """Runs the work in a child that dies at that commit, sync or deletion. True if it finished."""
    if not (child := os.fork()):
        try:
            steps, connect = count(), sqlite3.connect

            def tick():
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)

            def traced(*arguments, **options):
                connection = connect(*arguments, **options)
                # With no room to cache them, changes reach the file before their commit.
                connection.execute("PRAGMA cache_size = 1")
                connection.set_trace_callback(lambda sql: sql == "COMMIT" and tick())
                return connection

            def counted(call):
                return lambda *arguments, **options: tick() or call(*arguments, **options)

            sqlite3.connect, os.fsync, os.rmdir = traced, counted(os.fsync), counted(os.rmdir)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


def test_the_models_guards_apply_at_enrolment(cli, model, voice, tmp_path):
    guard = fusionkit.load_system(
        {"classifiers": {"a": "gmm"}, "rejectors": {"short": {"use": "limit", "minimum": 3.0}}}
    ).rejectors
    system = attrs.evolve(model.system, rejectors=guard)
    states = {**model.fusion.states, "rejectors.short": {}}
    guarded = attrs.evolve(model, fusion=attrs.evolve(model.fusion, system=system, states=states))
    speakers, beep = Speakers(guarded, tmp_path / "s"), (harmonic(425, 2), 8000)
    with pytest.raises(FusionkitError, match=r"array is unusable: .*Nothing was enrolled"):
        speakers.enroll("a", voice(30, 0), beep, force=True)
    assert not (tmp_path / "s").exists()

    # What a laxer model let in is left out by a rebuild, and can be removed.
    short = soundfile.read(voice(30, 1))[0][:16000], 8000
    assert Speakers(model, tmp_path / "s").enroll("a", voice(30, 0), short, force=True) == 2
    speakers.rebuild()
    expected = fusionkit.compare(guarded, voice(30, 0), voice(30, 2)).llr
    assert speakers.verify("a", voice(30, 2)).llr == pytest.approx(expected, abs=1e-3)
    listed = cli("speakers", "list", "a", "--speakers", tmp_path / "s", "--json").json
    assert [bool(entry["problem"]) for entry in listed] == [False, True]
    assert speakers.remove_recording("a", listed[1]["id"][:8]) == 1


def test_another_voice_is_refused_unless_forced_and_can_be_removed(vector_model, tmp_path):
    speakers = Speakers(Recognizer(vector_model), tmp_path / "s")
    with pytest.raises(FusionkitError, match="2-0 is clearly another voice"):
        speakers.enroll("a", said(1, 0), said(1, 1), said(2, 0), said(2, 1))
    assert speakers.enroll("a", said(1, 0), said(1, 1)) == 2
    before = speakers.verify("a", said(1, 2))
    with pytest.raises(FusionkitError, match="--force"):
        speakers.enroll("a", said(2, 0))
    assert speakers.enroll("a", said(2, 0), force=True) == 3
    assert speakers.verify("a", said(1, 2)).scores != before.scores
    with pytest.raises(FusionkitError, match="None of a's recordings"):
        speakers.remove_recording("a", said(3, 0))
    assert speakers.remove_recording("a", said(2, 0)) == 2
    assert speakers.verify("a", said(1, 2)) == before
    assert [speakers.remove_recording("a", source) for source in ("1-0", "1-1")] == [1, 0]
    assert fusionkit.list_speakers(tmp_path / "s") == {}


@attrs.frozen
class Halves(fusionkit.Extractor):
    """Finds two voices in a long recording: one in each half."""

    name = "halves"
    gives = ("time", "voice")

    def extract(self, state, recording):
        time = np.arange(len(recording.samples(8000)) // 80)
        return {"time": time, "voice": (time >= len(time) // 2) & (len(time) > 1000)}


def test_only_the_speakers_voice_of_a_conversation_is_kept(model, voice, tmp_path):
    system = attrs.evolve(model.system, diarisation=Halves())
    states = {**model.scorers.states, "diarisation": {}}
    scorers = attrs.evolve(model.scorers, system=system, states=states)
    diarising = attrs.evolve(
        model, scorers=scorers, fusion=attrs.evolve(model.fusion, system=system)
    )
    speakers = Speakers(diarising, tmp_path)
    turns = [soundfile.read(voice(number, 2))[0][:48_000] for number in (31, 30)]
    call = np.concatenate([np.zeros(16_000), *turns]), 8000
    with pytest.raises(FusionkitError, match=r"2 voices.*at 2-8 s.*Nothing was enrolled"):
        speakers.enroll("a", call)
    assert [speakers.enroll("a", audio) for audio in (voice(30, 2), call, call)] == [1, 2, 2]
    entry, kept = speakers.recordings("a")[1]
    assert "voice 2" in entry.notes[0]
    assert np.corrcoef(kept.waveform()[0], turns[1])[0, 1] > 0.999
    assert speakers.remove_recording("a", call) == 1


def test_removal_erases_audio_of_many_parts(cli, results, model, voice, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_PART_BYTES", 50_000)
    speakers, where = Speakers(model, tmp_path / "s"), ("--speakers", tmp_path / "s")
    speakers.enroll("a", voice(30, 0), voice(30, 2))
    assert "same audio" in speakers.verify("a", voice(30, 2).read_bytes()).notes[-1]

    def traces(take):
        samples, held = fusionkit.recording_of(voice(30, take)).waveform()[0], all_bytes(where[1])
        return np.mean([samples[at : at + 8].tobytes() in held for at in range(0, 40_000, 500)])

    assert traces(0) > 0.9 and traces(2) > 0.9
    cli("speakers", "remove-recording", results / "model", "a", voice(30, 2), *where)
    assert traces(0) > 0.9 and traces(2) == 0
    assert not speakers.verify("a", voice(30, 2)).notes
    cli("speakers", "remove", "a", *where)
    assert traces(0) == 0


def test_no_copy_of_a_removed_vector_stays_in_the_file(tmp_path):
    # SQLite's `secure_delete` alone leaves some, where it moved rows between pages.
    folder, rng = SpeakersFolder(tmp_path), np.random.default_rng(0)
    empty, gone = fusionkit.Enrolment({}, np.empty(0)), rng.permutation(1500)[:1100].tolist()
    with folder.locked("model"), folder.writing() as tables:
        for number in range(1500):
            vector = np.frombuffer(b"<%06d>" % number * rng.integers(5, 40), np.float32)
            speaker = tables.add_speaker(str(number))
            tables.set_enrolment(speaker, "model", empty, [], database.SearchVector("c", vector))
        for number in gone:
            tables.remove_speaker(tables.require(str(number)))
    left = {int(mark) for mark in re.findall(rb"<(\d{6})>", all_bytes(tmp_path))}
    assert left == set(range(1500)) - set(gone)


@pytest.fixture(scope="module")
def format_1(model, corpus, tmp_path_factory):
    """A folder as release 0.1.0 wrote it, with audio that a failed removal left behind."""
    folder, recognizer = tmp_path_factory.mktemp("format-1"), Recognizer(model)
    index = {"format": "fusionkit speakers", "format_version": 1, "model": model.scorers.id}
    write(folder / "store.json", json.dumps(index))

    def save(path, state):
        with write(path, "").open("wb") as file:
            write_state(file, as_state(state))

    for name, number in (("a", 30), ("Zoë", 31), ("removed", 32)):
        stem = folder / hashlib.sha256(name.encode()).hexdigest()
        samples, rate = fusionkit.recording_of(corpus / "eval" / f"voice{number}-0.wav").waveform()
        audio = as_state({"samples": samples, "rate": rate, "words": np.array((), str)})
        save(stem / f"{state_digest(audio)}.npz", audio)
        own = recognizer.enroll((samples, rate))
        speaker = {
            "name": name,
            "recordings": [state_digest(audio)],
            "models": {classifier: state.get() for classifier, state in own.models.items()},
            "attributes": recognizer.pipeline.attributes,
            "values": own.quality,
        }
        if name != "removed":
            save(stem.with_suffix(".npz"), speaker)
    return folder


def test_a_migration_survives_a_kill_at_every_step(format_1, model, voice, tmp_path):
    recognizer = Recognizer(model)
    expected = recognizer.compare(voice(30, 0), voice(30, 2)).llr
    for step in count():
        folder = shutil.copytree(format_1, tmp_path / str(step))
        finished = killed_at_step(step, lambda folder=folder: fusionkit.list_speakers(folder))
        speakers = Speakers(recognizer, folder)
        assert fusionkit.list_speakers(folder) == {"Zoë": 1, "a": 1}
        assert speakers.verify("a", voice(30, 2)).llr == pytest.approx(expected, abs=1e-3)
        fusionkit.remove_speaker(folder, "Zoë")
        assert sorted(os.listdir(folder)) in (
            names := ["speakers.sqlite", "store.json"],
            [".lock", *names],
        )
        if finished:
            break
    assert step > 4
    assert speakers.enroll("a", voice(30, 0), voice(30, 2)) == 2
    assert "same audio" in speakers.verify("a", voice(30, 0)).notes[-1]


def test_a_read_only_folder_is_read_and_never_said_to_be_erased(
    cli, format_1, model, voice, tmp_path, monkeypatch
):
    def denied(path):
        raise PermissionError(13, "Permission denied", str(path))

    # Permissions do not bind root, so the system's answers are played here.
    folder = shutil.copytree(format_1, tmp_path / "s")
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
        assert Speakers(model, folder).identify(voice(30, 2)).candidates[0].name == "a"
        assert "read-only" in cli("speakers", "remove", "a", "--speakers", folder, fails=True).err
    assert sorted(os.listdir(folder)) == sorted(os.listdir(format_1))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", denied)
        done = cli("speakers", "remove", "a", "--speakers", folder, fails=True)
        assert "cannot be deleted" in done.err and not done.out
    cli("speakers", "remove", "a", "--speakers", folder)
    assert not list(folder.rglob("*.npz"))


def test_a_killed_rebuild_leaves_the_earlier_model_working(vector_model, tmp_path):
    old, new = (Speakers(model, tmp_path) for model in (vector_model, renamed(vector_model)))
    for number in range(3):
        old.enroll(str(number), said(number, 0))
    assert not killed_at_step(2, new.rebuild)
    # Speaker 0 is done already, and must be done again.
    old.enroll("0", said(0, 1))
    expected = old.identify(said(0, 2))
    assert not killed_at_step(3, new.rebuild)
    assert old.identify(said(0, 2)) == expected
    assert new.rebuild() == 3 and new.identify(said(0, 2)) == expected
    with pytest.raises(FusionkitError, match="another model"):
        old.identify(said(0, 2))


def test_damage_is_reported(vector_model, tmp_path):
    (speakers := Speakers(vector_model, tmp_path)).enroll("a", said(1, 0))
    whole = (path := tmp_path / "speakers.sqlite").read_bytes()
    vector = speakers.recognizer.enroll(said(1, 0)).models["plda"].get()["vector"].tobytes()[:8]
    for damaged in (whole[:3000], b"", b"x" * 5000, whole.replace(vector, bytes(8))):
        path.write_bytes(damaged)
        with pytest.raises(FusionkitError, match=r"speakers\.sqlite"):
            speakers.verify("a", said(1, 1))


def test_the_shortlist_finds_what_scoring_everyone_finds(vector_model, crowd, monkeypatch):
    monkeypatch.setattr(search, "SHORTLIST", 16)
    speakers, decision = Speakers(vector_model, crowd[0]), Decision(prior=0.99)
    for number in (*range(0, 600, 75), *range(700, 708)):
        found = speakers.identify(said(number, 1), decision)
        full = speakers.recognizer.identify(crowd[1], said(number, 1), decision)
        assert len(found.candidates) <= 256 and found.enrolled == 600
        assert (found.outcome, found.candidates[0].name) == (full.outcome, full.candidates[0].name)
        assert found.probability_of_none == pytest.approx(full.probability_of_none, abs=0.02)
    monkeypatch.setattr(search, "_BATCH_SPEAKERS", 250)
    ranking = speakers.identify(said(number, 1), decision, exhaustive=True).candidates
    assert [c.name for c in ranking] == [c.name for c in full.candidates]


def test_the_shortlist_grows_where_the_cosine_misleads(vector_model, crowd, monkeypatch):
    ranked = VectorIndex.ranked
    monkeypatch.setattr(VectorIndex, "ranked", lambda *arguments: ranked(*arguments)[::-1])
    monkeypatch.setattr(search, "SHORTLIST", 16)
    assert Speakers(vector_model, crowd[0]).identify(said(5, 0)).candidates[0].name == "5"


@pytest.mark.parametrize(("preset", "allowed"), [("robust", True), ("classic", False)])
def test_only_a_model_of_one_embedding_gets_a_shortlist(preset, allowed):
    classifiers = fusionkit.load_system(preset).classifiers
    pipeline = Pipeline(None, {name: (own, None) for name, own in classifiers.items()})
    assert has_one_embedding(pipeline) == allowed


def test_a_loaded_gallery_follows_changes_by_others(vector_model, crowd, tmp_path):
    folder = shutil.copytree(crowd[0], tmp_path / "s")
    loaded, other = Speakers(vector_model, folder), Speakers(vector_model, folder)
    assert loaded.identify(said(5, 1)).candidates[0].name == "5"
    fusionkit.remove_speaker(folder, "5")
    with ThreadPoolExecutor(4) as pool:
        enrolling = [pool.submit(other.enroll, str(n), said(n, 0)) for n in (800, 801)]
        for found in pool.map(loaded.identify, [said(5, 1)] * 4):
            assert "5" not in [candidate.name for candidate in found.candidates]
    assert [future.result() for future in enrolling] == [1, 1]
    found = loaded.identify(said(801, 1))
    assert (found.candidates[0].name, found.enrolled) == ("801", 601)


def test_identify_is_undecided_where_it_cannot_know(vector_model, crowd):
    speakers = Speakers(vector_model, crowd[0])
    assert vector_model.fusion.llr_range[1] < math.log(600 * 9)
    own = speakers.identify(said(7, 0), Decision(prior=0.1))
    assert (own.outcome, own.speaker, own.candidates[0].name) == ("undecided", None, "7")
    assert "highest LLR" in own.reason and "same audio" in own.notes[0]
    empty = speakers.identify(Recording("empty", vectors={"xvector": np.zeros(SIZE)}))
    assert (empty.outcome, empty.enrolled) == ("undecided", 600)
    assert empty.probability_of_none == pytest.approx(0.5)
    assert speakers.identify(said(7, 1), only=["7", "8"]).speaker == "7"
    assert speakers.identify(said(7, 1), only=["8", "9"]).outcome == "none"


@pytest.mark.parametrize(
    ("llrs", "outcome"),
    [
        ([5, -5, -5], "identified"),
        ([5, 3, -5], "identified"),
        ([5, 4.5, -5], "undecided"),
        ([0.9, -5, -5], "undecided"),
        ([-2, -3, -5], "none"),
        ([0.9] + [-5] * 99, "none"),
        ([4] + [-5] * 999, "undecided"),
        ([None, -3, -5], "undecided"),
        ([None, 5, -5], "identified"),
    ],
)
def test_the_three_outcomes(llrs, outcome):
    candidates = [
        Candidate(str(number), 0, 0, "unusable", "the enrolment is unusable", 0)
        if llr is None
        else Candidate(str(number), llr, 0, "target" if llr > 0 else "nontarget", "", llr)
        for number, llr in enumerate(llrs)
    ]
    found = Identification.among(candidates, Decision())
    assert found.outcome == outcome and bool(found.reason) != bool(found.speaker)
    odds = np.mean([math.exp(llr or 0) for llr in llrs])
    assert found.probability_of_none == pytest.approx(1 / (1 + odds))


def test_an_archive_is_searched_into_a_table(cli, results, model, voice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, number in (("=1+1", 30), ("b", 31)):
        Speakers(model, "s").enroll(name, voice(number, 0))
    samples, rate = soundfile.read(voice(30, 2))
    shutil.copy(voice(31, 2), write(tmp_path / "@calls" / "1, other.wav", ""))
    shutil.copy(voice(30, 2), write(tmp_path / "@calls" / "may" / "2.wav", ""))
    soundfile.write("@calls/3.wav", np.zeros(rate), rate)
    soundfile.write("@calls/4.wav", np.c_[samples, samples[::-1]], rate)
    identify = ["identify", results / "model", "--speakers", "s"]
    for _ in ("new", "replaced"):
        found = cli(*identify, "@calls", "--only", "=1+1", "--out", "m.csv", "--json").json
    with open("m.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["recording"], row["outcome"], row["speaker"]) for row in rows] == [
        ("'@calls/may/2.wav", "identified", "'=1+1"),
        ("'@calls/1, other.wav", "none", "'=1+1"),
        ("'@calls/3.wav", "undecided", ""),
        ("'@calls/4.wav", "undecided", ""),
    ]
    expected = Speakers(model, "s").verify("=1+1", voice(30, 2)).llr
    assert float(rows[0]["llr"]) == pytest.approx(expected, abs=1e-5)
    assert float(rows[0]["unbounded_llr"]) >= float(rows[0]["llr"]) and len(found) == 4
    assert "Undecided: the test is unusable" in cli(*identify, "@calls/3.wav").out
    one = cli(*identify, "@calls/may/2.wav", "--json").json
    assert one["speaker"] == "=1+1" and len(one["candidates"]) == 2


NAMES = st.text(min_size=1, max_size=3).filter(lambda name: "/" not in name)
LEAVES = arrays.arrays(
    st.sampled_from(["<f4", ">f8", "i1", "?", "<U3"]), arrays.array_shapes(min_dims=0, min_side=0)
)


@settings(max_examples=25)
@given(st.dictionaries(NAMES, LEAVES | st.dictionaries(NAMES, LEAVES, max_size=2), max_size=3))
def test_a_packed_state_comes_back_the_same(state):
    assert state_digest(unpack(pack(state))) == state_digest(as_state(state))
