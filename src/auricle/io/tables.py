"""The reader for delimited text, as programs, spreadsheets and people write it."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from auricle.errors import InputError
from auricle.io.text import parse_number

_SEPARATORS = ";\t| ,"  # In order of precedence. A comma comes last, because it may be a decimal comma.
_SAMPLE_LINE_COUNT = 200  # The separator is chosen on this many non-empty lines.


class TableRow(NamedTuple):
    """A non-empty row.

    Attributes:
        line_number: From 1.
        cells: In lower case, without surrounding whitespace and without trailing empty cells.
    """

    line_number: int
    cells: list[str]


def parse_table(text: str, is_header: Callable[[list[str]], bool] = lambda _: False) -> list[TableRow]:
    """Split `text` with the separator that yields a header and, secondly, the most numeric rows.

    Args:
        text: The content of the file.
        is_header: Recognizes the cells of the format's header, if it has one.

    Returns:
        All non-empty rows, including any titles and the header.

    Raises:
        InputError: The text is not a table.
    """
    lines = text.lower().splitlines()
    sample = list(islice(filter(str.strip, lines), _SAMPLE_LINE_COUNT))

    def rate_separator(separator: str) -> tuple[bool, int]:
        rows = [cells for _, cells in _split_lines(sample, separator)]
        return any(map(is_header, rows)), sum(map(is_data_row, rows))

    try:
        return list(_split_lines(lines, max(_SEPARATORS, key=rate_separator)))
    except csv.Error as error:
        raise InputError(f"this is not a table ({error})") from None


def is_data_row(cells: list[str]) -> bool:
    """Return whether at least two of `cells` are numbers."""
    return sum(parse_number(cell) is not None for cell in cells) >= 2


def _split_lines(lines: list[str], separator: str) -> Iterator[TableRow]:
    # A quoted cell may span lines, unless an unbalanced quote would make it swallow the remaining rows.
    is_balanced = sum(line.count('"') for line in lines) % 2 == 0
    groups: Iterable[list[str]] = [lines] if is_balanced else ([line] for line in lines)
    line_offset = 0
    for group in groups:
        reader = csv.reader(group, delimiter=separator, skipinitialspace=True)
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield TableRow(line_offset + reader.line_num, cells)
        line_offset += len(group)
