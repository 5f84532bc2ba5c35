"""One speaker's turns, from a file of turns in any of the formats."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.formats.text import composed, read_lines
from fusionkit.formats.turns.audacity import read_label_track
from fusionkit.formats.turns.rttm import rttm_name, turns_by_channel
from fusionkit.formats.turns.textgrid import read_textgrid
from fusionkit.formats.turns.turn import Turn


@attrs.frozen
class TurnFile:
    """A file of turns. `groups` are an RTTM's files and channels, or a TextGrid's tiers."""

    path: Path
    form: str
    groups: dict[str, dict[str, list[Turn]]]

    @classmethod
    def at(cls, path: Path) -> "TurnFile":
        """The format is told from the content, since all three are also saved as `.txt`."""
        content = read_lines(path)
        if b"TextGrid" in content[:200].replace(b"\0", b"") and not content[:1].isdigit():
            return cls(path, "TextGrid", {"": read_textgrid(path)})
        if any(line.split()[:1] == [b"SPEAKER"] for line in content.splitlines()):
            return cls(path, "RTTM", turns_by_channel(path))
        return cls(path, "label track", {"": {"": read_label_track(path)}})

    def chosen(
        self, label: str | None, *, tier: str | None, files: Sequence[str], channel: int | None
    ) -> list[Turn]:
        """The turns of this label, which may be left out where there is only one.

        `files` are the names that the recording may have in an RTTM file, the best first.
        """
        label, groups = label and composed(label), self._of_file(files)
        if self.form == "TextGrid":
            return self._of_tier(groups, label, tier and composed(tier))
        if tier:
            raise FusionkitError(f"{self.path} is not a TextGrid, so it has no tier '{tier}'.")
        if len(groups) > 1 and str(channel) in groups:
            groups = {"": groups[str(channel)]}
        return self._labelled([turn for turns in groups.values() for turn in turns], label)

    def _of_file(self, names: Sequence[str]) -> dict[str, list[Turn]]:
        if len(self.groups) == 1:
            return next(iter(self.groups.values()))
        for name in map(composed, names):
            if found := self.groups.get(name) or self.groups.get(rttm_name(name)):
                return found
        raise FusionkitError(
            f"{self.path} has no turns for {names[0] if names else 'this audio'}, only for "
            f"{examples(self.groups)}. Say which it is with file=NAME."
        )

    def _of_tier(
        self, tiers: dict[str, list[Turn]], label: str | None, tier: str | None
    ) -> list[Turn]:
        """People mark a speaker either with a tier of their own, or with a text in one tier."""
        if tier:
            if tier not in tiers:
                raise FusionkitError(
                    f"{self.path} has no interval tier '{tier}', only {examples(tiers, 20)}."
                )
            return self._labelled(tiers[tier], label) if label else tiers[tier]
        holding = [name for name in tiers if any(turn.label == label for turn in tiers[name])]
        if label in tiers and set(holding) <= {label}:
            return tiers[label]
        if len(holding) == 1 and label not in tiers:
            return self._labelled(tiers[holding[0]], label)
        if len(tiers) == 1:
            return self._labelled(next(iter(tiers.values())), label)
        fault = f"'{label}' in {'several places' if holding else 'no tier'}" if label else "tiers"
        raise FusionkitError(
            f"{self.path} has {fault}. Choose with tier=NAME, and add label=TEXT to take only "
            f"some of its intervals. The tiers are {examples(tiers, 20) or 'all of points'}."
        )

    def _labelled(self, turns: Sequence[Turn], label: str | None) -> list[Turn]:
        milliseconds = Counter[str]()
        for turn in (turns := [turn for turn in turns if turn.end > turn.start]):
            milliseconds[turn.label] += round(1000 * (turn.end - turn.start))
        if not turns:
            raise FusionkitError(f"{self.path} holds no turns.")
        if label in milliseconds or (label is None and len(milliseconds) == 1):
            return [turn for turn in turns if label in (None, turn.label)]
        fault = "several labels" if label is None else f"no label '{label}'"
        labels = (f"'{name}' ({total / 1000:.1f} s)" for name, total in milliseconds.most_common())
        raise FusionkitError(
            f"{self.path} has {fault}. Choose one with label=NAME: {examples(labels, 20)}."
        )
