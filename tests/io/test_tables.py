import pytest
from hypothesis import given
from hypothesis import strategies as st

from auricle.io.tables import parse_table
from auricle.io.text import parse_number

NUMBERS = st.integers(-9999, 9999).map(lambda value: value / 100)


@given(
    rows=st.lists(st.lists(NUMBERS, min_size=3, max_size=3), min_size=1, max_size=5),
    separator=st.sampled_from([",", ", ", ";", "\t", "|", " ", "   "]),
    has_decimal_comma=st.booleans(),
)
def test_numbers_round_trip_with_any_separator(rows, separator, has_decimal_comma):
    text = "\r\n\r\n".join(separator.join(map(str, row)) for row in rows)
    text = text.replace(".", ",") if has_decimal_comma and "," not in separator else text
    table = parse_table(text)
    assert [list(map(parse_number, row.cells)) for row in table] == rows
    assert [row.line_number for row in table] == list(range(1, 2 * len(rows), 2))


@pytest.mark.parametrize("note", ['"two\nlines"', '"unbalanced', '5" speaker'])
def test_quotes_do_not_swallow_rows(note):
    assert [row.cells[:2] for row in parse_table(f"1,2,{note}\n3,4\n5,6")] == [
        ["1", "2"],
        ["3", "4"],
        ["5", "6"],
    ]
