"""The HTTP server: a thread for each connection, as in the engine."""

import re
import socket
import socketserver
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from omni_ascend.simulator.api import legacy
from omni_ascend.simulator.api.backend import serve_backend
from omni_ascend.simulator.api.fields import parse_json
from omni_ascend.simulator.api.websocket import WebSocket, accept_key, set_timeout
from omni_ascend.simulator.process import log
from omni_ascend.simulator.process.crashes import NativeError
from omni_ascend.simulator.process.engine import SimulatedEngine

_SOCKET_SECONDS = 5
_CLOSE_ROUTE = re.compile(r"/sessions/([^/]+)/close")


class HttpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128
    allow_reuse_port = True  # so a second engine on the same port starts, and takes some requests

    def __init__(self, engine: SimulatedEngine) -> None:
        self.engine = engine
        if ":" in engine.options.host:
            self.address_family = socket.AF_INET6
        super().__init__((engine.options.host, engine.options.port), Handler)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: HttpServer

    def handle(self) -> None:
        nodelay = self.server.engine.knobs.tcp_nodelay
        with suppress(ConnectionError, BlockingIOError):
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, nodelay)
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                set_timeout(self.connection, option, _SOCKET_SECONDS)
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """The engine logs no requests."""

    @property
    def route(self) -> str:
        return self.path.partition("?")[0]

    def do_GET(self) -> None:
        if self.route in ("/health", "/v1/health"):
            self._answer(200, {"status": "ok", "engine": "comni"}, {"X-Engine": "comni"})
        elif self.route == "/backend" and (key := self.headers["Sec-WebSocket-Key"]):
            self.close_connection = True
            upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
            self._start(101, upgrade | {"Sec-WebSocket-Accept": accept_key(key)})
            serve_backend(self.server.engine, WebSocket(self.connection, self.rfile))
        else:
            self._answer(404)

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"] or 0)) or b""
        if closing := _CLOSE_ROUTE.fullmatch(self.route):
            self._close_session(closing[1])
        elif self.route in legacy.ROUTES:
            self._call_legacy(data)
        else:
            self._answer(404)

    def _close_session(self, session_id: str) -> None:
        log.info(f"Close session requested: {session_id}")
        engine = self.server.engine
        session = engine.session
        if session is None or session.id != session_id or not session.active:
            self._answer(404, {"error": {"message": "session not found", "type": "not_found"}})
            return
        session.send("session.closed", reason="client_closed")
        session.socket.close("client_closed")
        engine.end_session(session)
        self._answer(200, {"ok": True, "closed": True, "session_id": session_id})

    def _call_legacy(self, data: bytes) -> None:
        try:
            result = legacy.ROUTES[self.route](self.server.engine, parse_json(data))
        except legacy.RequestError as error:
            self._answer(500, {"error": {"message": str(error), "type": "invalid_request_error"}})
        except (NativeError, ValueError):
            self._answer(500)
        else:
            if isinstance(result, dict):
                self._answer(200, result)
                return
            self.close_connection = True
            self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
            result(lambda event: self._write_chunk(f"data: {event}\n\n".encode()))
            self._write_chunk(b"")

    def _write_chunk(self, data: bytes) -> None:
        with suppress(OSError):  # the answer is generated to its end, with or without a reader
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _answer(
        self, status: int, body: legacy.Body | None = None, headers: dict[str, str] | None = None
    ) -> None:
        data = legacy.compact_json(body).encode() if body else b""
        kind = {"Content-Type": "application/json"} if body else {}
        self._start(status, kind | (headers or {}) | {"Content-Length": str(len(data))})
        self.wfile.write(data)

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
