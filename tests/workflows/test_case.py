"""Several known recordings, the case file, and what the case report says."""

import re
import shutil
from html.parser import HTMLParser

import attrs
import numpy as np
import pytest
import soundfile

import fusionkit
from fusionkit import Case, FusionkitError
from fusionkit.recognition.model import Origin
from fusionkit.recognition.validation import validations
from fusionkit.reports import case_plots
from fusionkit.reports.case_cautions import on_the_validation
from fusionkit.reports.case_quality import Placement, meanings
from fusionkit.reports.exhibits import exhibit_of
from fusionkit.reports.numbers import ratio_text
from support import write

MARKUP = "<script>x</script> & {{ 7 * 7 }} <b>"


class Page(HTMLParser):
    """A report as its reader meets it. `lead` is all that comes before the first section."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(path.read_text("utf-8").partition("</head>")[2])
        self.text = " ".join(" ".join(self.pieces).split())
        self.lead = self.text.partition("Propositions")[0]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.pieces.append(data)


@pytest.fixture
def voice(corpus):
    return lambda speaker, take: corpus / "eval" / f"voice{speaker}-{take}.wav"


@pytest.fixture
def report(tmp_path, voice, monkeypatch):
    """The page for a comparison. Its figures are left blank, since drawing is most of the time."""
    monkeypatch.setattr("fusionkit.reports.plots.rendered", lambda figure, form: b"")

    def page(model, known=None, questioned=None, **options):
        known, questioned = known or voice(30, 0), questioned or voice(30, 3)
        fusionkit.compare(model, known, questioned, report=tmp_path / "case.html", **options)
        return Page(tmp_path / "case.html")

    return page


def test_several_known_recordings_and_verify_give_one_report(cli, results, voice, tmp_path):
    known, folder, page = (
        [voice(30, take) for take in range(3)],
        tmp_path / "s",
        tmp_path / "a.html",
    )
    case = write(
        tmp_path / "case.toml",
        f"\ufeffreference = '1 {MARKUP}'\r\nexaminer = '2 {MARKUP}'\r\n"
        f"population = '3 {MARKUP}'\r\n"
        f"[propositions]\r\nsame = '4 {MARKUP}'\r\ndifferent = '5 {MARKUP}'\r\n"
        f"[recordings]\r\nknown = '6 {MARKUP}'\r\nvoice30-1.wav = '7 {MARKUP}'\r\n",
    )
    fusionkit.Speakers(results / "model", folder).enroll("Zoë", *known)
    llrs = []
    for command, *sides in (["compare", *known], ["verify", "Zoë", "--speakers", folder]):
        options = ["--report", page, "--case", case, "--json"]
        found = cli(command, results / "model", *sides, voice(30, 3), *options).json
        shown, (low, high) = Page(page), found["interval"]
        assert found["quality"]["known"]["audio.recordings"] == 3 and low < found["llr"] <= high
        assert f"{ratio_text(found['llr'])} 95% interval: {ratio_text(low)} to" in shown.lead
        assert all(f"{number} {MARKUP}" in shown.text for number in range(1, 8))
        assert "script" not in shown.tags and shown.tags.count("img") == 4 + 2
        assert "Decision" not in shown.text and "not adapted to this case" in shown.lead
        llrs.append(found["llr"])
    assert llrs[0] == pytest.approx(llrs[1], abs=1e-3)


@pytest.mark.parametrize("given", [["--prior", 0.5], ["--set", "decision.cost_miss=3"]])
def test_a_decision_is_shown_when_it_is_asked_for(cli, results, voice, tmp_path, report, given):
    page = tmp_path / "a.html"
    cli("compare", results / "model", voice(30, 0), voice(30, 3), "--report", page, *given)
    assert "Decision: target" in Page(page).lead


def test_repeated_and_unusable_known_recordings_change_nothing(model, voice, tmp_path):
    copy, silence = shutil.copy(voice(30, 0), tmp_path / "copy.wav"), (np.zeros(8000), 8000)
    alone = fusionkit.compare(model, voice(30, 0), voice(30, 3))
    found = fusionkit.compare(model, [silence, voice(30, 0), copy], voice(30, 3))
    assert attrs.evolve(found, notes=[]) == alone
    assert "silent" in found.notes[0] and "copy.wav is left out: it repeats" in found.notes[1]
    assert fusionkit.compare(model, [silence, silence], voice(30, 3)).decision == "unusable"


def test_another_voice_among_the_known_is_noted(model, voice):
    others = [voice(speaker, 0) for speaker in range(31, 36)]
    stranger = min(others, key=lambda other: fusionkit.compare(model, voice(30, 0), other).llr)
    assert "another voice" in fusionkit.compare(model, [voice(30, 0), stranger], others[0]).notes[0]
    assert not fusionkit.compare(model, [voice(30, 0), voice(30, 1)], others[0]).notes


def test_a_refusal_shows_no_figure(model, report):
    lead = report(model, questioned=(np.zeros(8000), 8000)).lead
    assert "No figure is given" in lead and "silent" in lead and "log₁₀" not in lead


def test_it_says_what_the_model_learned_from(model, voice, report):
    [checksum] = fusionkit.Recognizer(model).enroll(voice(30, 3)).checksums
    origin = Origin([checksum[:16]], "first", "folder", True, ["Targets share a session."])
    adapted = attrs.evolve(model, origin=origin)
    lead = report(adapted, questioned=f"{voice(30, 3)} spans=1-6").lead
    assert "was in the model's data" in lead and "share a session" in lead
    assert "not adapted" not in lead
    unlabelled = attrs.evolve(model, origin=attrs.evolve(origin, labelled=False))
    lead = report(unlabelled, questioned=voice(30, 2)).lead
    assert "not calibrated or validated" in lead and "was in the model's data" not in lead


def test_released_models_get_a_report_that_says_what_they_lack(model, report):
    narrow = {"targets": np.array([-0.1, 0.2]), "nontargets": np.array([-0.2, 0.1])}
    released = {"regular": narrow | {"trials": np.array(4), "speakers": np.array(2)}}
    page = report(attrs.evolve(model, validation=released))
    assert "uncertainty is not known" in page.lead and "outside the validated range" in page.lead
    assert "only 2 speakers" in page.lead and "not recorded" in page.text
    assert "has no validation" in report(attrs.evolve(model, validation={})).lead


def test_a_ratio_stronger_than_the_trials_can_confirm_is_flagged(model, voice):
    real = attrs.evolve(validations(model.validation)[0], trials=1009, target_trials=9)
    result = fusionkit.compare(model, voice(30, 0), voice(30, 1))

    def cautions(ratio):
        return str([*on_the_validation(real, 0.2, attrs.evolve(result, llr=np.log(ratio)))])

    assert "confirm" not in cautions(900) + cautions(1 / 9)
    assert "1,000 different-speaker trials can confirm about 1,000 at most" in cautions(1100)
    assert "9 same-speaker trials can confirm about 1/10 at most" in cautions(1 / 11)


def test_quality_is_placed_among_the_validation_recordings(model, voice, report):
    known = [voice(30, 0), voice(30, 1)]
    assert "unlike the validation" not in report(model, known).lead
    page = report(model, known, questioned=f"{voice(30, 3)} spans=1-4")
    assert "The questioned audio is unlike the validation recordings" in page.lead
    assert re.search(r"Net speech: [0-3][.\d]* s, against [4-9]", page.lead)
    assert "Signal-to-noise ratio (dB)" in page.text
    seen = np.linspace(10, 30, 101)
    places = [Placement(value, seen, None) for value in (14.9, 31, 50, None)]
    assert [place.words for place in places] == ["higher than 24%", "above all", "above all", ""]
    assert [place.is_unusual for place in places] == [False, False, True, False]


def test_every_built_in_attribute_has_words(model):
    from fusionkit.testing import build

    assert all(meaning.explanation for meaning in meanings(model).values())
    for estimator in map(build, fusionkit.Registry().of_kind("quality").values()):
        assert set(estimator.meanings) == set(estimator.attributes), estimator.name


def test_spans_are_drawn_in_the_files_own_time(model, voice, tmp_path):
    speech, rate = soundfile.read(voice(30, 0), frames=5 * 8000)
    soundfile.write(path := tmp_path / "a.wav", np.r_[speech, np.zeros(2 * rate), speech], rate)
    exhibit = exhibit_of(fusionkit.Recognizer(model), fusionkit.recording_of(path, spans="3-9"))
    assert np.ravel(exhibit.spans) == pytest.approx([3, 5, 7, 9], abs=0.02)
    assert exhibit.seconds == pytest.approx(12)
    by_second = exhibit.levels.reshape(12, -1)[:, 5:-5].max(1)
    assert np.flatnonzero(by_second < 1e-4).tolist() == [5, 6]


def test_the_legend_is_clear_of_the_curves(model):
    figure = case_plots.tippett(validations(model.validation)[0], 1.0, (0.5, 2.0))
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    assert not legend.overlaps(figure.axes[0].get_window_extent())
    assert legend.x0 >= 0 and legend.x1 <= figure.bbox.x1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("examinor = 'x'", "Did you mean 'examiner'"),
        ("reference = 2027.10", "must be text"),
        ("propositions.same = 'x'", "both propositions"),
        ("recordings.'voice30-9.wav' = 'x'", "names none"),
        ("reference = 'x", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_case_file_is_named(model, report, tmp_path, text, message):
    with pytest.raises(FusionkitError, match=message):
        report(model, case=write(tmp_path / "case.toml", text))
    assert not (tmp_path / "case.html").exists()


def test_a_description_goes_to_one_recording(model, voice):
    names = ["a/x.wav", "b/x.wav", "Zoe\u0308.wav"]
    assert Case(recordings={"b/x.wav": "B", "Zoë.wav": "Z"}).descriptions(names) == ["", "B", "Z"]
    with pytest.raises(FusionkitError, match="names 2"):
        Case(recordings={"x.wav": "?"}).descriptions(names)
    with pytest.raises(FusionkitError, match="--report"):
        fusionkit.compare(model, voice(30, 0), voice(30, 1), case=Case(reference="1"))


def test_ratios_are_written_to_two_figures():
    ratios = [1, 0.999, 3.14, 1 / 314, 1234567, 1e-30]
    expected = ["1", "1", "3.1", "1/310", "1,200,000", "1/1e+30"]
    assert [ratio_text(np.log(ratio)) for ratio in ratios] == expected
