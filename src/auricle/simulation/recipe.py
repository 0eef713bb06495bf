"""Recipes: distributions of scenes, as typed TOML. `recipes/any-array.toml` documents every key."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from auricle.config import apply_overrides
from auricle.errors import InputError, prefix_errors
from auricle.io.text import find_toml, list_toml_names, read_toml
from auricle.schema import key

Range = tuple[float, float]  # Sampled uniformly. In a file, a single number sets both ends.
Counts = tuple[int, int]
Triple = tuple[float, float, float]
NoiseKind = Literal["white", "pink", "diffuse", "recorded", "directional"]
SPLITS = ("train", "valid", "test")
_BUILT_IN_DIRECTORY = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class CountRecipe:
    """The number of scenes in each split."""

    train: int = key(20480, 1, 1e8)
    valid: int = key(2048, 1, 1e8)
    test: int = key(1024, 1, 1e8)


@dataclass(frozen=True)
class RoomRecipe:
    """The distribution of rooms."""

    smallest_m: Triple = key((4.0, 5.0, 3.0), 1, 100)
    largest_m: Triple = key((10.0, 8.0, 6.0), 1, 100)
    test_sizes_m: tuple[Triple, ...] = key((), 1, 100)
    rt60_s: Range = key((0.2, 1.0), 0, 10)
    wall_gap_m: float = key(0.5, 0, 10)
    exact: bool = False


@dataclass(frozen=True)
class ArrayRecipe:
    """The array, and the distribution of its placement and motion."""

    name: str = "pair:0.08"
    microphones: Counts = key((2, 64), 2, 128)
    aperture_m: Range = key((0.03, 1.0), 0.01, 2)
    place_from: Triple = key((0.0, 0.0, 0.0), 0, 1)
    place_to: Triple = key((1.0, 1.0, 1.0), 0, 1)
    yaw_deg: Range = key((0.0, 0.0), -360, 360)
    moving: float = key(0.0, 0, 1)
    speed_m_s: Range = key((0.1, 0.5), 0, 30)
    turning_deg_s: Range = key((-30.0, 30.0), -720, 720)


@dataclass(frozen=True)
class SourceRecipe:
    """The distribution of sources."""

    count: Counts = key((1, 2), 0, 16)
    absent: float = key(0.0, 0, 1)
    distance_m: Range = key((1.0, 5.0), 0.1, 150)
    azimuth_deg: Range = key((-180.0, 180.0), -360, 360)
    elevation_deg: Range = key((0.0, 0.0), -90, 90)
    apart_deg: float = key(0.0, 0, 180)
    moving: float = key(0.0, 0, 1)
    speed_m_s: Range = key((0.1, 1.0), 0, 30)
    sway_m: Range = key((0.0, 0.25), 0, 10)
    level_db: Range = key((0.0, 0.0), -60, 60)
    level_at: Literal["source", "array"] = "array"
    taking_turns: float = key(0.0, 0, 1)
    other_sounds: float = key(0.0, 0, 1)
    synthetic_sounds: float = key(0.0, 0, 1)


@dataclass(frozen=True)
class NoiseRecipe:
    """The distribution of background noise."""

    kinds: tuple[NoiseKind, ...] = ("white", "pink", "diffuse")
    snr_db: Range = key((0.0, 30.0), -60, float("inf"))
    snr_against: Literal["direct", "reverberant"] = "reverberant"


@dataclass(frozen=True)
class FaultRecipe:
    """The deviations of the device and the room from their descriptions."""

    gain_db: float = key(0.0, 0, 20)
    phase_deg: float = key(0.0, 0, 180)
    position_m: float = key(0.0, 0, 0.02)
    baffle: float = key(0.0, 0, 1)
    hum: float = key(0.0, 0, 1)
    scatter: float = key(0.0, 0, 1)
    wall_spread: float = key(0.0, 0, 0.95)
    absorption_tilt: float = key(0.0, 0, 3)
    directivity: Range = key((0.0, 0.0), 0, 1)


@dataclass(frozen=True)
class Recipe:
    """A distribution of scenes."""

    seconds: float = key(4.0, 0.1, 600)
    static_labels: bool = False
    clean: float = key(0.0, 0, 1)
    count: CountRecipe = CountRecipe()
    room: RoomRecipe = RoomRecipe()
    array: ArrayRecipe = ArrayRecipe()
    sources: SourceRecipe = SourceRecipe()
    noise: NoiseRecipe = NoiseRecipe()
    faults: FaultRecipe = FaultRecipe()

    def to_clean_variant(self) -> Recipe:
        """Return the recipe of the `clean` scenes: anechoic and quiet, like a user's first test."""
        low, high = self.noise.snr_db
        return replace(
            self,
            clean=0.0,
            room=replace(self.room, rt60_s=(0.0, 0.0)),
            sources=replace(self.sources, synthetic_sounds=min(5 * self.sources.synthetic_sounds, 0.6)),
            noise=replace(self.noise, snr_db=(low + 15, high + 25)),
            faults=FaultRecipe(baffle=self.faults.baffle, hum=self.faults.hum),
        )

    def with_overrides(self, overrides: dict[str, Any]) -> Recipe:
        """Return a copy with validated `overrides`, nested as in a file: `{"room": {"rt60_s": 0.3}}`."""
        recipe = apply_overrides(self, overrides)
        for section, low, high in (("room", "smallest_m", "largest_m"), ("array", "place_from", "place_to")):
            part = getattr(recipe, section)
            if any(a > b for a, b in zip(getattr(part, low), getattr(part, high))):
                raise InputError(f"{section}.{low} exceeds {section}.{high}; correct one of them")
        if recipe.static_labels and (recipe.sources.moving or recipe.array.moving):
            raise InputError("static_labels requires sources.moving = 0 and array.moving = 0")
        if recipe.noise.snr_db[0] < recipe.noise.snr_db[1] == float("inf"):
            raise InputError(
                f"noise.snr_db must be a finite range, or inf for no noise, got {recipe.noise.snr_db}"
            )
        return recipe


def list_built_in_recipes() -> list[str]:
    """Return the names of the built-in recipes."""
    return list_toml_names(_BUILT_IN_DIRECTORY)


def find_recipe_path(spec: str | os.PathLike[str]) -> Path:
    """Return the file for `spec`, a built-in name or a path."""
    return find_toml(spec, _BUILT_IN_DIRECTORY, "a recipe")


def load_recipe(spec: Recipe | str | os.PathLike[str]) -> Recipe:
    """Load the recipe `spec`: a built-in name or a TOML file. An array file is relative to that file."""
    if isinstance(spec, Recipe):
        return spec
    path = find_recipe_path(spec)
    with prefix_errors(path):
        if not (overrides := read_toml(path)):
            raise InputError("it is empty; copy a recipe with `auricle simulate NAME --print-recipe`")
        recipe = Recipe().with_overrides(overrides)
    array_path = path.parent / recipe.array.name
    return recipe.with_overrides({"array": {"name": str(array_path)}}) if array_path.is_file() else recipe


def load_recipe_with_overrides(spec: str, overrides: dict[str, Any]) -> Recipe:
    """Load the recipe `spec` and apply `overrides`, whose keys may be written as PART.KEY."""
    recipe = load_recipe(spec)
    for path, value in overrides.items():
        part, dot, name = path.partition(".")
        recipe = recipe.with_overrides({part: {name: value} if dot else value})
    return recipe
