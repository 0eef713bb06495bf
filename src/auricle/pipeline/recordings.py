"""One way to read a whole recording, whether it is in files or in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from auricle.arraytypes import SampleArray
from auricle.audio.files import Reader
from auricle.audio.inputs import AudioInput, PathSpec, resolve_range
from auricle.dsp.framing import check_sample_rate
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.loading import convert_to_fuma
from auricle.pipeline.samples import convert_samples, is_channels_first

type AudioSpec = PathSpec | Sequence[PathSpec] | ArrayLike


class OpenRecording(NamedTuple):
    """A recording that is being read.

    Attributes:
        reader: Provides the selected part.
        array: The array, in the convention that the file declares.
        path: The first file, if any.
        start_s: The start of the part.
    """

    reader: Reader
    array: Array
    path: Path | None
    start_s: float


@contextmanager
def open_recording(
    audio: AudioSpec,
    array: Array,
    sample_rate: float | None = None,
    start_s: float = 0,
    end_s: float | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Iterator[OpenRecording]:
    """Open `audio`. The arguments are those of `auricle.locate`."""
    files = AudioInput.from_spec(audio, start_s, end_s)
    start_s, end_s = resolve_range(start_s, end_s)
    with (
        files.open()
        if files
        else nullcontext(_read_samples(audio, array, sample_rate, start_s, end_s)) as reader
    ):
        if sample_rate not in (None, reader.sample_rate):
            raise InputError(
                f"its sample rate is {reader.sample_rate} Hz, not {sample_rate}; omit sample_rate for a file"
            )
        check_sample_rate(reader.sample_rate)
        yield OpenRecording(
            reader._replace(blocks=_report_blocks(reader, on_progress)) if on_progress else reader,
            convert_to_fuma(array) if reader.is_b_format else array,
            files.paths[0] if files else None,
            start_s,
        )


def _read_samples(
    audio: Any, array: Array, sample_rate: float | None, start_s: float, end_s: float
) -> Reader:
    if sample_rate is None:
        raise InputError("sample_rate is required for an array of samples; give it in Hz")
    check_sample_rate(sample_rate)
    samples = convert_samples(audio)
    samples = samples.T if is_channels_first(samples, array) else samples
    samples = samples[round(start_s * sample_rate) : round(min(end_s * sample_rate, len(samples)))]
    return Reader(sample_rate, samples.shape[1], len(samples), iter([samples]))


def _report_blocks(reader: Reader, on_progress: Callable[[float], None]) -> Iterator[SampleArray]:
    sample_count = 0
    for block in reader.blocks:
        yield block
        sample_count += len(block)
        on_progress(min(sample_count / max(reader.sample_count, 1), 1))
