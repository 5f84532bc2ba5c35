"""Turns one folder per speaker into a corpus."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import zip_longest
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.errors import FusionkitError, examples
from fusionkit.formats.audio.folders import left_out_warnings, list_audio
from fusionkit.formats.audio.selection import channel_number
from fusionkit.formats.text import decoded, read_lines, read_rows
from fusionkit.runtime.files import atomic_folder, file_digest

_TRUSTED_SPEAKERS, _TRUSTED_TARGETS = 20, 300
_MODELS_PER_SPEAKER, _RECORDINGS_PER_MODEL, _TESTS_PER_SPEAKER = 3, 5, 40
_MOST_NONTARGETS = 300_000
_KINDS = ("known", "questioned")


@attrs.frozen
class Item:
    """A recording. `session` and `kind` are empty where the folders do not tell.

    No trial has one `occasion` on both sides. It is a folder's name, and may well name a channel.
    """

    id: str
    path: Path
    speaker: str
    session: str
    kind: str
    text: str
    occasion: str


@attrs.frozen
class Prepared:
    """What `prepare` made: a table of the parts of the corpus, and any warnings."""

    table: Table
    warnings: Sequence[str]


def prepare(
    audio_folder: str | Path,
    out: str | Path,
    *,
    seed: int = 0,
    channel: int | str | None = None,
    with_eval: bool = True,
) -> Prepared:
    """Makes a corpus in `out` from a folder of audio with a subfolder for each speaker.

    Writes lists that point to the audio where it is, and `left-out.tsv` for what they omit.

    Without `with_eval`, the speakers that `eval` would take go to `dev`.
    """
    root, rng = Path(audio_folder).resolve(), np.random.default_rng(seed)
    if not root.is_dir():
        raise FusionkitError(f"There is no folder {audio_folder}.")
    items, left_out = _items(root)
    omissions = _omissions(items, left_out, root)
    warnings, speakers = list(omissions), dict[str, list[Item]]()
    for item in items:
        speakers.setdefault(item.speaker, []).append(item)
    testable = _testable(speakers, warnings)
    each = min(len(testable) // 2, max(round(0.3 * len(speakers)), 2), 300)
    if each < 2 or len(speakers) <= 2 * each:
        need = "both kinds of recording" if any(i.kind for i in items) else "two or more recordings"
        raise FusionkitError(
            f"{audio_folder} has {len(speakers)} speakers, {len(testable)} of them with {need}. "
            "A corpus needs at least 5 and 4, each in a folder of their own."
            + "".join(f"\n{warning}" for warning in omissions)
        )
    drawn = [testable[number] for number in rng.permutation(len(testable))[: 2 * each]]
    parts = {"background": sorted(speakers.keys() - set(drawn))}
    parts |= {"dev": drawn[:each], "eval": drawn[each:]} if with_eval else {"dev": drawn}
    if len(parts["dev"]) < _TRUSTED_SPEAKERS:
        warnings.append(
            f"Only {len(parts['dev'])} of the {len(speakers)} speakers will calibrate the model, "
            "because training keeps the parts' speakers apart. `fusionkit adapt` uses them all to "
            "fit a trained model to these recordings"
            + (f", and --no-eval gives dev {len(drawn)}." if with_eval else ".")
        )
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
        if left_out:
            lines = [f"{str(path)!r}\t{reason}\n" for path, reason in left_out.items()]
            (folder / "left-out.tsv").write_text("".join(lines), "utf-8", "replace")
            if len(left_out) > 20:
                warnings.append(f"{Path(out, 'left-out.tsv')} lists all that was left out.")
    header = ("part", "speakers", "recordings", "transcripts", "trials", "targets")
    return Prepared(Table(f"The corpus in {out}", header, rows), warnings)


def _omissions(items: Sequence[Item], left_out: Mapping[Path, str], root: Path) -> list[str]:
    used = {root} | {folder for item in items for folder in item.path.parents}
    lost = {
        folder.relative_to(root)
        for path in left_out
        for folder in path.parents
        if folder not in used and folder.parent in used and folder.is_relative_to(root)
    }
    whole = [f"Nothing was taken from these folders: {examples(sorted(lost), 20)}."] if lost else []
    return [*left_out_warnings(left_out, root), *whole]


def _testable(speakers: Mapping[str, Sequence[Item]], warnings: list[str]) -> list[str]:
    """The speakers who can give target trials."""
    items = [item for own in speakers.values() for item in own]
    if any(item.kind for item in items):
        if plain := [item.path for item in items if not item.kind]:
            raise FusionkitError(f"Put these under known/ or questioned/ too: {examples(plain)}.")
        known, questioned = ({(i.speaker, i.session) for i in items if i.kind == k} for k in _KINDS)
        if shared := sorted({speaker for speaker, session in known & questioned if session}):
            warnings.append(
                f"Known and questioned recordings of {examples(shared)} share a session, "
                "so figures will be too good."
            )
        return [name for name, own in speakers.items() if len({item.kind for item in own}) > 1]
    testable = [name for name, own in speakers.items() if len({item.session for item in own}) > 1]
    if len(testable) >= max(4, len(speakers) // 10):
        return testable
    warnings.append(
        "Sessions cannot be told apart, so a target trial may pair two parts of one session, "
        "and figures will be too good. Give each session a folder under its speaker."
    )
    return [name for name, own in speakers.items() if len(own) > 1]


def _items(root: Path) -> tuple[list[Item], dict[Path, str]]:
    listing = list_audio(root)
    left_out, places = listing.left_out, dict[Path, Sequence[str]]()
    for path in listing.paths:
        if re.search(r"[\t\r\n\ud800-\udfff]", str(path)):
            left_out[path] = "a list cannot hold its name"
        else:
            places[path] = [p for p in path.relative_to(root).parts if p.lower() not in _KINDS]
    # Folders that everything lies under, such as `wav/`, are not speakers.
    while len({parts[0] for parts in places.values()}) == 1 and min(map(len, places.values())) > 1:
        places = {path: parts[1:] for path, parts in places.items()}
    left_out |= {path: "in no speaker's folder" for path, parts in places.items() if len(parts) < 2}
    paths, first = [path for path in places if path not in left_out], dict[str, Path]()
    with ThreadPoolExecutor() as pool:
        for path, checksum in zip(paths, pool.map(file_digest, paths), strict=True):
            if first.setdefault(checksum, path) != path:
                left_out[path] = "exact copies of other files"
    return list(_named({path: places[path] for path in first.values()}, root)), left_out


def _named(places: Mapping[Path, Sequence[str]], root: Path) -> Iterator[Item]:
    names, used = dict[str, str](), Counter[str]()

    def unique(text: str) -> str:
        slug = re.sub(r"[^\w.-]+", "_", text)
        used[slug] += 1
        return slug if used[slug] == 1 else f"{slug}~{used[slug]}"

    chapter = cache(
        lambda path: {row.key: row.rest for row in read_rows(path)} if path.is_file() else {}
    )
    for path, parts in places.items():
        speaker, *below = _from_speaker_down(parts)
        kind = next((p.lower() for p in path.relative_to(root).parts if p.lower() in _KINDS), "")
        if speaker not in names:
            names[speaker] = unique(speaker)
        session = below[0] if len(below) > 1 else ""
        text = chapter(path.with_name(f"{speaker}-{session}.trans.txt")).get(path.stem, "")
        for beside in filter(Path.is_file, (path.with_suffix(".txt"), path.with_suffix(".lab"))):
            text = decoded(read_lines(beside), beside)
        id = unique("-".join(filter(None, [speaker, kind, *below[:-1], path.stem])))
        yield Item(id, path, names[speaker], session, kind, " ".join(text.split()), kind or session)


def _from_speaker_down(parts: Sequence[str]) -> Sequence[str]:
    """LibriSpeech and VoxCeleb keep their speakers below subsets."""
    if len(parts) > 3 and (
        parts[-1].startswith(f"{parts[-3]}-{parts[-2]}-") or re.fullmatch(r"id\d{5}", parts[-3])
    ):
        return parts[-3:]
    return parts


def _trials(speakers: Sequence[Sequence[Item]], rng: np.random.Generator) -> dict[str, list[str]]:
    """One rule pairs targets and non-targets, so that a channel says nothing of the label."""
    stems = sorted({item.path.stem for own in speakers for item in own})
    ranks = dict(zip(stems, rng.permutation(len(stems)).tolist(), strict=True))
    models: dict[str, list[Item]] = {}
    tests: list[Item] = []
    for own in speakers:
        groups, tested = _dealt([own[number] for number in rng.permutation(len(own))], ranks)
        tests += tested[:_TESTS_PER_SPEAKER]
        for number, group in enumerate(groups[:_MODELS_PER_SPEAKER], 1):
            models[f"{own[0].speaker}+{number}"] = group[:_RECORDINGS_PER_MODEL]
    share, trials = _MOST_NONTARGETS / (len(models) * len(tests)), []
    for name, group in models.items():
        occasions = {item.occasion for item in group}
        for test, drawn in zip(tests, rng.random(len(tests)) < share, strict=True):
            is_target = test.speaker == group[0].speaker
            if (is_target or drawn) and test.occasion not in occasions:
                trials.append(f"{name} {test.id} {'target' if is_target else 'nontarget'}")
    enrolments = [" ".join([name, *(item.id for item in group)]) for name, group in models.items()]
    return {"enroll": enrolments, "trials": trials}


def _dealt(own: Sequence[Item], ranks: Mapping[str, int]) -> tuple[list[list[Item]], list[Item]]:
    """A speaker's recordings as enrolments and as tests."""
    sessions: dict[str, list[Item]] = {}
    for item in own:
        if item.kind != "questioned":
            sessions.setdefault(item.session, []).append(item)
    if own[0].kind:
        return list(sessions.values()), [item for item in own if item.kind == "questioned"]
    if len(sessions) > 1:
        # In turns from each session, so that every model has targets.
        turns = [item for turn in zip_longest(*sessions.values()) for item in turn if item]
        return list(sessions.values()), turns
    # Where speakers' files have the same names, all enrol with the same ones.
    own, used = sorted(own, key=lambda item: ranks[item.path.stem]), Counter[str]()
    for number, item in enumerate(own):
        used[item.path.stem] += 1
        own[number] = attrs.evolve(item, occasion=f"{item.path.stem}/{used[item.path.stem]}")
    enrolled = min(max(len(own) // 3, 1), _RECORDINGS_PER_MODEL)
    return [own[:enrolled]], own[enrolled:]
