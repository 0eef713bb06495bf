"""The messages of each protocol of --send."""

import json
import math
from collections.abc import Callable

from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.results.rows import Row
from auricle.results.writers import ODAS_HOP_S, ODAS_SLOT_COUNT, format_odas_objects
from auricle.sinks.protocol import FrameUpdate
from auricle.sinks.text import build_frame_fields

_HOLD_FRAMES = 20  # ODAS's example configurations keep a silent track for as long.

type Encoder = Callable[[FrameUpdate], bytes]


class OdasEncoder:
    """Encodes tracked sources as ODAS sends them: four slots, in one object per hop of 8 ms.

    A track keeps its slot through a pause, with an activity of 0, unless a new track needs it.
    """

    def __init__(self) -> None:
        self._slots: list[Row | None] = [None] * ODAS_SLOT_COUNT
        self._last_frames = [-math.inf] * ODAS_SLOT_COUNT
        self._frame_count = 0

    def __call__(self, update: FrameUpdate) -> bytes:
        """Return the objects for the hops within the next frame, `update`."""
        frame = self._frame_count
        self._frame_count += 1
        rows = {row.track: row for row in sorted(update.frame.sources, key=lambda row: -row.confidence)}
        for index, held in enumerate(self._slots):
            if held and held.track in rows:
                self._slots[index] = rows.pop(held.track)
                self._last_frames[index] = frame
            elif held:
                self._slots[index] = (
                    held._replace(confidence=0.0)
                    if frame - self._last_frames[index] <= _HOLD_FRAMES
                    else None
                )
        for row in rows.values():
            index = self._last_frames.index(min(self._last_frames))
            if self._last_frames[index] < frame:
                self._slots[index] = row
                self._last_frames[index] = frame
        start, stop = (int(count / FRAMES_PER_SECOND / ODAS_HOP_S + 1e-6) + 1 for count in (frame, frame + 1))
        return format_odas_objects(self._slots, range(start, stop)).encode()


def encode_json_line(update: FrameUpdate) -> bytes:
    """Return `update` as one line of JSON."""
    return (json.dumps(build_frame_fields(update)) + "\n").encode()


def create_osc_encoder() -> Encoder:
    """Return an encoder of one OSC bundle per frame. docs/integrating.md lists its addresses."""
    from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
    from pythonosc.osc_message_builder import build_msg

    def list_arguments(row: Row) -> list[float]:
        values = row.azimuth_deg, row.elevation_deg, row.confidence, row.speech_probability
        return [row.track, *(math.nan if value is None else float(value) for value in values)]

    def encode_bundle(update: FrameUpdate) -> bytes:
        messages = [("/auricle/frame", [update.frame.time_s, len(update.frame.sources)])]
        messages += [("/auricle/source", list_arguments(row)) for row in update.frame.sources]
        messages += [("/auricle/target", list_arguments(update.target))] if update.target else []
        bundle = OscBundleBuilder(IMMEDIATELY)
        for address, arguments in messages:
            bundle.add_content(build_msg(address, arguments))
        return bundle.build().dgram

    return encode_bundle


ENCODERS: dict[str, Callable[[], Encoder]] = {
    "odas": OdasEncoder,
    "osc": create_osc_encoder,
    "tcp": lambda: encode_json_line,
}
