"""--send, with real sockets on loopback."""

import json
import socket
import struct
import time
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from auricle import AuricleWarning, Frame, InputError, Row
from auricle.sinks.encoders import OdasEncoder
from auricle.sinks.network import NetworkSink, parse_destination
from auricle.sinks.protocol import FrameUpdate

pytestmark = pytest.mark.filterwarnings("ignore:.*does not receive")


def make_update(index, tracks=(1,)):
    time_s = round(0.1 * index + 0.05, 2)
    rows = tuple(
        Row(time_s, track, 90.0, None, 1 - 0.05 * track, speech_probability=0.75) for track in tracks
    )
    return FrameUpdate(Frame(time_s, rows), np.zeros(4), 0, rows[0] if rows else None, 1e9 + time_s)


def open_server(port=0):
    server = socket.create_server(("127.0.0.1", port))
    server.settimeout(10)
    return server


def open_sink(scheme, port):
    return closing(NetworkSink(parse_destination(f"{scheme}://127.0.0.1:{port}")))


def parse_odas(data):
    """Clients split the stream where one object's closing brace, a line feed and an opening brace meet."""
    return [json.loads("{" + part + "}") for part in data.decode().strip()[1:-1].split("}\n{")]


def test_odas_objects_have_four_slots_consecutive_stamps_and_ids_that_hold():
    encode = OdasEncoder()
    frames = [(1, 2)] * 2 + [(2,)] * 25 + [(2, 3, 4, 5, 6)]
    objects = parse_odas(b"".join(encode(make_update(*each)) for each in enumerate(frames)))
    assert [each["timeStamp"] for each in objects] == list(range(1, 351))  # 2.8 s in hops of 8 ms.
    assert {len(each["src"]) for each in objects} == {4}
    assert objects[100]["src"][0] == {"id": 1, "tag": "dynamic", "x": 0, "y": 1, "z": 0, "activity": 0}
    assert objects[300]["src"][0] == {"id": 0, "tag": "", "x": 0, "y": 0, "z": 0, "activity": 0}
    assert {each["src"][1]["id"] for each in objects} == {2}
    assert {slot["id"] for slot in objects[-1]["src"]} == {2, 3, 4, 5}


def test_osc_bundle_follows_the_specification():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(10)
        with open_sink("osc", receiver.getsockname()[1]) as sink:
            sink.write(make_update(0))
        data = receiver.recv(4096)
    assert data.startswith(b"#bundle\0")
    assert b"/auricle/frame\0\0,fi\0" + struct.pack(">fi", 0.05, 1) in data
    for address in (b"/auricle/source\0", b"/auricle/target\0"):
        assert address + b",iffff\0\0" + struct.pack(">iffff", 1, 90, np.nan, 0.95, 0.75) in data


def test_receiver_that_starts_late_and_restarts_gets_whole_lines():
    with open_server() as server:
        port = server.getsockname()[1]
    with pytest.warns(AuricleWarning, match="trying again"), open_sink("tcp", port) as sink:
        time.sleep(0.3)
        for _ in range(2):
            with open_server(port) as server:
                server.settimeout(0.02)
                for index in range(500):
                    sink.write(make_update(index))
                    try:
                        connection = server.accept()[0]
                        break
                    except TimeoutError:
                        continue
                with connection, connection.makefile() as lines:
                    sink.write(make_update(index + 1))
                    frame = json.loads(lines.readline())
            assert frame["unix_time_s"] == pytest.approx(1e9 + frame["time_s"], abs=1e-3)
            assert frame["target"]["azimuth_deg"] == 90


@pytest.mark.parametrize("scheme", ["odas", "tcp"])
def test_hour_for_a_receiver_that_reads_nothing_takes_flat_memory(scheme):
    with open_server() as server, open_sink(scheme, server.getsockname()[1]) as sink:
        for index in range(30_000):
            sink.write(make_update(index))
        tracemalloc.start()
        sizes = []
        for index in range(30_000, 36_000):
            sink.write(make_update(index))
            sizes += [tracemalloc.get_traced_memory()[0]] * (index % 1000 == 999)
        tracemalloc.stop()
    assert sizes[-1] < min(sizes[1] + 200_000, 6_000_000)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost:9000",
        "udp://localhost:1",
        "osc://localhost",
        "tcp://:1",
        "tcp://a:70000",
        "odas://[:1",
        "tcp://a..b:1",
        "osc://a:1/x",
    ],
)
def test_malformed_url_is_refused(url):
    with pytest.raises(InputError, match="HOST:PORT"):
        parse_destination(url)
