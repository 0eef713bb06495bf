"""Audio capture through PortAudio."""

import math
import queue
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from auricle.arraytypes import FloatArray
from auricle.audio.streams import BLOCK_S, AudioStream, Block
from auricle.errors import InputError

_MAX_BACKLOG_S = 2.0
_READ_TIMEOUT_S = 2.0  # Maximum wait for one block.


def list_input_devices() -> list[dict[str, Any]]:
    """Return PortAudio's description of each device that has input channels."""
    return [device for device in _import_sounddevice().query_devices() if device["max_input_channels"]]


_CLOCK_WINDOW_BLOCKS = 50
_MIN_CLOCK_STEP_S = 0.03  # Well above the drift and the jitter of one window.


@contextmanager
def open_device_stream(
    device: str | None, sample_rate: int | None, channel_count: int
) -> Iterator[AudioStream]:
    """Open a capture device. Capture starts when the first block is requested.

    Args:
        device: A device index or a substring of its name. None selects the system default.
        sample_rate: In Hz. None selects the device's default.
        channel_count: Number of channels to capture.

    Raises:
        InputError: The device is missing or does not support the format.
    """
    sounddevice = _import_sounddevice()
    capture = _CaptureQueue()
    try:
        device_info = sounddevice.query_devices(
            int(device) if device and device.isdecimal() else device, "input"
        )
        if device_info["max_input_channels"] < channel_count:
            raise ValueError(
                f"{device_info['name']} has {device_info['max_input_channels']} of the {channel_count} "
                "channels"
            )
        capture.sample_rate = sample_rate or round(device_info["default_samplerate"])
        options = {"dtype": "float32", "latency": 4 * BLOCK_S, "callback": capture.receive}
        stream = sounddevice.InputStream(
            capture.sample_rate,
            round(BLOCK_S * capture.sample_rate),
            device_info["index"],
            channel_count,
            **options,
        )
    except (ValueError, OverflowError, sounddevice.PortAudioError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"the sound card cannot be opened ({cause}); see `auricle listen --list-devices`"
        ) from None

    def read_blocks() -> Iterator[Block]:
        try:
            stream.start()
            while True:
                yield capture.blocks.get(timeout=_READ_TIMEOUT_S)
        except queue.Empty, sounddevice.PortAudioError:
            raise OSError(
                f"{device_info['name']} delivered no audio for {_READ_TIMEOUT_S:g} s; check that it is "
                "not unplugged"
            ) from None

    try:
        yield AudioStream(capture.sample_rate, channel_count, read_blocks())
    finally:
        stream.close()


class _CaptureQueue:
    """Receives blocks on PortAudio's thread, which must not block, and counts dropped samples."""

    def __init__(self) -> None:
        self.sample_rate = 0
        self.blocks = queue.SimpleQueue[Block]()
        self._dropped_sample_count = 0
        self._is_dropping = False
        self._expected_start_s = 0.0
        self._deficits_s: deque[float] = deque(maxlen=_CLOCK_WINDOW_BLOCKS)
        self._previous_deficit_s = math.inf
        self._received_s = 0.0

    def receive(self, samples: FloatArray, sample_count: int, times: Any, status: Any) -> None:
        self._dropped_sample_count += self._count_lost_samples(sample_count, times, status)
        # After an overrun, drop blocks until the queue is empty, to restore low latency.
        backlog_s = self.blocks.qsize() * sample_count / self.sample_rate
        self._is_dropping = backlog_s > (0 if self._is_dropping else _MAX_BACKLOG_S)
        if self._is_dropping:
            self._dropped_sample_count += sample_count
        else:
            self.blocks.put(Block(samples.copy(), self._dropped_sample_count))
            self._dropped_sample_count = 0

    def _count_lost_samples(self, sample_count: int, times: Any, status: Any) -> int:
        """Return the samples that the host lost before this block.

        WASAPI and PulseAudio never flag an overflow, and MME gives no time stamps. There a loss shows as a
        lasting step in how far the audio is behind the clock, and is counted one window late.
        """
        start_s = times.inputBufferAdcTime or times.currentTime
        lost_s = 0.0
        if status.input_overflow and self._expected_start_s and start_s:
            lost_s = max(start_s - self._expected_start_s, 1 / self.sample_rate)
        self._expected_start_s = start_s and start_s + sample_count / self.sample_rate
        self._received_s += sample_count / self.sample_rate + lost_s
        self._deficits_s.append(time.monotonic() - self._received_s)
        if len(self._deficits_s) == _CLOCK_WINDOW_BLOCKS:
            deficit_s = min(self._deficits_s)  # The minimum ignores late callbacks that catch up.
            if deficit_s - self._previous_deficit_s > _MIN_CLOCK_STEP_S:
                lost_s += deficit_s - self._previous_deficit_s
            self._previous_deficit_s = deficit_s
            self._deficits_s.clear()
        return round(lost_s * self.sample_rate)


def _import_sounddevice() -> Any:
    try:
        import sounddevice
    except ImportError:
        raise InputError(
            "sound cards need sounddevice; install Auricle with its live extra: pip install '.[live]'"
        ) from None
    except OSError:
        raise InputError("sound cards need the PortAudio library; on Debian, install libportaudio2") from None
    return sounddevice
