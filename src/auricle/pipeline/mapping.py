"""`compute_spatial_spectrum`: a recording's map over direction."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import FRAMES_PER_SECOND, frame_to_time
from auricle.errors import InputError
from auricle.geometry.loading import ArraySpec, load_array
from auricle.methods.maps import build_map_directions
from auricle.methods.registry import MethodSpec
from auricle.pipeline.engine import Engine
from auricle.pipeline.options import Options
from auricle.pipeline.recordings import AudioSpec, open_recording
from auricle.results.spectrum import SpatialSpectrum

_MAX_DIRECTIONS = 20_000
_MAX_VALUES = 250_000_000  # 1 GB, or about 4 hours on the default directions.


def compute_spatial_spectrum(
    audio: AudioSpec,
    array: ArraySpec,
    *,
    sample_rate: float | None = None,
    method: MethodSpec | None = None,
    band: tuple[float, float] | None = None,
    directions: ArrayLike | None = None,
    start_s: float = 0,
    end_s: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> SpatialSpectrum:
    """Compute a map over direction for every 0.1 s frame.

    Args:
        audio: As for `locate`.
        array: Anything that `load_array` accepts.
        sample_rate: In Hz. Required for samples.
        method: Pinna or a classical method.
        band: The lowest and highest frequency to use, in Hz.
        directions: Vectors at which to evaluate the map, shape (points, 3). By default they cover what the
            array observes, 1 to 5 degrees apart.
        start_s: The start of the part to analyze.
        end_s: Its end.
        progress: Called periodically with the fraction that has been read.

    Raises:
        InputError: The audio, the array or an option is invalid, or the method has no map.
    """
    options = Options(method=method, band=band, sources=1)
    with open_recording(audio, load_array(array), sample_rate, start_s, end_s, progress) as recording:
        points = (
            build_map_directions(recording.array.coverage)
            if directions is None
            else _parse_directions(directions)
        )
        reader = recording.reader
        if reader.sample_count / reader.sample_rate * FRAMES_PER_SECOND * len(points) > _MAX_VALUES:
            raise InputError(
                f"the map would have over {_MAX_VALUES:,} values; select a part with start and end"
            )
        engine = Engine(
            recording.array,
            reader.sample_rate,
            reader.channel_count,
            options,
            reader.lossy_codec,
            points,
            has_candidates=False,
        )
        maps = [batch.candidates.maps for batch in engine.process_blocks(reader.blocks)]
        engine.get_final_status()
    values = np.concatenate([np.zeros((0, len(points))), *maps], dtype=np.float32)
    time_s = (recording.start_s + frame_to_time(np.arange(len(values)))).round(2)
    return SpatialSpectrum(time_s, points, values, engine.method.name, engine.array, recording.path)


def _parse_directions(directions: ArrayLike) -> FloatArray:
    vectors = np.asarray(directions, float)
    is_valid = (
        vectors.shape[1:] == (3,) and 0 < len(vectors) <= _MAX_DIRECTIONS and np.isfinite(vectors).all()
    )
    if not (is_valid and vectors.any(axis=1).all()):
        raise InputError(
            f"directions must be 1 to {_MAX_DIRECTIONS} nonzero vectors of shape (points, 3), got "
            f"{vectors.shape}"
        )
    return normalize(vectors)
