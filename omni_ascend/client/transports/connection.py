"""One WebSocket to `/backend`, on a gateway or on a bare engine."""

import json
import select
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

import websocket

from omni_ascend.client import cancellation
from omni_ascend.client.transports.server import CONNECT_SECONDS, Server
from omni_ascend.errors import EngineError, OmniError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.failures import rebuild
from omni_ascend.protocol.waiting import Wait
from omni_ascend.protocol.wire import GATEWAY_HEADER, Json
from omni_ascend.reasons import Reason

_CLOSE_SECONDS = 1


class TurnedAwayError(EngineError):
    """A close frame with no event: all that a bare engine says to a second client."""

    reason = Reason.CONNECTION_LOST


class NoGatewayError(EngineError):
    """The handshake came from another kind of server, which has been sent nothing."""


class BackendSocket:
    def __init__(self, server: Server, headers: dict[str, str] | None = None) -> None:
        self.server = server
        self._headers = server.headers | (headers or {})
        self.session_id = ""
        # Checking UTF-8 in Python would cost 0.4 s for each MiB of speech.
        self._socket = websocket.WebSocket(skip_utf8_validation=True)
        try:
            with cancellation.woken_by(self.interrupt):
                self._connect_when_admitted()
        except cancellation.Cancelled:
            self._socket.shutdown()  # type: ignore[no-untyped-call]
            raise

    def _connect_when_admitted(self) -> None:
        server = self.server
        if not self._connect(min(CONNECT_SECONDS, server.timeout)):
            # A load balancer queues clients before the handshake, but answers this at once.
            server.request("/health", timeout=min(CONNECT_SECONDS, server.timeout))
            server.on_wait("The server is busy. Waiting for an engine.")
            cancellation.check()
            if not self._connect(server.timeout):
                raise server.silent()
        self._socket.settimeout(server.timeout)

    def _connect(self, seconds: float) -> bool:
        server = self.server
        try:
            self._socket.connect(  # type: ignore[no-untyped-call]
                "ws" + server.url.removeprefix("http") + "/backend",
                header=self._headers,
                suppress_origin=True,
                redirect_limit=0,
                timeout=seconds,
                **_route(server, seconds),
            )
        except (websocket.WebSocketTimeoutException, TimeoutError):
            return False
        except websocket.WebSocketBadStatusException as error:
            raise server.refusal(error.status_code, error.resp_body or b"") from None
        except (websocket.WebSocketException, OSError, ValueError) as error:
            raise server.unreachable(error) from None
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(websocket.WebSocketException, OSError):
            self._socket.settimeout(_CLOSE_SECONDS)
            self._socket.send_close()
        self._socket.shutdown()  # type: ignore[no-untyped-call]

    def send(self, message: Json) -> None:
        # If the server has hung up, it has also said why, and `receive` will tell.
        with suppress(websocket.WebSocketException, OSError):
            self._socket.send(json.dumps(message, separators=(",", ":")))

    def open(self, init: Json, on_message: Callable[[Json], None] = lambda _: None) -> None:
        """Start the session, waiting in the gateway's queue if need be."""
        if GATEWAY_HEADER.lower() not in (self._socket.getheaders() or {}):
            # A bare engine would drop parts of what is meant for a gateway.
            raise NoGatewayError(
                phrase("{url} is no longer a gateway.", url=self.server.url), "Make a new Client."
            )
        self.send({**init, "payload": {**init["payload"], "queue_updates": True}})
        while (message := self.receive()).get("type") != "session.created":
            on_message(message)
            if message.get("state") == "loading":
                raise self.server.loading()
        self.session_id = message["session_id"]

    def interrupt(self) -> None:
        """Hang up, and so wake another thread that is receiving."""
        with suppress(OSError):
            if tcp := self._socket.sock:
                tcp.shutdown(socket.SHUT_RDWR)

    def readable(self, seconds: float) -> bool:
        tcp = self._socket.sock
        if not tcp or getattr(tcp, "pending", int)():  # decrypted, but not yet read
            return True
        # A busy service has descriptors above 1023, which `select` refuses.
        poller = select.poll()
        poller.register(tcp, select.POLLIN)
        return bool(poller.poll(1000 * seconds))

    def poll(self, seconds: float) -> Json | None:
        """The next message, or None after `seconds` of silence."""
        while self.readable(seconds):
            if (message := self._receive_frame()) is not None:
                return message
        return None

    def receive(self) -> Json:
        while (message := self._receive_frame()) is None:
            pass
        return message

    def _receive_frame(self) -> Json | None:
        """The next message, or None for a ping, which is answered."""
        try:
            if self._socket.sock and hasattr(socket, "TCP_QUICKACK"):
                # A stock engine otherwise stalls 40 ms before each message.
                self._socket.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            opcode, data = self._socket.recv_data(control_frame=True)
        except websocket.WebSocketTimeoutException:
            raise self.server.silent() from None
        except (websocket.WebSocketException, OSError):
            raise self.server.lost() from None
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            lost = self.server.lost()
            raise lost if self.session_id else TurnedAwayError(lost.cause, lost.fix)
        if opcode != websocket.ABNF.OPCODE_TEXT:
            return None
        try:
            message = dict(json.loads(data))
        except (ValueError, TypeError):
            raise self.server.stranger("it sent something other than JSON") from None
        if message.get("type") == "session.closed":
            raise _closing_error(message)
        if message.get("type") == "session.queued" and message["state"] != "loading":
            wait = Wait(message["state"], message["position"], message.get("seconds"))
            self.server.on_wait(wait.describe())
        return message

    def end_engine_session(self, *, interrupt: bool = False) -> None:
        """Leave a bare engine really free: only the end of the TCP stream proves that it is."""
        if not (tcp := self._socket.sock):
            return
        with suppress(websocket.WebSocketException, OSError, OmniError):
            self._socket.settimeout(CONNECT_SECONDS)
            self._socket.send_close()
            # With our side already shut, the close route cannot block on reading our answer.
            tcp.shutdown(socket.SHUT_WR)
            if interrupt:
                self.server.request(f"/sessions/{self.session_id}/close", {})
            while tcp.recv(2**16):
                pass


def _route(server: Server, seconds: float) -> dict[str, Any]:
    """The way that HTTP calls take. Left to itself, the library would read fewer variables."""
    if not (proxy := server.proxy):
        # It heeds the exemption only if a proxy is named beside it.
        return {"http_proxy_host": "unused", "http_no_proxy": ["*"]}
    if not proxy.is_socks:
        return {
            "http_proxy_host": proxy.host,
            "http_proxy_port": proxy.port,
            "http_proxy_auth": proxy.login,
        }
    address = urlsplit(server.url)
    host, secure = address.hostname or "", address.scheme == "https"
    link = proxy.tunnel(host, address.port or (443 if secure else 80), seconds)
    if secure:
        link = ssl.create_default_context().wrap_socket(link, server_hostname=host)
    return {"socket": link}


def _closing_error(message: Json) -> OmniError:
    reason = str(message.get("reason"))
    if diagnostic := message.get("diagnostic"):
        return rebuild(diagnostic.get("kind"), reason, diagnostic)
    hint = "Check its -m path and the files beside it." if reason == Reason.OMNI_INIT_FAILED else ""
    return EngineError(
        phrase("The server ended the session: {reason}.", reason=reason), hint, reason=reason
    )
