"""The exception and warning classes, and helpers for their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Invalid user input. The message names the cause and the remedy."""


class AuricleWarning(UserWarning):
    """A defect in the input that Auricle worked around."""


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Prepend `prefix`, usually a file name, to the message of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None


def format_list(items: Iterable[object], conjunction: str = "and") -> str:
    """Join one or more `items` for a message, as in "1, 2 and 3"."""
    *head, tail = map(str, items)
    return f"{', '.join(head)} {conjunction} {tail}" if head else tail
