"""The numeric tables in which LOCATA and DCASE store their labels."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.errors import InputError, prefix_errors
from auricle.io.tables import parse_table
from auricle.io.text import parse_number, read_text

_MAX_SIZE_MB = 200


def read_columns(path: Path, names: Sequence[str]) -> FloatArray:
    """Read the columns `names` of the table at `path`, shape (rows, names). A cell may be NaN."""
    text = _read_corpus_file(path)
    if len(names) == 1 and (flags := _parse_flags(text, names[0])) is not None:
        return flags
    is_header = set(names).issubset
    with prefix_errors(path):
        rows = iter(parse_table(text, is_header))
        if (header := next((row for row in rows if is_header(row.cells)), None)) is None:
            raise InputError(f"it needs a header with the columns {' '.join(names)}")
        indices = [header.cells.index(name) for name in names]
        values = []
        for line_number, cells in rows:
            if line_number == header.line_number + 1 and not re.search(r"\d|nan", "".join(cells)):
                continue  # A row of units.
            if len(cells) != len(header.cells):
                raise InputError(
                    f"line {line_number} has {len(cells)} cells, but the header has {len(header.cells)}"
                )
            values.append(_parse_numbers(line_number, [cells[index] for index in indices]))
    return np.reshape(values, (-1, len(names)))


def read_header(path: Path) -> set[str]:
    """Return the lower-case cells of the rows of text that precede the numbers of the table at `path`."""
    text = _read_corpus_file(path)
    with prefix_errors(path):
        rows = takewhile(lambda row: not _is_mostly_numeric(row.cells), parse_table(text))
        return {cell.lower() for row in rows for cell in row.cells}


def read_rows(path: Path) -> dict[int, list[float]]:
    """Read the headerless table at `path`, keyed by line number. Leading rows of mostly text are skipped."""
    text = _read_corpus_file(path)
    with prefix_errors(path):
        rows = parse_table(text)
        start = next((index for index, row in enumerate(rows) if _is_mostly_numeric(row.cells)), 0)
        return {line_number: _parse_numbers(line_number, cells) for line_number, cells in rows[start:]}


def _read_corpus_file(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is missing; restore it from the corpus")
    with prefix_errors(path):
        return read_text(path, _MAX_SIZE_MB)


def _parse_flags(text: str, name: str) -> FloatArray | None:
    """Parse a single column of 0 and 1 quickly, or return None. Voice activity has a line per sample."""
    header, *lines = text.splitlines() or [""]
    if header.lower() != name or not set(lines) <= {"0", "1"}:
        return None
    return (np.frombuffer("".join(lines).encode(), np.uint8) == ord("1"))[:, None].astype(np.float32)


def _is_mostly_numeric(cells: list[str]) -> bool:
    words = " ".join(cells).split()
    return 2 * sum(parse_number(word) is not None for word in words) > len(words)


def _parse_numbers(line_number: int, cells: list[str]) -> list[float]:
    numbers = []
    for cell in cells:
        if (number := parse_number(cell)) is None:
            raise InputError(f"line {line_number} holds {cell!r:.40} instead of a number; correct it")
        numbers.append(number)
    return numbers
