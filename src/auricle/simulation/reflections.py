"""Room reflections at an array: image sources, followed in the fast mode by a statistical tail."""

from dataclasses import dataclass

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.directions import from_angles
from auricle.geometry.steering import OpenSteering
from auricle.simulation import diffuse
from auricle.simulation.kernels import LEAD
from auricle.simulation.motion import rotate_to_local
from auricle.simulation.receivers import Receiver, compute_band_weights, compute_filter_length
from auricle.simulation.room import Room

_EARLY_IMAGE_COUNT = 200  # Approximate number of exact images in the fast mode.
_MIN_EARLY_PATH_M = 9.0  # Images whose path exceeds the direct one by less than this are always exact.
_CROSSFADE_M = 3.0  # Path length over which the images fade into the tail.
_DECAY_DB = 50.0
_MAX_DURATION_S = 12.0
_MAX_OPEN_IMAGES = 100_000_000
_MAX_STEERED_IMAGES = 5_000_000
_TALKER_BANDS_HZ = (250.0, 1000.0, 4000.0)
_TALKER_REAR_LOSS = (0.25, 0.45, 0.85)  # Amplitude loss directly behind a talker, per band.


@dataclass(frozen=True)
class Acoustics:
    """Options of the propagation model.

    Attributes:
        exact: Use all image sources, instead of early images and a statistical tail.
        max_order: Maximum reflection order. Requires `exact`.
        duration_s: Length of the response. By default it ends after a decay of 50 dB.
        directivity: From 0 for an omnidirectional source to 1 for a talker who faces along their yaw.
    """

    exact: bool = False
    max_order: int | None = None
    duration_s: float | None = None
    directivity: float = 0.0

    def __post_init__(self) -> None:
        if self.max_order is not None and (self.max_order < 0 or not self.exact):
            raise InputError(f"max_order must be at least 0 and requires exact=True, got {self.max_order}")
        if self.duration_s is not None and not 0 < self.duration_s <= _MAX_DURATION_S:
            raise InputError(
                f"duration_s must be above 0 and at most {_MAX_DURATION_S:g}, got {self.duration_s}"
            )
        if not 0 <= self.directivity <= 1:
            raise InputError(f"directivity must be from 0 to 1, got {self.directivity}")


class Reflections:
    """Computes reflection responses, which are delayed by LEAD samples.

    Args:
        room: The room.
        array: The microphones.
        acoustics: The propagation model.
        max_distance_m: Maximum distance between the source and the array.
        max_sample_count: Limit on the response length, or None.
    """

    def __init__(
        self,
        room: Room,
        array: Array,
        acoustics: Acoustics,
        max_distance_m: float,
        max_sample_count: int | None,
    ) -> None:
        if acoustics.directivity and len(room.bands_hz) == 1:
            room = Room(room.size_m, room.absorption, _TALKER_BANDS_HZ)
        self.bands_hz = room.bands_hz
        self._room = room
        self._array = array
        self._acoustics = acoustics
        self._samples_per_m = SAMPLE_RATE / array.speed_of_sound
        rear_loss = np.interp(np.log(room.bands_hz), np.log(_TALKER_BANDS_HZ), _TALKER_REAR_LOSS)
        self._cardioid_weight = acoustics.directivity * rear_loss / 2
        ringing = compute_filter_length(array) // 2 + round(array.aperture_m * self._samples_per_m)

        path_m = max_distance_m + self._compute_decay_path_m()
        if acoustics.max_order is not None:
            path_m = max_distance_m + (acoustics.max_order + 1) * float(room.size_m.max())
        if acoustics.duration_s is not None:
            if acoustics.duration_s * array.speed_of_sound < max_distance_m:
                raise InputError(
                    f"duration_s ends before the sound has travelled {max_distance_m:.3g} m; lengthen it"
                )
            self.sample_count = round(acoustics.duration_s * SAMPLE_RATE) + LEAD
        else:
            self.sample_count = (
                round(min(path_m * self._samples_per_m, _MAX_DURATION_S * SAMPLE_RATE)) + LEAD + ringing
            )
        self.sample_count = min(self.sample_count, max_sample_count or self.sample_count)
        self._radius_m = self.sample_count / self._samples_per_m + array.aperture_m
        if acoustics.exact:
            self._check_image_count()
        else:
            image_count_radius_m = (3 * _EARLY_IMAGE_COUNT * room.volume_m3 / (4 * np.pi)) ** (1 / 3)
            self._radius_m = max(image_count_radius_m, max_distance_m + _MIN_EARLY_PATH_M)
        early_samples = min(self.sample_count, round(self._radius_m * self._samples_per_m) + LEAD + ringing)
        self._receiver = Receiver(array, room.bands_hz, early_samples)

    @property
    def has_reflections(self) -> bool:
        """Whether any reflection is simulated."""
        return not self._room.is_anechoic and self._acoustics.max_order != 0

    @property
    def has_tail(self) -> bool:
        """Whether a statistical tail follows the image sources."""
        return self.has_reflections and not self._acoustics.exact

    def compute_directivity_gains(self, rays: FloatArray, yaw_deg: FloatArray | float) -> FloatArray:
        """Return the gains (n, bands) along `rays` (n, 3) in the room, for a source with `yaw_deg`."""
        cosines = (normalize(rays) * from_angles(yaw_deg)).sum(axis=1, keepdims=True)
        return (1 - self._cardioid_weight + self._cardioid_weight * cosines).astype(np.float32)

    def compute_image_response(
        self,
        source: FloatArray,
        source_yaw: float,
        center: FloatArray,
        array_yaw: float,
        include_direct: bool,
    ) -> FloatArray:
        """Compute the response of the image sources, shape (microphones, samples).

        Args:
            source: Position in meters, shape (3,).
            source_yaw: In degrees.
            center: The array's position in meters, shape (3,).
            array_yaw: In degrees.
            include_direct: Whether to add the direct path.
        """
        if include_direct:
            offset = (source - center)[None]
            self._receiver.add(
                rotate_to_local(offset, array_yaw), self.compute_directivity_gains(-offset, source_yaw)
            )
        chunks = (
            self._room.generate_images(source, center, self._radius_m, self._acoustics.max_order)
            if self.has_reflections
            else ()
        )
        for offsets, gains, mirrored in chunks:
            if self._acoustics.directivity:
                gains *= self.compute_directivity_gains(-offsets * mirrored, source_yaw)
            if self.has_tail:
                gains *= np.cos(self._compute_crossfade_angle(np.sqrt(np.vecdot(offsets, offsets))))[:, None]
            self._receiver.add(rotate_to_local(offsets, array_yaw) if array_yaw else offsets, gains)
        return self._receiver.pop_responses()

    def sample_tail(self, rng: np.random.Generator) -> FloatArray:
        """Return noise (microphones, samples) with the late images' energy and diffuse-field coherence."""
        spectra = diffuse.sample_white_blocks(self._array.microphone_count, self.sample_count, rng)
        paths_m = np.maximum(np.arange(self.sample_count) - LEAD, 0) / self._samples_per_m
        blocks_m = np.maximum(np.arange(spectra.shape[2]) * diffuse.HOP - LEAD, 0) / self._samples_per_m
        energy = (
            self._room.compute_energy_density(blocks_m)
            * ((1 - self._cardioid_weight) ** 2 + self._cardioid_weight**2 / 3)
            + 1e-30
        )
        # The blocks carry only the spectral tilt. In a dry room the decay is faster than the block rate.
        overall = energy.max(axis=1)
        tilt = np.sqrt(energy / overall[:, None]) @ compute_band_weights(self.bands_hz, 2 * diffuse.HOP)
        spectra *= tilt.T.astype(np.float32)[:, None]
        decay = np.exp(np.interp(paths_m, blocks_m, np.log(overall / self._samples_per_m)) / 2)
        noise = diffuse.synthesize_blocks(
            diffuse.apply_diffuse_mixing(self._array, spectra), self.sample_count
        )
        return noise * (decay * np.sin(self._compute_crossfade_angle(paths_m))).astype(np.float32)

    def _compute_crossfade_angle(self, paths_m: FloatArray) -> FloatArray:
        """Return an angle from 0, for images only, to pi / 2, for the tail only."""
        return np.pi / 2 * np.clip((paths_m - self._radius_m) / _CROSSFADE_M + 1, 0, 1)

    def _compute_decay_path_m(self) -> float:
        """Return the path length beyond which the remaining reflected energy is negligible."""
        if not self.has_reflections:
            return 0.0
        paths_m = np.geomspace(1, _MAX_DURATION_S * self._array.speed_of_sound, 120)
        energy = self._room.compute_energy_density(paths_m).max(axis=1) * paths_m
        remaining = np.cumsum(energy[::-1])[::-1]
        path_m = paths_m[np.count_nonzero(remaining > remaining[0] * 10 ** (-_DECAY_DB / 10)) - 1]
        return float(max(path_m, 2 * self._room.size_m.max()))

    def _check_image_count(self) -> None:
        count = 4 / 3 * np.pi * self._radius_m**3 / self._room.volume_m3 if self.has_reflections else 0
        if self._acoustics.max_order is not None:
            count = min(count, 4 / 3 * (self._acoustics.max_order + 1) ** 3)
        max_count = (
            _MAX_OPEN_IMAGES if isinstance(self._array.steering, OpenSteering) else _MAX_STEERED_IMAGES
        )
        if count > max_count:
            raise InputError(
                f"the exact mode would need {count:.1e} image sources, over its limit of {max_count:.0e} "
                "for this array; use the fast mode, a shorter duration or a max_order"
            )
