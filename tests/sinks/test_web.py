import json
import shutil
import socket
import urllib.error
import urllib.request
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from auricle import Frame, InputError, Row, load_array
from auricle.methods.maps import build_map_directions
from auricle.sinks import web
from auricle.sinks.protocol import AudioUpdate, FrameUpdate
from auricle.sinks.web import WebSink

ARRAY = load_array("respeaker-usb4")
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
READ_PIXEL = """([x, y]) => {
    const canvas = document.getElementById("dial");
    return [...canvas.getContext("2d").getImageData(x, y * canvas.height, 1, 1).data];
}"""


@contextmanager
def open_sink(address, array, title):
    with closing(WebSink(address, array, title)) as sink:
        yield sink.url, sink.write


def make_update(time_s, track=1, channel_count=6):
    return FrameUpdate(Frame(time_s, (Row(time_s, track, 180.0, 12.0, 0.9),)), np.full(channel_count, 0.1), 0)


def test_page_shows_sources_escapes_names_and_reconnects():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        with open_sink("0", ARRAY, "<b>mine</b>") as (url, write):
            page.goto(url)
            expect(page.locator("#title")).to_contain_text("<b>mine</b>")
            write(make_update(0.05))
            expect(page.locator("#sources td")).to_have_text(["1", "-", "180°", "12°", "0.90"])
            expect(page.locator("#levels div:not(.spare)")).to_have_text(["2", "3", "4", "5"])
            # 180 degrees is on the left.
            assert page.evaluate(READ_PIXEL, [32, 0.5]) == [0x4C, 0xC2, 0xFF, 255]
        expect(page.locator("#status")).to_contain_text("disconnected")
        with open_sink(url, ARRAY, "again") as (_, write):
            expect(page.locator("#title")).to_contain_text("again")
            write(make_update(0.05, track=2))
            expect(page.locator("#sources td").first).to_have_text("2")
    assert not errors


def test_server_binds_loopback_and_rejects_other_origins():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with open_sink("0", ARRAY, "") as (url, _):
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1"
        assert b"<canvas" in opener.open(url).read()
        with pytest.raises(urllib.error.HTTPError, match="403"):
            opener.open(urllib.request.Request(url, headers={"Host": "example.invalid"}))
        client_socket = socket.create_connection((address.hostname, address.port))
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{address.netloc}/frames", sock=client_socket, origin="http://example.invalid")
        with pytest.raises(InputError, match="another port"), open_sink(url, ARRAY, ""):
            pass


def test_stalled_client_does_not_block_other_clients():
    def connect_client(url):
        address = urlsplit(url)
        client_socket = socket.create_connection((address.hostname, address.port))
        return connect(f"ws://{address.netloc}/frames", sock=client_socket, max_queue=1, close_timeout=0.1)

    with (
        open_sink("0", ARRAY, "") as (url, write),
        connect_client(url) as stalled,
        connect_client(url) as other,
    ):
        assert "positions" in stalled.recv(10)
        assert "positions" in other.recv(10)
        for index in range(1500):  # 10 MB, which exceeds the socket buffers.
            write(make_update(index, channel_count=1024))
            assert f'"time_s": {index},' in other.recv(10)


@pytest.mark.parametrize("size", [(1280, 720), (375, 740)])
def test_page_shows_map_kind_and_target_and_plays_a_clicked_track(size):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    talker = Row(0.05, 1, 180.0, 12.0, 0.9, speech_probability=0.9)
    frame = Frame(0.05, (talker, Row(0.05, 2, 40.0, 0.0, 0.8, speech_probability=0.1)))
    spatial_map = np.exp(20 * (build_map_directions(ARRAY.coverage) @ [np.cos(0.3), np.sin(0.3), 0] - 1))
    with sync_playwright() as playwright, closing(WebSink("0", ARRAY, "", 16000)) as sink:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS).new_page()
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(sink.url)
        expect(page.locator("#status")).to_contain_text("waiting")
        sink.write(FrameUpdate(frame, np.full(6, 0.1), 0, talker, 0, spatial_map))
        expect(page.locator("#sources td:nth-child(-n+2)")).to_have_text(
            ["1 followed", "speech", "2", "other"]
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
        width = page.evaluate("document.getElementById('dial').width")
        assert page.evaluate(READ_PIXEL, [0.78 * width, 0.43])[3] > 100  # The heat, at 15 degrees.
        assert page.evaluate(READ_PIXEL, [0.22 * width, 0.43])[3] < 20
        page.locator("#sources tr").nth(1).click()
        expect(page.locator("#hint")).to_contain_text("Playing track 2")
        for _ in range(100):
            sink.write_audio(AudioUpdate(2048, {2: np.full(2048, 0.1)}, 1))
            page.wait_for_timeout(50)
            if page.evaluate("audioEnd"):
                break
        assert page.evaluate("audioEnd") > 0.128


@pytest.mark.parametrize(
    ("audio_rate", "is_local", "token", "is_served"),
    [
        (None, True, "", False),
        (16000, True, "", True),
        (16000, False, "", False),
        (16000, False, "é", False),
        (16000, False, None, True),
    ],
)
def test_audio_needs_separation_and_beyond_loopback_the_token(
    audio_rate, is_local, token, is_served, monkeypatch
):
    if not is_local:  # The server stays on loopback, but takes its address for a public one.
        monkeypatch.setattr(
            web, "ipaddress", SimpleNamespace(ip_address=lambda _: SimpleNamespace(is_loopback=False))
        )
    with closing(WebSink("0", ARRAY, "", audio_rate)) as sink:
        address = urlsplit(sink.url)
        assert bool(address.query) != is_local
        query = address.query if token is None else urlencode({"token": token})
        client_socket = socket.create_connection((address.hostname, address.port))
        with connect(f"ws://{address.netloc}/frames?{query}", sock=client_socket) as client:
            assert bool(json.loads(client.recv(10))["audio_rate"]) == is_served
            client.send("1")
            client.ping().wait(10)
            client.ping().wait(10)
            sink.write_audio(AudioUpdate(2, {1: np.array([0.5, -0.25]), 2: np.ones(2)}, 1))
            sink.write(make_update(0.05))
            assert (client.recv(10) == np.array([16384, -8192], "<i2").tobytes()) == is_served
