"""Live separated audio: in a directory, or on standard output."""

import sys
from pathlib import Path
from typing import override

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.audio.track_files import MAX_PEAK, TrackFiles
from auricle.errors import InputError
from auricle.results.writers import format_csv_header, format_csv_row
from auricle.sinks.protocol import AudioUpdate, FrameUpdate, Sink


def check_live_directory(directory: Path) -> None:
    """Raise InputError unless `directory` is missing or empty."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(
            f"{directory} is not empty, and a recording is never overwritten; choose a new directory"
        )


class DirectorySink(Sink):
    """Writes track-ID.wav and tracks.csv in place, so that they survive a killed process.

    Args:
        directory: Missing or empty.
        sample_rate: In Hz.
        detail_columns: See `list_detail_columns`.
    """

    def __init__(self, directory: Path, sample_rate: int, detail_columns: tuple[str, ...]) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._detail_columns = detail_columns
        self._files = TrackFiles(directory, sample_rate)
        self._table = (directory / "tracks.csv").open("x", buffering=1, encoding="utf-8")
        self._table.write(format_csv_header(detail_columns))

    @override
    def write(self, update: FrameUpdate) -> None:
        self._table.writelines(format_csv_row(row, self._detail_columns) for row in update.frame.sources)

    @override
    def write_audio(self, update: AudioUpdate) -> None:
        self._files.write(update.sample_count, update.audio)

    @override
    def close(self) -> None:
        with self._table:
            self._files.close()


class PcmSink(Sink):
    """Writes the followed talker to standard output, as mono s16le."""

    @override
    def write_audio(self, update: AudioUpdate) -> None:
        samples = update.audio.get(update.target_id)
        sys.stdout.buffer.write(bytes(2 * update.sample_count) if samples is None else encode_pcm(samples))
        sys.stdout.buffer.flush()


def encode_pcm(samples: FloatArray) -> bytes:
    """Return `samples` as s16le, attenuated if they would clip."""
    gain = 32767 * MAX_PEAK / max(float(np.abs(samples).max(initial=0)), MAX_PEAK)
    return np.rint(gain * samples).astype("<i2").tobytes()
