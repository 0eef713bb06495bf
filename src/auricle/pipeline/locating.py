"""`locate`: localization in a complete recording."""

import logging
import warnings
from collections.abc import Callable, Sequence

from auricle.diagnostics.empty_result import explain_empty_result
from auricle.dsp.spectrogram import SpectrogramAccumulator
from auricle.errors import AuricleWarning
from auricle.geometry.loading import ArraySpec, load_array
from auricle.methods.registry import MethodSpec
from auricle.pipeline.engine import Engine
from auricle.pipeline.options import DEFAULT_MIN_CONFIDENCE, Options
from auricle.pipeline.recordings import AudioSpec, OpenRecording, open_recording
from auricle.results.tracks import Tracks
from auricle.tracking.builder import TrackBuilder

_logger = logging.getLogger(__name__)


def locate(
    audio: AudioSpec,
    array: ArraySpec,
    *,
    sample_rate: float | None = None,
    method: MethodSpec | None = None,
    sources: int | None = None,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    static: bool = False,
    band: tuple[float, float] | None = None,
    ignore: Sequence[tuple[float, float]] = (),
    causal: bool = False,
    threads: int | None = None,
    speech_only: bool = False,
    follow: bool = False,
    start_s: float = 0,
    end_s: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> Tracks:
    """Find and track the sound sources in a recording.

    Args:
        audio: A file, a list with one mono file per microphone, or samples of shape (samples, channels) or
            (channels, samples).
        array: Anything that `load_array` accepts.
        sample_rate: In Hz. Required for samples.
        method: A name such as "music", or a model directory. The default is the most accurate for the array.
        sources: Maximum simultaneous sources. By default the number is estimated.
        min_confidence: Threshold from 0 to 1. With 0, every frame has the best `sources` estimates.
        static: Whether to assume static sources, and return one row per source without a time.
        band: The lowest and highest frequency to use, in Hz.
        ignore: Azimuth sectors to suppress, in degrees, each anticlockwise from its first angle.
        causal: Whether to limit the lookahead, which gives the result of a `Locator`.
        threads: Maximum cores for a network. The default is OMP_NUM_THREADS, or else all cores.
        speech_only: Whether to drop the tracks that are not speech. The method must be Pinna.
        follow: Whether to return one smoothed row per frame: the current talker, held through pauses.
        start_s: The start of the part to analyze, rounded down to 0.1 s. Times remain the recording's.
        end_s: Its end.
        progress: Called periodically with the fraction of a file that has been read.

    Raises:
        InputError: The audio, the array or an option is invalid.
    """
    options = Options(
        method=method,
        sources=sources,
        min_confidence=min_confidence,
        static=static,
        band=band,
        ignore=ignore,
        causal=causal,
        threads=threads,
        speech_only=speech_only,
        follow=follow,
    )
    with open_recording(audio, load_array(array), sample_rate, start_s, end_s, progress) as recording:
        return locate_recording(recording, [options])[0]


def locate_recording(recording: OpenRecording, option_sets: Sequence[Options]) -> list[Tracks]:
    """Process `recording` once, and return its tracks for each of `option_sets`.

    These must have the same method, band and lookahead.
    """
    reader = recording.reader
    _logger.debug("%s: %d channels, %d samples", recording.path, reader.channel_count, reader.sample_count)
    engine_options = max(option_sets, key=lambda options: options.candidate_count)
    engine = Engine(
        recording.array, reader.sample_rate, reader.channel_count, engine_options, reader.lossy_codec
    )
    accumulator = SpectrogramAccumulator()
    engine.on_batch = accumulator.add
    configs = (options.build_tracking_config(engine.method.is_stateful) for options in option_sets)
    builders = [TrackBuilder(engine.array.coverage, config) for config in configs]
    for batch in engine.process_blocks(reader.blocks):
        for builder in builders:
            builder.add_candidates(batch)
    status = engine.get_final_status()
    spectrogram = accumulator.build(status.duration_s)
    results = [
        Tracks(
            **vars(builder.pop_rows(status).delay(recording.start_s)),
            duration_s=recording.start_s + status.duration_s,
            start_s=recording.start_s,
            method=engine.method.name,
            array=engine.array,
            spectrogram=spectrogram,
            source=recording.path,
        )
        for builder in builders
    ]
    options = option_sets[0]
    is_filtered = (
        options.ignore
        or options.band
        or options.speech_only
        or options.follow
        or options.min_confidence > DEFAULT_MIN_CONFIDENCE
    )
    is_unexplained = not (any(map(len, results)) or is_filtered or status.mismatched_epochs)
    if is_unexplained and (
        message := explain_empty_result(spectrogram, status.has_directional_sound, status.outer_band_hz)
    ):
        warnings.warn(message, AuricleWarning, stacklevel=3)
    return results
