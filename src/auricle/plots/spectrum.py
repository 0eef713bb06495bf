"""Pictures of a spatial spectrum. `values` has shape (frames, points), and `directions` (points, 3)."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.errors import InputError
from auricle.geometry.coverage import Coverage
from auricle.geometry.directions import from_angles, to_angles
from auricle.methods.maps import build_map_interpolation, build_profile_indices

_COLORMAP = "magma"
_MAX_COLUMNS = 2000
_MAX_PHOTO_SIZE = 1600, 1600
_OVERLAY_COLUMNS = 96
_OVERLAY_THRESHOLD = 0.4  # Weaker values, relative to the map's range, leave the photograph visible.


def draw_spectrum(
    figure: Figure, time_s: FloatArray, directions: FloatArray, values: FloatArray, coverage: Coverage
) -> None:
    """Draw direction over `time_s` on `figure`, and a sky map if `coverage` is flat or a sphere."""
    figure.set_layout_engine("constrained")
    has_sky = coverage.kind in ("flat", "sphere")
    axes, *sky_axes = figure.subplots(1 + has_sky, squeeze=False).ravel()
    angles_deg, profile_indices = build_profile_indices(directions, coverage)
    starts = np.arange(0, len(values), len(values) // _MAX_COLUMNS + 1)
    profiles = np.maximum.reduceat(values, starts)[:, profile_indices].max(axis=2)
    margin_s = 0.5 / FRAMES_PER_SECOND
    extent = time_s[0] - margin_s, time_s[-1] + margin_s, angles_deg[0], angles_deg[-1]
    image = axes.imshow(
        profiles.T,
        _COLORMAP,
        aspect="auto",
        origin="lower",
        extent=extent,
        vmax=np.percentile(profiles, 99.8),
    )
    axes.set(xlabel="time (s)", ylabel="elevation (°)" if coverage.is_vertical_line else "azimuth (°)")
    axes.set_yticks([tick for tick in range(-180, 271, 45) if angles_deg[0] <= tick <= angles_deg[-1]])
    figure.colorbar(image, ax=axes, pad=0.01)
    if has_sky:
        _draw_sky(sky_axes[0], directions, values.mean(axis=0), coverage)


def _draw_sky(axes: Axes, directions: FloatArray, mean: FloatArray, coverage: Coverage) -> None:
    elevations_deg = to_angles(directions)[1]
    low, high = np.round(np.array([elevations_deg.min(), elevations_deg.max()]) / 15) * 15
    grid = from_angles(np.arange(-180, 181, 3), np.arange(low, high + 1, 3)[:, None])
    sky = (mean @ build_map_interpolation(directions, grid.reshape(-1, 3), coverage)).reshape(grid.shape[:2])
    if coverage.kind == "flat":  # The other side is only a mirror image.
        sky[grid @ coverage.axes[2] < -1e-6] = np.nan
    image = axes.imshow(
        sky, _COLORMAP, aspect="auto", interpolation="bilinear", origin="lower", extent=(-180, 180, low, high)
    )
    axes.set(xlim=(180, -180), xticks=range(-180, 181, 45), xlabel="azimuth (°)", ylabel="elevation (°)")
    axes.set_title("mean over time, seen from the array", fontsize=10)
    axes.figure.colorbar(image, ax=axes, pad=0.01)


def read_photo(path: Path, coverage: Coverage, fov_deg: float) -> Image.Image:
    """Read the photograph at `path`. Raise InputError unless `coverage` and `fov_deg` suit an overlay."""
    if coverage.kind != "flat" or not 1 <= fov_deg <= 160:
        raise InputError(
            "a photograph needs a flat array and a field of view from 1 to 160 degrees, got a "
            f"{coverage.kind} and {fov_deg:g}"
        )
    try:
        with Image.open(path.expanduser(), formats=["JPEG", "PNG", "WEBP", "TIFF", "BMP"]) as image:
            return ImageOps.contain(ImageOps.exif_transpose(image).convert("RGB"), _MAX_PHOTO_SIZE)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} cannot be read as a photograph ({error}); give a JPEG or PNG file"
        ) from None


def draw_over_photo(
    figure: Figure,
    photo: Image.Image,
    fov_deg: float,
    directions: FloatArray,
    values: FloatArray,
    coverage: Coverage,
) -> None:
    """Draw the mean of `values` over `photo`, from a pinhole camera along the normal of `coverage`."""
    forward = coverage.axes[2]
    right = normalize(np.cross(forward, [1.0, 0, 0] if abs(forward[2]) > 0.99 else [0, 0, 1.0]))
    half_width = np.tan(np.radians(fov_deg) / 2)
    half_height = half_width * photo.height / photo.width
    x = np.linspace(-half_width, half_width, _OVERLAY_COLUMNS)
    y = np.linspace(
        half_height, -half_height, max(round(_OVERLAY_COLUMNS * min(half_height / half_width, 2)), 2)
    )
    rays = normalize(forward + x[:, None] * right + y[:, None, None] * np.cross(right, forward))
    mean = values.mean(axis=0)
    overlay = (mean @ build_map_interpolation(directions, rays.reshape(-1, 3), coverage)).reshape(
        rays.shape[:2]
    )
    # The scale includes what lies outside the photograph, so that an empty view stays empty.
    overlay = (overlay - np.median(mean)) / (mean.max() - np.median(mean) + 1e-30)
    alpha = 0.7 * np.clip(4 * (overlay - _OVERLAY_THRESHOLD), 0, 1)
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.92))
    axes.imshow(photo)
    extent = -0.5, photo.width - 0.5, photo.height - 0.5, -0.5
    axes.imshow(
        overlay, "turbo", interpolation="bicubic", alpha=alpha, vmin=_OVERLAY_THRESHOLD, vmax=1, extent=extent
    )
    axes.set_axis_off()
