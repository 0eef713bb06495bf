"""Validation of values from files and command lines against frozen dataclasses."""

import difflib
import typing
from dataclasses import fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from auricle.errors import InputError, format_list

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def apply_overrides[Section: DataclassInstance](
    section: Section, overrides: Any, prefix: str = ""
) -> Section:
    """Return a copy of a frozen dataclass with validated new values.

    Args:
        section: The dataclass instance.
        overrides: New values by field name, nested like the fields.
        prefix: Prepended to key names in error messages, such as "model.".

    Raises:
        InputError: A key is unknown or repeated, or a value has the wrong type or range.
    """
    if not isinstance(overrides, dict):
        raise InputError(f"{prefix[:-1]} must be a section, written [{prefix[:-1]}]")
    fields_by_name = {field.name: field for field in fields(section)}
    values = {}
    for raw_name, value in overrides.items():
        name = raw_name.lower().replace("-", "_")
        if name not in fields_by_name:
            suggestions = difflib.get_close_matches(name, fields_by_name, n=1)
            raise InputError(
                f"the key {prefix}{raw_name} is unknown; use "
                f"{format_list(suggestions or fields_by_name, 'or')}"
            )
        if name in values:
            raise InputError(f"the key {prefix}{name} is duplicated; keep one")
        if is_dataclass(getattr(section, name)):
            values[name] = apply_overrides(getattr(section, name), value, f"{name}.")
            continue
        value_type = fields_by_name[name].type
        limits = fields_by_name[name].metadata.get("limits", ())
        try:
            values[name] = _convert_value(value, value_type, limits)
        except ValueError, OverflowError:
            range_text = f", from {limits[0]:g} to {limits[1]:g}" if limits else ""
            raise InputError(
                f"{prefix}{name} must be {_describe_type(value_type)}{range_text}, not {value!r:.60}"
            ) from None
    return replace(section, **values)


def _convert_value(value: Any, value_type: Any, limits: tuple[float, ...]) -> Any:
    """Convert `value` to `value_type` within `limits`, or raise ValueError."""
    type_arguments = typing.get_args(value_type)
    items = list(value) if isinstance(value, list | tuple) else [value]
    if typing.get_origin(value_type) is dict:
        if isinstance(value, dict):
            return _flatten_table(value)
    elif typing.get_origin(value_type) is Literal:
        if str(value).lower() in type_arguments:
            return str(value).lower()
    elif Ellipsis in type_arguments:
        return tuple(_convert_value(item, type_arguments[0], limits) for item in items)
    elif type_arguments:
        items = items * 2 if len(items) == 1 and len(type_arguments) == 2 else items
        numbers = tuple(_convert_value(item, type_arguments[0], limits) for item in items)
        if len(numbers) == len(type_arguments) and (len(type_arguments) != 2 or numbers[0] <= numbers[1]):
            return numbers
    elif value_type in (bool, str):
        if isinstance(value, value_type):
            return value
    elif (
        limits
        and isinstance(value, int | float)
        and limits[0] <= value <= limits[1]
        and value_type(value) == value
    ):
        return value_type(value)
    raise ValueError


def _flatten_table(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Replace nested tables with dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        path = prefix + name.lower()
        flat |= _flatten_table(value, f"{path}.") if isinstance(value, dict) else {path: value}
    return flat


def _describe_type(value_type: Any) -> str:
    type_arguments = typing.get_args(value_type)
    if typing.get_origin(value_type) is dict:
        return "a table"
    if typing.get_origin(value_type) is Literal:
        return format_list(type_arguments, "or")
    if Ellipsis in type_arguments:
        return f"a list, each entry {_describe_type(type_arguments[0])}"
    if type_arguments:
        return (
            f"{_describe_type(type_arguments[0])} or [lowest, highest]"
            if len(type_arguments) == 2
            else "[x, y, z]"
        )
    return {bool: "true or false", str: "text in quotes", int: "a whole number", float: "a number"}[
        value_type
    ]
