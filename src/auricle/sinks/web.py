"""The live web page, with a WebSocket that sends every frame. The server runs on its own thread."""

import asyncio
import ipaddress
import json
import logging
import secrets
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.methods.maps import build_map_directions, build_profile_indices
from auricle.sinks.audio import encode_pcm
from auricle.sinks.protocol import AudioUpdate, FrameUpdate, Sink
from auricle.sinks.text import build_frame_fields

_logger = logging.getLogger(__name__)
_logger.setLevel(logging.CRITICAL)  # Client errors are not reported to the user.

_PAGE_PATH = Path(__file__).with_name("page.html")
_DEFAULT_HOST = "127.0.0.1"
_DEFAULT_PORT = 8765
_MAX_QUEUED_FRAMES = 50  # Per client. A slower client loses the oldest frames.
_CONTENT_SECURITY_POLICY = "default-src 'unsafe-inline'; connect-src 'self'; img-src data:"


class WebSink(Sink):
    """Serves the live page.

    Args:
        address: HOST:PORT, HOST or PORT. An empty string selects 127.0.0.1:8765.
        array: Drawn on the page.
        title: Shown on the page as text.
        audio_rate: The sample rate of separated audio, or None if there is none to serve.

    Attributes:
        url: The page's address. Beyond loopback it has the token without which no audio is served.

    Raises:
        InputError: The address is malformed or in use.
    """

    def __init__(self, address: str, array: Array, title: str, audio_rate: int | None = None) -> None:
        self._listener = _open_listener(address)
        host, port, *_ = self._listener.getsockname()
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        self._server = _Server(ipaddress.ip_address(host).is_loopback, array, title, audio_rate)
        self.url += f"?token={self._server.token}" if self._server.token else ""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=(self._server.run(self._listener),), daemon=True
        )
        self._thread.start()

    def write(self, update: FrameUpdate) -> None:
        """Queue `update` for every client, without blocking."""
        self._loop.call_soon_threadsafe(self._server.publish, update)

    def write_audio(self, update: AudioUpdate) -> None:
        """Queue for each client the track of `update` that it selected, without blocking."""
        self._loop.call_soon_threadsafe(self._server.publish_audio, update)

    def close(self) -> None:
        """Disconnect the clients and stop the server."""
        self._loop.call_soon_threadsafe(self._server.stop_event.set)
        self._thread.join()
        self._loop.close()
        self._listener.close()


def _open_listener(address: str) -> socket.socket:
    try:
        parts = urlsplit(f"//:{address}" if address.isdecimal() else f"//{address.removeprefix('http://')}")
        host = parts.hostname or _DEFAULT_HOST
        port = _DEFAULT_PORT if parts.port is None else parts.port
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (ValueError, OSError) as error:
        raise InputError(
            f"the page cannot be served ({error}); give another port, as in --web {_DEFAULT_PORT + 1}"
        ) from None


@dataclass
class _Client:
    may_listen: bool
    track: int = 0  # The track that it hears.
    queue: asyncio.Queue[str | bytes] = field(default_factory=lambda: asyncio.Queue(_MAX_QUEUED_FRAMES))

    def enqueue(self, message: str | bytes) -> None:
        if self.queue.full():
            self.queue.get_nowait()
        self.queue.put_nowait(message)


class _Server:
    def __init__(self, is_local: bool, array: Array, title: str, audio_rate: int | None) -> None:
        self._is_local = is_local
        self._audio_rate = audio_rate
        self.token = secrets.token_urlsafe(16) if audio_rate and not is_local else ""
        self.stop_event = asyncio.Event()
        self._clients: dict[ServerConnection, _Client] = {}
        angles_deg, self._profile_indices = build_profile_indices(
            build_map_directions(array.coverage), array.coverage
        )
        self._initial_fields = {
            "title": title,
            "coverage": array.coverage.describe(),
            "positions": (array.positions - array.positions.mean(axis=0)).round(4).tolist(),
            "channels": (array.channel_indices + 1).tolist(),
            "map_angles_deg": angles_deg.tolist(),
        }

    async def run(self, listener: socket.socket) -> None:
        limits: dict[str, Any] = {
            "max_size": 1024,
            "compression": None,
            "open_timeout": 2,
            "close_timeout": 0.2,
        }
        async with serve(
            self._handle_connection,
            sock=listener,
            process_request=self._handle_request,
            logger=_logger,
            **limits,
        ):
            await self.stop_event.wait()
            for connection in self._clients:
                connection.transport.abort()

    def publish(self, update: FrameUpdate) -> None:
        if not self._clients:
            return
        levels_db = (20 * np.log10(np.clip(update.peaks, 1e-6, 1))).round(1).tolist()
        profile = (
            np.zeros(0)
            if update.spatial_map is None
            else update.spatial_map[self._profile_indices].max(axis=1)
        )
        fields = {
            "overruns": update.overrun_count,
            "levels_db": levels_db,
            "map": profile.astype(float).round(4).tolist(),
        }
        message = json.dumps(build_frame_fields(update) | fields)
        for client in self._clients.values():
            client.enqueue(message)

    def publish_audio(self, update: AudioUpdate) -> None:
        for client in self._clients.values():
            if client.may_listen and client.track in update.audio:
                client.enqueue(encode_pcm(update.audio[client.track]))

    def _handle_request(self, connection: ServerConnection, request: Request) -> Response | None:
        """Serve the page, and reject cross-origin and DNS-rebinding requests."""
        host = ",".join(request.headers.get_all("Host"))
        is_cross_origin = any(
            origin.partition("://")[2] != host for origin in request.headers.get_all("Origin")
        )
        if is_cross_origin or (self._is_local and not _is_loopback(host)):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that Auricle printed.\n")
        path = request.path.partition("?")[0]
        if path == "/frames":
            return None
        if path != "/":
            return connection.respond(HTTPStatus.NOT_FOUND, "There is only one page.\n")
        response = connection.respond(HTTPStatus.OK, _PAGE_PATH.read_text("utf-8"))
        del response.headers["Content-Type"]
        response.headers.update(
            {"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        )
        return response

    async def _handle_connection(self, connection: ServerConnection) -> None:
        """Send the client's queue. Each message from it is the id of the track that it selects, or 0."""
        assert connection.request
        token = parse_qs(connection.request.path.partition("?")[2]).get("token", [""])[0]
        is_authorized = self._is_local or secrets.compare_digest(token.encode(), self.token.encode())
        client = self._clients[connection] = _Client(bool(self._audio_rate) and is_authorized)

        async def send_messages() -> None:
            with suppress(ConnectionClosed):
                audio_rate = self._audio_rate if client.may_listen else None
                await connection.send(json.dumps(self._initial_fields | {"audio_rate": audio_rate}))
                while True:
                    await connection.send(await client.queue.get())

        send_task = asyncio.create_task(send_messages())
        try:
            with suppress(ConnectionClosed):
                async for message in connection:
                    client.track = int(message) if isinstance(message, str) and message.isdecimal() else 0
        finally:
            send_task.cancel()
            del self._clients[connection]


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
