"""Live frames for a receiver on the network. The receiver never delays the audio."""

import socket
import threading
import time
import warnings
from collections import deque
from contextlib import suppress
from typing import NamedTuple, override
from urllib.parse import urlsplit

from auricle.errors import AuricleWarning, InputError
from auricle.sinks.encoders import ENCODERS
from auricle.sinks.protocol import FrameUpdate, Sink

_MAX_QUEUED_FRAMES = 600
_MAX_AGE_S = 2.0  # Older frames are dropped, not delivered late.
_RETRY_INTERVAL_S = 0.25
_SOCKET_TIMEOUT_S = 3.0
_CLOSE_TIMEOUT_S = 1.0
_SEND_BUFFER_BYTES = 1 << 16  # Limits how much old data a stalled receiver finds.


class Destination(NamedTuple):
    """The parts of a URL for --send."""

    scheme: str
    host: str
    port: int


def parse_destination(url: str) -> Destination:
    """Parse SCHEME://HOST:PORT. Raise InputError if `url` is anything else."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        has_extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
        if (
            parts.scheme in ENCODERS
            and parts.hostname
            and parts.port
            and not has_extras
            and " " not in parts.netloc
        ):
            parts.hostname.encode("idna")
            return Destination(parts.scheme, parts.hostname, parts.port)
    raise InputError(f"--send needs odas://, osc:// or tcp:// and then HOST:PORT, got {url!r:.80}")


class NetworkSink(Sink):
    """Sends every frame to `destination` from a thread, which reconnects as often as needed."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._encode = ENCODERS[destination.scheme]()
        self._queue: deque[tuple[float, bytes]] = deque(maxlen=_MAX_QUEUED_FRAMES)
        self._wake_event = threading.Event()
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @override
    def write(self, update: FrameUpdate) -> None:
        self._queue.append((time.monotonic(), self._encode(update)))
        self._wake_event.set()

    @override
    def close(self) -> None:
        self._close_event.set()
        self._wake_event.set()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _run(self) -> None:
        has_warned = False
        while True:
            try:
                self._send_frames()
                return
            except OSError as error:
                if not has_warned:
                    scheme, host, port = self._destination
                    message = (
                        f"{scheme}://{host}:{port} does not receive ({error.strerror or error}); trying again"
                    )
                    warnings.warn(message, AuricleWarning, stacklevel=1)
                    has_warned = True
            if self._close_event.wait(_RETRY_INTERVAL_S):
                return

    def _send_frames(self) -> None:
        """Connect, and send until the sink is closed. A new connection starts with a whole message."""
        with self._connect() as connection:
            while self._queue or not self._close_event.is_set():
                self._wake_event.clear()
                if not self._queue:
                    self._wake_event.wait(_RETRY_INTERVAL_S)
                    continue
                queued_time, message = self._queue.popleft()
                if time.monotonic() - queued_time < _MAX_AGE_S:
                    connection.sendall(message)

    def _connect(self) -> socket.socket:
        scheme, host, port = self._destination
        if scheme == "osc":
            # UDP cannot tell which address has a receiver, and most listen on IPv4.
            family, kind, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM))
            connection = socket.socket(family, kind)
            connection.connect(address)
            return connection
        connection = socket.create_connection((host, port), _SOCKET_TIMEOUT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        return connection
