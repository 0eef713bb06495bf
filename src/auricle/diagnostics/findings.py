"""The results of `auricle check`."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from auricle.errors import format_list
from auricle.geometry.array import Array

FindingKind = Literal[
    "dead",
    "clipped",
    "duplicated",
    "playback",
    "polarity",
    "order",
    "scale",
    "geometry",
    "heading",
    "sound",
    "gain",
    "synchronization",
    "convention",
]


class Finding(NamedTuple):
    """One result of a check.

    Attributes:
        kind: The category.
        channels: The affected channels, from 1.
        message: The observation and its remedy.
        is_fault: False for an informational note.
    """

    kind: FindingKind
    channels: tuple[int, ...]
    message: str
    is_fault: bool = True


class Report(NamedTuple):
    """All results of a check.

    Attributes:
        findings: Faults and notes.
        array: The array with every correction that an array file can express, or None if unusable.
    """

    findings: tuple[Finding, ...]
    array: Array | None

    @property
    def faults(self) -> tuple[Finding, ...]:
        """The findings that are faults."""
        return tuple(finding for finding in self.findings if finding.is_fault)


def format_remedy(key: str, values: Iterable[float]) -> str:
    """Return the advice to set `key` to `values` in the array file."""
    return f'use "{key}": {list(values)} in the array file'


def format_channel_subject(channel_numbers: tuple[int, ...]) -> str:
    """Return "channel 1 is" or "channels 1 and 2 are"."""
    return (
        f"channel {channel_numbers[0]} is"
        if len(channel_numbers) == 1
        else f"channels {format_list(channel_numbers)} are"
    )
