"""A live session: from an audio stream to frames with true time stamps."""

import signal
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.audio.streams import AudioStream, Block
from auricle.errors import AuricleWarning
from auricle.pipeline.locator import Locator
from auricle.pipeline.separator import SeparatedBlock, Separator
from auricle.results.rows import Frame
from auricle.sinks.protocol import AudioUpdate, FrameUpdate, Sink
from auricle.tracking.follower import Follower

_MIN_GAP_FILL_S = 0.4  # Silence inserted for a long gap, enough to flush the frames before it.


class LiveSession:
    """Runs a locator or a separator on a stream until the stream ends or a signal arrives.

    Args:
        stream: The audio source.
        processor: Receives every block. It must return every track.
        maps: The queue to which it appends each frame's map, if it does.
        follow: Whether to reduce each frame to the followed talker.
        record: Called with every block, if given.
    """

    def __init__(
        self,
        stream: AudioStream,
        processor: Locator | Separator,
        maps: deque[FloatArray],
        follow: bool,
        record: Callable[[Block], None] | None = None,
    ) -> None:
        self._stream = stream
        self._processor = processor
        self._maps = maps
        self._follow = follow
        self._record = record
        self._follower = Follower()
        self._target_id = 0
        self.overrun_count = 0
        self.dropped_s = 0.0
        self._skipped_s = 0  # Total duration of gaps that the processor did not receive.
        self._sample_count = 0
        self._unix_start_s = 0.0  # When the stream would have started, had it run in real time.
        self._peaks: FloatArray = np.zeros(stream.channel_count)
        self._is_waiting = False
        self._is_stopped = False

    def run(self, sinks: Sequence[Sink]) -> None:
        """Write each frame, and any audio, to `sinks`. SIGINT and SIGTERM stop the loop between two blocks.

        The remaining frames are emitted even if the stream fails.
        """
        with ExitStack() as restore:
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(
                    signal.signal, signal_number, signal.signal(signal_number, self._handle_signal)
                )
            failure = None
            for block in self._read_blocks():
                if isinstance(block, OSError):
                    failure = block
                    break
                self._sample_count += block.dropped_sample_count + len(block.samples)
                self._unix_start_s = time.time() - self._sample_count / self._stream.sample_rate
                if self._record:
                    self._record(block)
                if block.dropped_sample_count:
                    self._fill_gap(block.dropped_sample_count, sinks)
                self._peaks = np.fmax(self._peaks, np.abs(block.samples).max(axis=0))
                self._emit_result(self._processor.push(block.samples), sinks)
            self._emit_result(self._processor.flush(), sinks)
            if failure:
                raise failure

    def _read_blocks(self) -> Iterator[Block | OSError]:
        while not self._is_stopped:
            try:
                self._is_waiting = True
                block = next(self._stream.blocks)
                self._is_waiting = False
            except StopIteration, KeyboardInterrupt:
                return
            except OSError as error:
                yield error
                return
            yield block

    def _handle_signal(self, *_: object) -> None:
        self._is_stopped = True
        was_waiting = self._is_waiting
        self._is_waiting = False
        if was_waiting:
            raise KeyboardInterrupt

    def _fill_gap(self, dropped_sample_count: int, sinks: Sequence[Sink]) -> None:
        """Substitute silence for dropped audio. Whole seconds are skipped, so that a slow host catches up."""
        sample_rate = self._stream.sample_rate
        self.overrun_count = self.overrun_count + 1
        self.dropped_s = self.dropped_s + dropped_sample_count / sample_rate
        if self.overrun_count.bit_count() == 1:
            message = (
                f"overrun {self.overrun_count}: {dropped_sample_count / sample_rate:.2f} s of audio was "
                "lost, and counts as silence"
            )
            warnings.warn(message, AuricleWarning, stacklevel=2)
        skipped_s = max(int(dropped_sample_count / sample_rate - _MIN_GAP_FILL_S), 0)
        silence = np.zeros(
            (dropped_sample_count - skipped_s * sample_rate, self._stream.channel_count), np.float32
        )
        self._emit_result(self._processor.push(silence), sinks)
        self._skipped_s += skipped_s
        for sink in sinks if skipped_s else ():
            sink.write_audio(AudioUpdate(skipped_s * sample_rate, {}, 0))

    def _emit_result(self, result: list[Frame] | SeparatedBlock, sinks: Sequence[Sink]) -> None:
        for frame in result if isinstance(result, list) else result.frames:
            self._emit_frame(frame, sinks)
        if not isinstance(result, list) and result.sample_count:
            for sink in sinks:
                sink.write_audio(AudioUpdate(result.sample_count, result.audio, self._target_id))

    def _emit_frame(self, frame: Frame, sinks: Sequence[Sink]) -> None:
        time_s = round(frame.time_s + self._skipped_s, 2)
        frame = Frame(time_s, tuple(row.replace_time(time_s) for row in frame.sources))
        target = self._follower.follow_frame(frame)
        self._target_id = target.track if target else 0
        update = FrameUpdate(
            Frame(time_s, (target,) if target else ()) if self._follow else frame,
            self._peaks,
            self.overrun_count,
            target,
            self._unix_start_s + time_s,
            self._maps.popleft() if self._maps else None,
        )
        for sink in sinks:
            sink.write(update)
        self._peaks = np.zeros(self._stream.channel_count)
