import re
from collections import Counter

import attrs
import numpy as np

from fusionkit import Array, Context, Recording, State, provides, setting
from fusionkit_plugins.learning.svm import FrequencySvm

_MARKUP = re.compile(r"<[^<>\s]*>|\[[^\[\]\s]*\]")
_WORD = re.compile(r"[^\s.,;:!?\"“”„«»()…—]+")


def _words(recording: Recording) -> list[str]:
    """Without case, punctuation or marks such as `[laughter]`."""
    text = " ".join(recording.words or ()).casefold().replace("’", "'")
    return _WORD.findall(_MARKUP.sub(" ", text))


@attrs.frozen
class Idiolectal(FrequencySvm):
    """The idiolectal level: how often the commonest words occur in the transcript, in an SVM."""

    name = "idiolectal"

    words: int = setting(500, "How many of the background's commonest words", minimum=2)
    min_words: int = setting(10, "A shorter transcript is no evidence", minimum=1)

    @property
    def has_time_axis(self) -> bool:
        return False

    def prepare(self, context: Context) -> State:
        counts = Counter(word for recording in context.background for word in _words(recording))
        commonest = sorted(counts, key=lambda word: (-counts[word], word))[: self.words]
        return {"vocabulary": np.array(commonest, str)}

    def frequencies(self, prepared: State, recording: Recording) -> Array | None:
        counts = Counter(_words(recording))
        found = np.array([counts[word] for word in prepared["vocabulary"].tolist()], float)
        if counts.total() < self.min_words or not found.any():
            return None
        return np.asarray(found / found.sum())


fusionkit_components = provides(Idiolectal)
