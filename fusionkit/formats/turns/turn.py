"""A speaker turn as plain data."""

from typing import NamedTuple


class Turn(NamedTuple):
    """A labelled stretch of a recording, in seconds of the file's own time."""

    start: float
    end: float
    label: str
