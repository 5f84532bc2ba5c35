import io
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
import soundfile
from threadpoolctl import threadpool_info

import fusionkit
from fusionkit import Recognizer, Workspace
from fusionkit.runtime.fitting import FittingContext
from fusionkit.runtime.threads import one_thread
from fusionkit.runtime.workspace import IN_PROCESS
from support import harmonic


@pytest.fixture(scope="module")
def voices(corpus):
    return sorted((corpus / "eval").glob("*.wav"))[:12]


def test_every_form_of_audio_gives_one_answer(model, voices):
    recognizer, content = Recognizer(model), voices[1].read_bytes()
    speaker = recognizer.enroll(voices[0])
    forms = [voices[1], str(voices[1]), content, io.BytesIO(content), soundfile.read(voices[1])]
    llrs = [recognizer.verify(speaker, form).llr for form in forms]
    assert llrs == pytest.approx([fusionkit.compare(model, voices[0], voices[1]).llr] * 5)
    assert llrs[0]


def test_threads_get_the_serial_answers_and_leave_blas_as_it_was(model, voices, tmp_path):
    before = threadpool_info()
    expected = [fusionkit.compare(model, voices[0], voice).llr for voice in voices]
    with ThreadPoolExecutor(6) as pool:
        for _ in ("cold", "from the cache"):
            recognizer = Recognizer(model, Workspace(cache=tmp_path, jobs=1))
            found = pool.map(recognizer.compare, [voices[0]] * len(voices), voices)
            assert [result.llr for result in found] == expected
        assert all(library in threadpool_info() for library in before)
        inside = pool.submit(one_thread(threadpool_info)).result()
    assert {library["num_threads"] for library in inside} == {1}


def test_an_extractor_is_given_batches_and_one_session():
    calls = []

    @attrs.frozen
    class Lengths(fusionkit.Extractor):
        name = "lengths"

        def open_session(self, state):
            calls.append("session")
            return {}

        def extract(self, state, recording):
            pytest.fail("every recording was in a batch")

        def extract_batch(self, state, recordings):
            calls.append(len(recordings))
            return [{"length": len(recording.samples(8000))} for recording in recordings]

    lengths = np.arange(4000, 4020)
    with IN_PROCESS.open() as engine:
        sounds = [(harmonic(120)[:length], 8000) for length in lengths]
        recordings = [engine.store.bind(fusionkit.recording_of(sound)) for sound in sounds]
        (context := FittingContext(engine, recordings)).state(Lengths())
        assert [f["length"] for f in context.features(Lengths(), recordings)] == list(lengths)
    assert calls == ["session", 16, 4]
