"""Readers for small text files, and normalization of user-typed text."""

import os
import tomllib
from pathlib import Path
from typing import Any

from auricle.errors import InputError, format_list


def read_text(path: Path, max_size_mb: int = 1) -> str:
    """Read a UTF-8 file, with or without a BOM, of at most `max_size_mb` megabytes."""
    if path.stat().st_size > max_size_mb * 1_000_000:
        raise InputError(f"the file is over {max_size_mb} MB; check the path")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it with that encoding") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid TOML ({error})") from None


def list_toml_names(directory: Path) -> list[str]:
    """Return the sorted stems of the TOML files in `directory`."""
    return sorted(path.stem for path in directory.glob("*.toml"))


def find_toml(spec: str | os.PathLike[str], built_in_directory: Path, kind: str) -> Path:
    """Resolve a built-in name or a path to a TOML file.

    Args:
        spec: The name or path. A built-in name takes precedence.
        built_in_directory: Contains the built-in files.
        kind: Describes the file in the error message, such as "a recipe".
    """
    name = normalize_name(os.fspath(spec))
    names = list_toml_names(built_in_directory)
    path = built_in_directory / f"{name}.toml" if name in names else Path(spec).expanduser()
    if not path.is_file():
        raise InputError(f"{spec} is neither {kind} file nor one of {format_list(names)}")
    return path


def parse_number(cell: str) -> float | None:
    """Parse a table cell as a number, accepting a decimal comma. Return None if it is not one."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) if cell[-1:] != "," else None
    except ValueError:
        return None


def normalize_name(text: str) -> str:
    """Return the canonical spelling of a preset, method or network name."""
    return text.strip().lower().replace("_", "-")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) and parse_number(text) is None else text
