"""Turns one folder per speaker into a corpus."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import zip_longest
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.errors import FusionkitError, examples
from fusionkit.formats.audio.selection import channel_number
from fusionkit.formats.kaldi.corpus import audio_files
from fusionkit.formats.text import decoded, read_lines, read_rows
from fusionkit.runtime.files import atomic_folder, file_digest

_TRUSTED_SPEAKERS, _TRUSTED_TARGETS = 20, 300
_MODELS_PER_SPEAKER, _RECORDINGS_PER_MODEL, _TESTS_PER_SPEAKER = 3, 5, 40
_MOST_NONTARGETS = 300_000


@attrs.frozen
class Item:
    """A recording. `session` is empty where the folders do not tell."""

    id: str
    path: Path
    speaker: str
    session: str
    text: str


@attrs.frozen
class Prepared:
    table: Table
    warnings: Sequence[str]


def prepare(
    audio_folder: str | Path, out: str | Path, *, seed: int = 0, channel: int | str | None = None
) -> Prepared:
    """The lists point to the audio where it is. Nothing is copied."""
    root, rng, warnings = Path(audio_folder).resolve(), np.random.default_rng(seed), list[str]()
    if not root.is_dir():
        raise FusionkitError(f"There is no folder {audio_folder}.")
    speakers: dict[str, list[Item]] = {}
    for item in _items(root, warnings):
        speakers.setdefault(item.speaker, []).append(item)
    testable = [name for name, own in speakers.items() if len({item.session for item in own}) > 1]
    if len(testable) < max(4, len(speakers) // 10):
        testable = [name for name, own in speakers.items() if len(own) > 1]
        warnings.append(
            "Sessions cannot be told apart, so a target trial may pair two parts of one session, "
            "and figures will be too good. Give each session a folder under its speaker."
        )
    each = min(len(testable) // 2, max(round(0.3 * len(speakers)), 2), 300)
    if each < 2 or len(speakers) <= 2 * each:
        raise FusionkitError(
            f"{audio_folder} has {len(speakers)} speakers, {len(testable)} of them with two or "
            "more recordings. A corpus needs at least 5 and 4, each in a folder of their own."
        )
    drawn = [testable[number] for number in rng.permutation(len(testable))]
    parts = {"dev": drawn[:each], "eval": drawn[each : 2 * each]}
    parts = {"background": sorted(speakers.keys() - set(drawn[: 2 * each]))} | parts
    suffix, rows = f" channel={channel_number(channel)}" if channel else "", []
    with atomic_folder(Path(out)) as folder:
        for part, names in parts.items():
            items = [item for name in sorted(names) for item in speakers[name]]
            lists = {
                "wav.scp": [f"{item.id} {item.path}{suffix}" for item in items],
                "utt2spk": [f"{item.id} {item.speaker}" for item in items],
                "text": [f"{item.id} {item.text}" for item in items if item.text],
            }
            if part != "background":
                lists |= _trials([speakers[name] for name in sorted(names)], rng)
            (folder / part).mkdir()
            for name, lines in lists.items():
                if lines:
                    (folder / part / name).write_text("\n".join(lines) + "\n", "utf-8")
            trials = lists.get("trials", [])
            targets = sum(line.endswith(" target") for line in trials)
            rows.append([part, len(names), len(items), len(lists["text"]), len(trials), targets])
            if len(names) < _TRUSTED_SPEAKERS or (trials and targets < _TRUSTED_TARGETS):
                warnings.append(
                    f"{part} has {len(names)} speakers"
                    + (f" and {targets} target trials" if trials else "")
                    + ": too little to trust. Aim for 20 or more speakers and 300 target trials."
                )
    header = ("part", "speakers", "recordings", "transcripts", "trials", "targets")
    return Prepared(Table(f"The corpus in {out}", header, rows), warnings)


def _items(root: Path, warnings: list[str]) -> Iterator[Item]:
    found = audio_files(root)
    paths = [path for path in found if not re.search(r"[\t\r\n\ud800-\udfff]", str(path))]
    if skipped := len(found) - len(paths):
        warnings.append(f"Left out {skipped} files whose names a list cannot hold.")
    # Folders that everything lies under, such as `wav/`, are not speakers.
    while (
        len(tops := {path.relative_to(root).parts[0] for path in paths}) == 1
        and paths[0].parent != root
    ):
        root /= tops.pop()
    if loose := [path.name for path in paths if path.parent == root]:
        warnings.append(f"Left out files that are in no speaker's folder: {examples(loose)}.")
    paths = [path for path in paths if path.parent != root]
    with ThreadPoolExecutor() as pool:
        checksums = list(pool.map(file_digest, paths))
    first = dict(zip(reversed(checksums), reversed(paths), strict=True))
    if copies := [
        path for path, checksum in zip(paths, checksums, strict=True) if first[checksum] != path
    ]:
        warnings.append(f"Left out exact copies of other files: {examples(copies, 3)}.")
    names, used = dict[str, str](), Counter[str]()

    def unique(text: str) -> str:
        slug = re.sub(r"[^\w.-]+", "_", text)
        used[slug] += 1
        return slug if used[slug] == 1 else f"{slug}~{used[slug]}"

    chapter = cache(
        lambda path: {row.key: row.rest for row in read_rows(path)} if path.is_file() else {}
    )
    for path in sorted(first.values()):
        speaker, *below = _from_speaker_down(path.relative_to(root).parts)
        if speaker not in names:
            names[speaker] = unique(speaker)
        session = below[0] if len(below) > 1 else ""
        text = chapter(path.with_name(f"{speaker}-{session}.trans.txt")).get(path.stem, "")
        for beside in filter(Path.is_file, (path.with_suffix(".txt"), path.with_suffix(".lab"))):
            text = decoded(read_lines(beside), beside)
        id = unique("-".join([speaker, *below[:-1], path.stem]))
        yield Item(id, path, names[speaker], session, " ".join(text.split()))


def _from_speaker_down(parts: Sequence[str]) -> Sequence[str]:
    """LibriSpeech and VoxCeleb keep their speakers below subsets."""
    if len(parts) > 3 and (
        parts[-1].startswith(f"{parts[-3]}-{parts[-2]}-") or re.fullmatch(r"id\d{5}", parts[-3])
    ):
        return parts[-3:]
    return parts


def _trials(speakers: Sequence[Sequence[Item]], rng: np.random.Generator) -> dict[str, list[str]]:
    models: dict[str, list[Item]] = {}
    tests: list[Item] = []
    for own in speakers:
        own = [own[number] for number in rng.permutation(len(own))]
        sessions: dict[str, list[Item]] = {}
        for item in own:
            sessions.setdefault(item.session, []).append(item)
        if len(sessions) > 1:
            groups = list(sessions.values())[:_MODELS_PER_SPEAKER]
            # In turns from each session, so that every model has targets.
            turns = [item for turn in zip_longest(*sessions.values()) for item in turn if item]
            tests += turns[:_TESTS_PER_SPEAKER]
        else:
            enrolled = min(max(len(own) // 3, 1), _RECORDINGS_PER_MODEL)
            groups = [[attrs.evolve(item, session="/") for item in own[:enrolled]]]
            tests += own[enrolled:][:_TESTS_PER_SPEAKER]
        for number, group in enumerate(groups, 1):
            models[f"{own[0].speaker}+{number}"] = group[:_RECORDINGS_PER_MODEL]
    share, trials = _MOST_NONTARGETS / (len(models) * len(tests)), []
    for name, (first, *_) in models.items():
        for test, drawn in zip(tests, rng.random(len(tests)) < share, strict=True):
            if test.speaker == first.speaker and test.session != first.session:
                trials.append(f"{name} {test.id} target")
            elif test.speaker != first.speaker and drawn:
                trials.append(f"{name} {test.id} nontarget")
    enrolments = [" ".join([name, *(item.id for item in group)]) for name, group in models.items()]
    return {"enroll": enrolments, "trials": trials}
