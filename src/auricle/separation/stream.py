"""Separation of a stream, from the past alone."""

import math
from collections.abc import Iterable

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray, SampleArray
from auricle.geometry.array import Array
from auricle.results.rows import Row
from auricle.separation.dereverberation import PAST_STEPS
from auricle.separation.estimation import MaskFunction, analyze_spectra, estimate_sources
from auricle.separation.microphones import MicrophoneSet
from auricle.separation.mixture import MixtureConfig, build_priors
from auricle.separation.paths import SILENT_GAP_S, compute_activity, compute_gates, to_bearings
from auricle.separation.pooling import RecursivePooling
from auricle.separation.synthesis import AudioPart, Synthesizer
from auricle.separation.tiles import from_tiles, to_tiles

_BLOCK_STEPS = 4
_WAIT_STEPS = 2  # For the locator's rows. With the block and the window, the delay is at most 9 steps.
_MIXTURE_CONFIG = MixtureConfig(iteration_count=1, diffuse=0.2, white=0.01)
_CLASS_MEMORY_S = 4.0
_ROOM_MEMORY_S = 4.0
_MEMORY_ANGLE = math.radians(15)  # A source's history decays by 1 / e when it has moved this far.
_DIRECTION_GAINS = np.array([[0.5], [0.1]])  # Per row, of a fast and a slow average.
_AVERAGE_LAG_S = 0.8  # Between those two.
_MAX_REMEMBERED_TRACKS = 16
_NOISE_ID = 0
_PLACEHOLDER_ID = -1  # An inactive source, so that the room and the noise are learned in silence too.


class _Source:
    """The recent bearing of a track."""

    def __init__(self, bearing: FloatArray) -> None:
        self.averages = np.stack([bearing, bearing])
        self.time_s = math.inf  # Of the last row. A static source has no end.

    def compute_decay(self, duration_s: float) -> float:
        speed = float(np.linalg.norm(self.averages[0] - self.averages[1])) / _AVERAGE_LAG_S
        return math.exp(-duration_s * (1 / _CLASS_MEMORY_S + speed / _MEMORY_ANGLE))


class StreamSeparator:
    """Separates the tracks whose rows it is given, with a delay of at most 288 ms.

    Args:
        array: The microphones, configured for the stream's channels.
        sample_rate: In Hz.
        compute_masks: The mask network.

    Attributes:
        block_size: Samples per call of `push`.
    """

    def __init__(self, array: Array, sample_rate: float, compute_masks: MaskFunction) -> None:
        self._microphones = MicrophoneSet(array, sample_rate)
        self._compute_masks = compute_masks
        self._synthesizer = Synthesizer(self._microphones.hop)
        self.block_size = _BLOCK_STEPS * self._microphones.hop
        self._sources: dict[int, _Source] = {}
        self._gain_pooling = RecursivePooling()
        self._pooling = RecursivePooling()
        self._live: IntArray = np.zeros(0, int)
        self._sample_count = 0
        self._first_step = -_WAIT_STEPS
        empty = self._microphones.push(np.zeros((0, array.required_channel_count), np.float32))
        self._spectra = np.pad(empty, ((PAST_STEPS + _WAIT_STEPS, 0), (0, 0), (0, 0)))

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Update the sources with the locator's next `rows`."""
        for row in rows:
            bearing = to_bearings(*np.array([row.azimuth_deg, row.elevation_deg, row.distance_m], float))
            source = self._sources.pop(row.track) if row.track in self._sources else _Source(bearing)
            self._sources[row.track] = source  # The order is that of the last rows.
            source.averages += _DIRECTION_GAINS * (bearing - source.averages)
            source.time_s = math.inf if row.time_s is None else row.time_s
        for track in list(self._sources)[:-_MAX_REMEMBERED_TRACKS]:
            del self._sources[track]
            self._pooling.remove_class(track)

    def push(self, block: SampleArray) -> list[AudioPart]:
        """Consume a `block` (samples, channels), and return the audio that it completes."""
        self._sample_count += len(block)
        return self._process_spectra(self._microphones.push(block))

    def flush(self) -> list[AudioPart]:
        """End the stream, and return the remaining audio."""
        padding = (0, _WAIT_STEPS + _BLOCK_STEPS - 1), (0, 0), (0, 0)
        return self._process_spectra(np.pad(self._microphones.flush(), padding))

    def _process_spectra(self, spectra: ComplexArray) -> list[AudioPart]:
        self._spectra = np.concatenate([self._spectra, spectra])
        parts = []
        while len(self._spectra) >= PAST_STEPS + _BLOCK_STEPS + _WAIT_STEPS:
            skipped = max(-self._first_step, 0)
            estimates = self._separate_block(self._spectra[: PAST_STEPS + _BLOCK_STEPS])
            estimates = {track: estimate[skipped:] for track, estimate in estimates.items()}
            parts.append(self._synthesizer.push(estimates, _BLOCK_STEPS - skipped, self._sample_count))
            self._spectra = self._spectra[_BLOCK_STEPS:]
            self._first_step += _BLOCK_STEPS
        return parts

    def _separate_block(self, spectra: ComplexArray) -> dict[int, ComplexArray]:
        """Return the active tracks' spectra for the steps of `spectra` after the first PAST_STEPS."""
        microphones = self._microphones
        time_s = microphones.compute_times_s(self._first_step, _BLOCK_STEPS)
        active = {
            track: source
            for track, source in sorted(self._sources.items())
            if time_s[0] - source.time_s < SILENT_GAP_S + microphones.step_s * _BLOCK_STEPS
        }
        modeled = active or {_PLACEHOLDER_ID: _Source(np.array([1.0, 0, 0, 0]))}
        ends_s = [source.time_s for source in active.values()] or [-math.inf]
        gaps_s = time_s[:, None] - ends_s
        block_s = _BLOCK_STEPS * microphones.step_s
        room_decay = math.exp(-block_s / _ROOM_MEMORY_S)
        self._gain_pooling.start_block((), (), room_decay)
        live, gains = microphones.compute_gains(spectra[PAST_STEPS:], self._gain_pooling)
        if not np.array_equal(live, self._live):
            self._live = live
            self._pooling = RecursivePooling()
        decays = [source.compute_decay(block_s) for source in modeled.values()]
        self._pooling.start_block([*modeled, _NOISE_ID], [*decays, room_decay], room_decay)
        bearings = np.array([[source.averages[0] for source in modeled.values()]])
        priors = build_priors(*microphones.compute_responses(bearings, live), _MIXTURE_CONFIG)
        activity = compute_activity(gaps_s)
        tiles = to_tiles(spectra[:, live] * gains[:, None])
        analysis = analyze_spectra(tiles, priors, activity, self._pooling, _MIXTURE_CONFIG.iteration_count)
        estimates = from_tiles(estimate_sources(analysis, activity, self._pooling, self._compute_masks))
        gates = compute_gates(gaps_s)[..., None]
        return dict(zip(active, (estimates[..., : spectra.shape[2]] * gates).swapaxes(0, 1)))
