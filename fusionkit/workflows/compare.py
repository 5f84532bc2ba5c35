"""`compare` and `verify`: the likelihood ratio for a case, and its report."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError
from fusionkit.core.recording import Recording
from fusionkit.core.systems.system import Decision
from fusionkit.formats.audio.sources import AudioInput, recording_of
from fusionkit.formats.case_file import Case
from fusionkit.recognition.comparison import Comparison
from fusionkit.recognition.enrolling import Enroller
from fusionkit.recognition.gallery.admission import OTHER_VOICE_LLR, decoded, screen
from fusionkit.recognition.model_folder import ModelInput
from fusionkit.recognition.pipeline import Enrolment
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.runtime.threads import one_thread
from fusionkit.runtime.workspace import IN_PROCESS, Workspace


def compare(
    model: ModelInput,
    known: AudioInput | list[AudioInput],
    questioned: AudioInput,
    *,
    decision: Decision | None = None,
    report: str | Path | None = None,
    case: Case | str | Path | None = None,
    workspace: Workspace = IN_PROCESS,
) -> Comparison:
    """The likelihood ratio that `questioned` holds the speaker of the `known` recordings.

    `known` is one recording or a list. From a list, repeats and unusable recordings are left out,
    and the result's `notes` say so. `report` names an HTML file to write, and `case` is a `Case`,
    or its TOML file, with the examiner's words for it. The report shows a decision only if
    `decision` is given. By default nothing is cached.
    """
    items = known if isinstance(known, list) else [known]
    knowns, probe = [recording_of(item) for item in items], recording_of(questioned)
    described = _described(case, report, [*knowns, probe])
    recognizer = Recognizer(model, workspace)
    problems, notes = _screened(recognizer, knowns) if knowns[1:] else ([""] * len(knowns), [])
    used = [recording for recording, why in zip(knowns, problems, strict=True) if not why]
    result = recognizer.verify(recognizer.enroll(*used or knowns), probe, decision)
    result = attrs.evolve(result, notes=[*notes, *result.notes])
    if report:
        from fusionkit.reports.case import write_case_report
        from fusionkit.reports.exhibits import exhibit_of, known_exhibits

        exhibits = [*known_exhibits(recognizer, knowns, problems), exhibit_of(recognizer, probe)]
        write_case_report(Path(report), recognizer.model, result, exhibits, described, decision)
    return result


def verify(
    model: ModelInput,
    name: str,
    audio: AudioInput,
    speakers: str | Path,
    *,
    decision: Decision | None = None,
    report: str | Path | None = None,
    case: Case | str | Path | None = None,
    workspace: Workspace = IN_PROCESS,
) -> Comparison:
    """`compare`, where the known speaker is the one enrolled as `name` in the folder `speakers`."""
    from fusionkit.workflows.speakers import Speakers

    people, probe = Speakers(model, speakers, workspace), recording_of(audio)
    enrolled = people.recordings(name) if report else []
    described = _described(case, report, [*(recording for _, recording in enrolled), probe])
    result = people.verify(name, probe, decision)
    if report:
        from fusionkit.reports.case import write_case_report
        from fusionkit.reports.exhibits import enrolled_exhibits, exhibit_of

        exhibits = enrolled_exhibits(people.recognizer, name, enrolled)
        exhibits.append(exhibit_of(people.recognizer, probe))
        write_case_report(Path(report), people.model, result, exhibits, described, decision)
    return result


def _described(
    case: Case | str | Path | None, report: str | Path | None, recordings: Sequence[Recording]
) -> Case:
    """The case, once it and the report's name are checked, which is before any slow work."""
    if not report:
        if case:
            raise FusionkitError(
                "A case's description goes into its report. Add --report FILE.html."
            )
        return Case()
    from fusionkit.reports.pages import claim_report

    names = [recording.id for recording in recordings]
    claim_report(Path(report), map(Path, names))
    found = Case.read(case) if isinstance(case, str | Path) else case or Case()
    found.descriptions(names)
    return found


@one_thread
def _screened(recognizer: Recognizer, knowns: Sequence[Recording]) -> tuple[list[str], list[str]]:
    """Why each known recording is left out, if it is, and notes for the user."""
    problems, notes, heard, kept = [], [], set[str](), list[Enrolment]()
    choices = Enroller(recognizer.pipeline, recognizer.model.fusion).choose(knowns)
    for recording, choice in zip(knowns, choices, strict=True):
        checksum = decoded(recognizer, recording).checksum
        if checksum and checksum in heard:
            problem = "it repeats an earlier one"
        elif choice.problem:
            # Its speech is usable, so it stays, and the enrolment asks which voice is meant.
            problem = ""
        elif not (problem := (found := screen(recognizer, choice.recording, kept)).problem):
            kept.append(found.enrolment)
            if found.llr < OTHER_VOICE_LLR:
                notes.append(
                    f"The known recording {recording.id} seems to hold another voice than those "
                    "before it. It was used all the same, so check that all are of one person."
                )
        heard.add(checksum)
        problems.append(problem)
        if problem:
            notes.append(f"The known recording {recording.id} is left out: {problem}.")
    return problems, notes
