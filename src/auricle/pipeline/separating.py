"""`separate`: one audio signal per source of a complete recording."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray, SampleArray
from auricle.audio.inputs import AudioInput
from auricle.dsp.timebase import CAUSAL_DELAY_S
from auricle.errors import InputError
from auricle.geometry.loading import ArraySpec, load_array
from auricle.parallel import limit_blas_threads
from auricle.pipeline.locating import locate
from auricle.pipeline.options import build_fixed_rows
from auricle.pipeline.recordings import AudioSpec, open_recording
from auricle.results.columns import TrackColumns
from auricle.results.tracks import Tracks
from auricle.separation.chunks import separate_chunks
from auricle.separation.network import DEFAULT_MASKS, MaskNetwork
from auricle.separation.outputs import check_output_directory, write_separation
from auricle.separation.paths import extract_paths
from auricle.separation.relinking import relink_tracks
from auricle.separation.stream import StreamSeparator
from auricle.separation.synthesis import AudioPart, join_parts

_LOCATING_SHARE = 0.2  # Of the progress.
# With given directions, locating only validates the recording.
_VALIDATION_OPTIONS: dict[str, Any] = {"static": True, "sources": 1, "min_confidence": 0}


@dataclass(frozen=True, eq=False)
class Separation:
    """The result of `separate`.

    Attributes:
        tracks: The sources.
        sample_rate: That of the input, in Hz.
        audio: By track id, with the input's length, timing and scale. It is empty if it went to `out`.
    """

    tracks: Tracks
    sample_rate: float
    audio: dict[int, FloatArray]


@limit_blas_threads()
def separate(
    audio: AudioSpec,
    array: ArraySpec,
    *,
    sample_rate: float | None = None,
    directions: Sequence[tuple[float, float]] = (),
    out: str | os.PathLike[str] | None = None,
    masks: str | os.PathLike[str] = DEFAULT_MASKS,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Separation:
    """Locate the sources in a recording, and estimate each as the first microphone receives it.

    Args:
        audio: As for `locate`.
        array: Anything that `load_array` accepts.
        sample_rate: In Hz. Required for samples.
        directions: Azimuths and elevations in degrees to listen to, instead of the located sources.
        out: A directory for track-ID.wav and tracks.csv. With it, the audio is not kept in memory.
        masks: The mask network: a directory that `auricle train separator` wrote, or the shipped one.
        progress: Called periodically with the completed fraction.
        **options: The other keywords of `locate`, except `follow`. With `causal`, the audio is that of a
            `Separator`.

    Raises:
        InputError: The audio, the array or an option is invalid.
    """
    if options.get("follow"):
        raise InputError("separate returns every track; omit follow")
    if options.get("causal"):  # A stream cannot wait for the whole recording's static sources.
        options["static"] = False
    fixed_rows = build_fixed_rows(directions)
    network = MaskNetwork(masks)
    files = AudioInput.from_spec(audio)
    directory = None if out is None else Path(out).expanduser()
    if directory:
        check_output_directory(directory, files.paths[0] if files else None)
    report = progress or (lambda _: None)
    geometry = load_array(array)
    part = {name: options.pop(name) for name in ("start_s", "end_s") if name in options}
    tracks = locate(
        audio,
        geometry,
        sample_rate=sample_rate,
        progress=lambda share: report(_LOCATING_SHARE * share),
        **part,
        **(_VALIDATION_OPTIONS if fixed_rows else options),
    )
    tracks = replace(tracks, **vars(TrackColumns.from_rows(fixed_rows))) if fixed_rows else tracks
    tracks = tracks if options.get("causal") else relink_tracks(tracks)

    def report_share(share: float) -> None:
        report(_LOCATING_SHARE + (1 - _LOCATING_SHARE) * share)

    with open_recording(audio, geometry, sample_rate, **part, on_progress=report_share) as recording:
        sample_rate = recording.reader.sample_rate
        parts = separate_tracks(
            recording.reader.blocks, tracks, sample_rate, network, options.get("causal", False)
        )
        if not directory:
            return Separation(tracks, sample_rate, join_parts(list(parts))[1])
        write_separation(directory, tracks, round(sample_rate), parts)
    return Separation(tracks, sample_rate, {})


def separate_tracks(
    blocks: Iterable[SampleArray], tracks: Tracks, sample_rate: float, network: MaskNetwork, causal: bool
) -> Iterator[AudioPart]:
    """Yield the audio of `tracks`, without fragments.

    Args:
        blocks: The whole recording, each of shape (samples, channels).
        tracks: Its sources.
        sample_rate: In Hz.
        network: The mask network.
        causal: Whether to process it as a stream.
    """
    tracks = replace(tracks, time_s=(tracks.time_s - tracks.start_s).round(2))
    paths = extract_paths(tracks)
    if causal:
        parts = _replay_stream(
            blocks, tracks, StreamSeparator(tracks.array, sample_rate, network), sample_rate
        )
    else:
        parts = separate_chunks(blocks, tracks.array, sample_rate, paths, network)
    for sample_count, audio in parts:
        yield sample_count, {track: samples for track, samples in audio.items() if track in paths}


def _replay_stream(
    blocks: Iterable[SampleArray], tracks: Tracks, stream: StreamSeparator, sample_rate: float
) -> Iterator[AudioPart]:
    """Feed `stream` the `blocks`, and each row of `tracks` when a `Locator` would have returned it."""
    rows = iter(tracks)
    ready_samples = np.rint(np.nan_to_num(tracks.time_s + CAUSAL_DELAY_S) * sample_rate)
    row_count = 0
    sample_count = 0
    for block in blocks:
        first_edge = stream.block_size - sample_count % stream.block_size
        for part in np.split(block, np.arange(first_edge, len(block), stream.block_size)):
            sample_count += len(part)
            ready_count = int(np.searchsorted(ready_samples, sample_count, "right"))
            stream.add_rows(islice(rows, ready_count - row_count))
            row_count = ready_count
            yield from stream.push(part)
    stream.add_rows(rows)
    yield from stream.flush()
