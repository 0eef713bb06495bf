"""`auricle listen`."""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from importlib.util import find_spec
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, cast

from auricle.cli.common import (
    ARRAY_HELP,
    add_locating_options,
    add_threads_option,
    get_locating_options,
    parse_positive_integer,
)
from auricle.cli.odas_options import apply_odas_options
from auricle.cli.terminal import discard_stdout, print_message
from auricle.errors import InputError

if TYPE_CHECKING:
    from auricle.arraytypes import FloatArray
    from auricle.audio.streams import AudioStream
    from auricle.geometry.array import Array
    from auricle.methods.registry import MethodInfo
    from auricle.sinks.protocol import Sink


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group().add_argument
    add("--array", metavar="A", help=ARRAY_HELP)
    source(
        "--device", metavar="D", help="a sound card's number, or a part of its name (default: the system's)"
    )
    source("--stdin", action="store_true", help="read raw samples or a WAV stream from standard input")
    source("--file", type=Path, metavar="FILE", help="follow a recording in real time")
    source("--list-devices", action="store_true", help="list the sound cards, and stop")
    add("--rate", type=parse_positive_integer, metavar="R", help="in Hz (default: the sound card's)")
    add("--channels", type=parse_positive_integer, metavar="N", help="in the stream (default: the array's)")
    add("--encoding", metavar="E", help="of raw samples: s16le (default), s24le, s32le or f32le")
    add_locating_options(parser)
    add_threads_option(parser)
    formats = "csv, JSON lines, or ODAS's tracks (default: a dial on a terminal, else csv)"
    add("--format", type=str.lower, choices=["csv", "json", "jsonl", "odas"], help=formats)
    add("--record", type=Path, metavar="FILE", help="also save the audio, to a new .wav or .flac file")
    add(
        "--web",
        nargs="?",
        const="",
        metavar="HOST:PORT",
        help="also serve a live page (default 127.0.0.1:8765)",
    )
    send_help = "also send the frames to odas://, osc:// or tcp://HOST:PORT; may be repeated"
    add("--send", action="append", default=[], metavar="URL", help=send_help)
    separate_help = "separate the sources into this new directory; - writes the followed talker as s16le"
    add(
        "--separate",
        nargs="?",
        const="",
        metavar="DIR",
        help=f"{separate_help}; alone, only --web plays them",
    )
    odas_help = "take the input and the tracked-source output from --array FILE.cfg too"
    add("--from-odas", action="store_true", help=odas_help)


def run(args: argparse.Namespace) -> None:
    """Follow sources live.

    Prints the rows of `auricle locate --causal` as they become known. Ctrl-C ends it.

    Examples:
      auricle listen --array respeaker-usb4 --device ReSpeaker --web
      arecord -t raw -c 6 -r 16000 -f S16_LE | auricle listen --array respeaker-usb4 --stdin --rate 16000
      auricle listen --array circle:6:0.046 --record meeting.wav > meeting.csv
      auricle listen --array respeaker-usb4 --send osc://127.0.0.1:9000 --separate talkers
      auricle listen --array respeaker.cfg --from-odas
    """
    from auricle.audio.devices import list_input_devices
    from auricle.audio.recorder import open_recorder
    from auricle.geometry.loading import convert_to_fuma, load_array, match_channel_count
    from auricle.methods.maps import build_map_directions
    from auricle.methods.registry import find_method, select_default_method
    from auricle.pipeline.locator import Locator
    from auricle.pipeline.separator import Separator
    from auricle.pipeline.session import LiveSession

    if args.list_devices:
        for device in list_input_devices():
            capabilities = f"{device['max_input_channels']} channels at {device['default_samplerate']:.0f} Hz"
            print(f"{device['index']:3}  {device['name']} ({capabilities})")
        return
    if not args.array:
        raise InputError("--array is required; `auricle arrays` lists the presets")
    array = load_array(args.array)
    if args.from_odas:
        apply_odas_options(args)
    _check_outputs(args)
    with ExitStack() as stack:
        stream = _open_stream(args, args.channels or array.required_channel_count, stack)
        array = match_channel_count(
            convert_to_fuma(array) if stream.is_b_format else array, stream.channel_count
        )
        options = get_locating_options(args, "threads")
        method = find_method(args.method or select_default_method(array))
        maps: deque[FloatArray] = deque()
        if args.web is not None and method.has_map:
            options |= {"map_directions": build_map_directions(array.coverage), "on_map": maps.append}
        processor = (Locator if args.separate is None else Separator)(array, stream.sample_rate, **options)
        sinks = [
            stack.enter_context(closing(sink))
            for sink in _create_sinks(args, array, method, stream.sample_rate)
        ]
        record = args.record and stack.enter_context(open_recorder(args.record.expanduser(), stream))
        session = LiveSession(stream, processor, maps, args.follow, record)
        try:
            session.run(sinks)
        except BrokenPipeError:
            discard_stdout()
        finally:
            if session.overrun_count:
                print_message(
                    f"overruns: {session.overrun_count}, in which {session.dropped_s:.2f} s of audio was lost"
                )


def _open_stream(args: argparse.Namespace, channel_count: int, stack: ExitStack) -> AudioStream:
    from auricle.audio.devices import open_device_stream
    from auricle.audio.streams import open_file_stream, open_pipe_stream

    if args.file:
        return stack.enter_context(open_file_stream(args.file.expanduser()))
    if not args.stdin:
        return stack.enter_context(open_device_stream(args.device, args.rate, channel_count))
    if sys.stdin.isatty():
        raise InputError("standard input is a terminal; pipe audio into it, as from arecord")
    return open_pipe_stream(
        cast(BufferedReader, sys.stdin.buffer), args.rate, channel_count, args.encoding or "s16le"
    )


def _check_outputs(args: argparse.Namespace) -> None:
    """Raise InputError for an invalid output, before the input is opened."""
    from auricle.audio.recorder import check_recording_path
    from auricle.sinks.audio import check_live_directory
    from auricle.sinks.network import parse_destination

    if args.web is not None and not find_spec("websockets"):
        raise InputError("--web needs websockets; install Auricle with its live extra: pip install '.[live]'")
    if args.record:
        check_recording_path(args.record.expanduser())
    for url in args.send:
        parse_destination(url)
    if args.separate == "" and args.web is None:
        raise InputError("--separate needs a directory, - for standard output, or --web")
    if args.separate == "-" and (args.format or sys.stdout.isatty()):
        raise InputError(
            "--separate - writes audio to standard output; pipe it to a program, and omit --format"
        )
    if args.separate and args.separate != "-":
        check_live_directory(Path(args.separate).expanduser())


def _create_sinks(
    args: argparse.Namespace, array: Array, method: MethodInfo, sample_rate: int
) -> Iterator[Sink]:
    """Yield the sinks. The one that can fail comes first, so that nothing is written then."""
    from auricle.results.writers import list_detail_columns
    from auricle.sinks.audio import DirectorySink, PcmSink
    from auricle.sinks.network import NetworkSink, parse_destination
    from auricle.sinks.text import TextSink

    title = f"{method.name} on {array.name}"
    if args.web is not None:
        from auricle.sinks.web import WebSink

        web_sink = WebSink(args.web, array, title, None if args.separate is None else sample_rate)
        print_message(f"the page is at {web_sink.url}")
        yield web_sink
    yield from (NetworkSink(parse_destination(url)) for url in args.send)
    if args.separate and args.separate != "-":
        yield DirectorySink(
            Path(args.separate).expanduser(), sample_rate, list_detail_columns(True, method.name)
        )
    if args.separate == "-":
        yield PcmSink()
    elif sys.stdout.isatty() and not args.format:
        from auricle.sinks.dial import DialSink

        yield DialSink(title)
    else:
        yield TextSink(
            args.format or "csv", args.sources or 0, list_detail_columns(args.details, method.name)
        )
