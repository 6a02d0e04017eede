"""The server's end of a WebSocket, blocking like the engine's.

A library would answer pings and close frames in the background. The engine sees them only when it
asks for the next message, and clients have to cope with that.
"""

import base64
import hashlib
import socket
import struct
import threading
from io import BufferedIOBase

_CONTINUATION, _TEXT, _BINARY, _CLOSE, _PING, _PONG = 0, 1, 2, 8, 9, 10
_LARGEST_MESSAGE = 16 * 2**20
_PING_SECONDS, _SILENCE_SECONDS, _CLOSE_SECONDS = 30, 300, 5
_KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def accept_key(key: str) -> str:
    digest = hashlib.sha1((key + _KEY_SUFFIX).encode(), usedforsecurity=False).digest()
    return base64.b64encode(digest).decode()


def set_timeout(connection: socket.socket, option: int, seconds: int) -> None:
    """Python's own timeout would be one for reading and writing, shared by all threads."""
    connection.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", seconds, 0))


class WebSocket:
    def __init__(self, connection: socket.socket, reader: BufferedIOBase) -> None:
        self._connection, self._reader = connection, reader
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._peer_finished = self._broken = False
        set_timeout(connection, socket.SO_RCVTIMEO, _SILENCE_SECONDS)
        threading.Thread(target=self._keep_pinging, daemon=True).start()

    def read(self) -> bytes | None:
        """The next text message; None for a binary one or at the end."""
        with self._reading:
            try:
                return self._read_message()
            except (OSError, EOFError):
                self._peer_finished = True
                self._closed.set()
                return None

    def send(self, text: str) -> None:
        if not self._closed.is_set():
            self._write_frame(_TEXT, text.encode())

    def close(self, reason: str = "") -> None:
        """Send a close frame and wait a while for the peer's. The connection stays open."""
        if not self._closed.is_set():
            self._closed.set()
            self._write_frame(_CLOSE, struct.pack(">H", 1000) + reason.encode())
        if not self._reading.acquire(timeout=_CLOSE_SECONDS):
            return
        try:
            set_timeout(self._connection, socket.SO_RCVTIMEO, _CLOSE_SECONDS)
            while not self._peer_finished:
                self._peer_finished = self._read_frame()[0] == _CLOSE
        except (OSError, EOFError, ValueError):
            self._peer_finished = True
        finally:
            self._reading.release()

    def _read_message(self) -> bytes | None:
        message, kind = b"", _TEXT
        while not self._closed.is_set():
            opcode, payload, final = self._read_frame()
            if opcode == _PING:
                self._write_frame(_PONG, payload)
            elif opcode == _CLOSE:
                if not self._closed.is_set():
                    self._write_frame(_CLOSE, payload)
                raise EOFError
            elif opcode in (_TEXT, _BINARY, _CONTINUATION):
                message, kind = message + payload, opcode or kind
                if len(message) > _LARGEST_MESSAGE:
                    raise EOFError
                if final:
                    return message if kind == _TEXT and not self._closed.is_set() else None
        return None

    def _read_frame(self) -> tuple[int, bytes, bool]:
        first, second = self._read_exactly(2)
        length = second & 0x7F
        if length >= 126:
            length = int.from_bytes(self._read_exactly(2 if length == 126 else 8))
        if length > _LARGEST_MESSAGE or not second & 0x80 or first & 0x70:
            raise EOFError
        mask = (self._read_exactly(4) * (length // 4 + 1))[:length]
        payload = int.from_bytes(self._read_exactly(length)) ^ int.from_bytes(mask)
        return first & 0x0F, payload.to_bytes(length), bool(first & 0x80)

    def _read_exactly(self, count: int) -> bytes:
        data = self._reader.read(count) or b""
        if len(data) < count:
            raise EOFError
        return data

    def _write_frame(self, opcode: int, payload: bytes) -> None:
        if len(payload) < 126:
            header = struct.pack(">BB", 0x80 | opcode, len(payload))
        elif len(payload) < 2**16:
            header = struct.pack(">BBH", 0x80 | opcode, 126, len(payload))
        else:
            header = struct.pack(">BBQ", 0x80 | opcode, 127, len(payload))
        with self._writing:
            try:
                if not self._broken:
                    # Two writes, as in the engine: Nagle's algorithm holds back the second.
                    self._connection.sendall(header)
                    self._connection.sendall(payload)
            except OSError:
                self._broken = True

    def _keep_pinging(self) -> None:
        while not self._closed.wait(_PING_SECONDS):
            self._write_frame(_PING, b"")
