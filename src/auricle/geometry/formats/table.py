"""Microphone positions as a table, with one row or one column per microphone."""

import re
from pathlib import Path

from auricle.errors import InputError, format_list
from auricle.geometry.array import MAX_CHANNELS, METERS_PER_UNIT, Array
from auricle.io.tables import TableRow, is_data_row, parse_table
from auricle.io.text import parse_number, read_text

_AXIS = re.compile(r"(?:(?:pos|position|mic|coord)[\W_]*)?([xyz])(?:[\W_]+(?:in )?([a-z]+)\W*)?")
_UNITS = dict.fromkeys(("metres", "meters", "pos", "position"), "m") | {
    unit: unit for unit in METERS_PER_UNIT
}
_CHANNEL = re.compile(r"ch|chan|channel")
_LABEL = re.compile(r"mic|microphone|id|index|no\.?|number|#")
_SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")


def read_array(path: Path) -> Array:
    """Read the CSV, TSV or text file at `path`."""
    rows = _remove_comments(parse_table(read_text(path), _is_header))
    if len(rows) > 4 * MAX_CHANNELS:
        raise InputError(f"it has {len(rows):,} rows, far more than an array has microphones")
    axis_rows = [cells for _, cells in rows if _AXIS.fullmatch(cells[0]) and _is_numeric(cells[1:])]
    if len(axis_rows) >= 2:  # The table is transposed.
        if len({len(cells) for cells in axis_rows}) > 1:
            raise InputError("the rows x, y and z differ in length")
        rows = [TableRow(number, list(cells)) for number, cells in enumerate(zip(*axis_rows), 1)]
    for index, (_, cells) in enumerate(rows):
        if _is_header(cells):
            return _parse_with_header(cells, rows[index + 1 :])
    return _parse_without_header(rows)


def _remove_comments(rows: list[TableRow]) -> list[TableRow]:
    """Drop the rows that start with "#", except a header, which only loses that marker."""
    remaining = []
    for line_number, (first, *others) in rows:
        if not first.startswith("#") or _SPREADSHEET_ERROR.fullmatch(first):
            remaining.append(TableRow(line_number, [first, *others]))
        elif _is_header([first, *others]):
            remaining.append(TableRow(line_number, [first.lstrip("# ") or "#", *others]))
    return remaining


def _is_numeric(cells: list[str]) -> bool:
    return bool(cells) and all(parse_number(cell) is not None for cell in cells)


def _is_header(cells: list[str]) -> bool:
    return {"x", "y"} <= {match[1] for cell in cells if (match := _AXIS.fullmatch(cell.lstrip("# ")))}


def _parse_with_header(header: list[str], rows: list[TableRow]) -> Array:
    if header[0] == "#" and all(len(cells) < len(header) for _, cells in rows):
        header = header[1:]  # The "#" is a comment marker, not a column of microphone numbers.
    matches = [(index, match) for index, cell in enumerate(header) if (match := _AXIS.fullmatch(cell))]
    axes = {match[1]: index for index, match in matches}
    units = {match[2] for _, match in matches if match[2]}
    first_cells = {cell.strip("([])") for _, cells in rows[:1] for cell in cells}
    if first_cells & {*_UNITS, "-"} and not is_data_row(rows[0].cells):  # A row of units.
        units |= first_cells & _UNITS.keys()
        rows = rows[1:]
    units = units or {"m"}
    if len(axes) < len(matches):
        raise InputError("its header names an axis twice; keep one column each for x, y and z")
    if len(units) > 1 or not units <= _UNITS.keys():
        raise InputError(f"its columns are in {format_list(sorted(units))}; use one of m, cm and mm for all")
    rows = [row for row in rows if row.cells != header and (len(row.cells) > 1 or _is_numeric(row.cells))]
    for line_number, cells in rows:
        if len(cells) > len(header):
            raise InputError(f"line {line_number} has more cells than the header; check for decimal commas")

    def parse_column(index: int) -> list[float]:
        values = []
        for line_number, cells in rows:
            value = parse_number(cells[index]) if index < len(cells) else None
            if value is None:
                raise InputError(f"line {line_number} needs a number under {header[index]!r}")
            values.append(value)
        return values

    positions = list(zip(*(parse_column(axes[axis]) for axis in sorted(axes))))
    unit = _UNITS[units.pop()]
    for index, name in enumerate(header):
        if _CHANNEL.fullmatch(name):
            if not all(value.is_integer() for value in parse_column(index)):
                raise InputError(f"the column {name!r} must hold integers, counted from 1")
            channels = [int(value) for value in parse_column(index)]
            is_identity = channels == list(range(1, len(channels) + 1))
            return Array.from_positions(positions, unit=unit, channels=None if is_identity else channels)
    for index, name in enumerate(header):
        is_numbered = _LABEL.fullmatch(name) and _is_numeric(
            ["".join(cells[index : index + 1]) for _, cells in rows]
        )
        if is_numbered and parse_column(index) != sorted(parse_column(index)):
            raise InputError(f"the rows are not in the order of {name!r}; sort them, or call it channel")
    return Array.from_positions(positions, unit=unit)


def _parse_without_header(rows: list[TableRow]) -> Array:
    rows = [row for row in rows if any(parse_number(cell) is not None for cell in row.cells)]
    while rows and not is_data_row(rows[0].cells):  # Skip titles.
        rows = rows[1:]
    if not rows:
        raise InputError("it holds no positions; write a header x,y,z and a row for each microphone")
    start = int(all(parse_number(cells[0]) is None for _, cells in rows))  # Skip a column of names.
    table = []
    for line_number, cells in rows:
        if not _is_numeric(cells[start:]) or len(cells) != len(rows[0].cells):
            raise InputError(
                f"line {line_number} is not a row of numbers like the others; add a header x,y,z"
            )
        table.append([parse_number(cell) or 0.0 for cell in cells[start:]])
    first_column = [row[0] for row in table]
    if len(table) > 1 and first_column in (list(range(len(table))), list(range(1, len(table) + 1))):
        if len(table[0]) != 4:
            raise InputError("the first column may be x or a number for each microphone; add a header")
        table = [row[1:] for row in table]
    return Array.from_positions(table)
