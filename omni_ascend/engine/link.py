"""The connections to one running engine. Every wait is bounded; every failure is an EngineError."""

import asyncio
import json
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Self, TypeVar

import aiohttp

from omni_ascend.errors import EngineError, UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason
from omni_ascend.support.clock import loop_time

Result = TypeVar("Result")
RETRY_ADVICE = "It is being restarted; send the request again."
# What `Socket.receive` gives for the answer to a ping.
PONG: Json = {"type": "pong"}
_LISTEN_POLL_SECONDS = 0.05
_NATURAL_END_SECONDS = 0.05
# On an NPU, 20 s have been seen between a close and the end of the connection.
_STOP_SECONDS = 60


class TurnedDownError(UnavailableError):
    """The engine answered with an error, which need not be its own fault."""

    reason = Reason.ENGINE_FAILED

    def __init__(self) -> None:
        super().__init__("The engine gave up on this turn.", "Send the request again.")


def lost() -> EngineError:
    return EngineError("The engine died.", RETRY_ADVICE, reason=Reason.ENGINE_CRASHED)


def stalled(seconds: float) -> EngineError:
    cause = phrase(
        "The engine made no progress for {seconds:g} s (--stall-timeout).", seconds=seconds
    )
    return EngineError(cause, RETRY_ADVICE, reason=Reason.ENGINE_STALLED)


@asynccontextmanager
async def _within(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    try:
        async with asyncio.timeout(seconds) as deadline:
            yield deadline
    except TimeoutError:
        raise stalled(seconds) from None
    except (aiohttp.ClientError, OSError) as error:
        raise lost() from error


class Link:
    def __init__(self, port: int, stall_timeout: float, key: str = "") -> None:
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._deadlines: set[asyncio.Timeout] = set()
        self._url = f"http://127.0.0.1:{port}"
        self.stall_timeout = stall_timeout
        self.sockets: set[Socket] = set()
        # One for each abandoned session whose thread still runs in the engine.
        self.lingering: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        # An idle connection would hold one of the engine's few HTTP threads.
        connector = aiohttp.TCPConnector(force_close=True)
        self._http = aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), headers=self._headers
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        for watch in self.lingering:
            watch.cancel()
        for open_socket in list(self.sockets):
            open_socket.drop()
        await self._http.close()

    async def answers(self, seconds: float) -> bool:
        """Whether its HTTP server runs. That says nothing about the model."""
        with suppress(EngineError):
            async with _within(seconds), self._http.get(self._url + "/health") as response:
                return response.ok
        return False

    async def wait_for_port(self) -> None:
        while not await self.answers(self.stall_timeout):
            await asyncio.sleep(_LISTEN_POLL_SECONDS)

    async def post(self, route: str, body: Json) -> bool:
        self._require_open()
        url = self._url + route
        async with _within(self.stall_timeout), self._http.post(url, json=body) as reply:
            await reply.read()
            return reply.ok

    async def get(self, route: str) -> Json:
        async with _within(self.stall_timeout), self._http.get(self._url + route) as reply:
            if not reply.ok:
                cause = phrase("The engine does not answer {route}.", route=route)
                raise EngineError(cause, "Name a llama-server of the pinned revision.")
            found: Json = await reply.json()
            return found

    async def stream(self, route: str, body: Json) -> AsyncGenerator[Json, None]:
        """Server-sent events, to the one that says `stop`. Closing this hangs up."""
        self._require_open()
        async with await self._unless_stalled(
            self._http.post(self._url + route, json=body)
        ) as reply:
            if not reply.ok:
                raise TurnedDownError
            rest = b""
            while data := await self._unless_stalled(reply.content.readany()):
                *lines, rest = (rest + data).split(b"\n")
                for line in (line for line in lines if line.startswith(b"data:")):
                    if "error" in (event := json.loads(line[5:].decode(errors="replace"))):
                        raise TurnedDownError
                    yield event
                    if event.get("stop"):
                        return
        raise lost()

    async def _unless_stalled(self, step: Awaitable[Result]) -> Result:
        """Slots take turns at reading long prompts, so news of any stream counts for all."""
        async with _within(self.stall_timeout) as deadline:
            self._deadlines.add(deadline)
            try:
                result = await step
            finally:
                self._deadlines.remove(deadline)
        due = loop_time() + self.stall_timeout
        for other in self._deadlines:
            # To move every timer at every token would cost the square of the streams.
            is_behind = (other.when() or due) < due - self.stall_timeout / 100
            if is_behind and not other.expired():
                other.reschedule(due)
        return result

    async def open(self, init: Json) -> "Socket":
        self._require_open()
        async with _within(self.stall_timeout):
            connection = await self._http.ws_connect(
                self._url + "/backend", autoping=False, max_msg_size=0
            )
            opened = Socket(self, connection)
        await opened.send(init)
        created = await opened.receive()
        opened.session_id = created["session_id"]
        opened.metrics = created.get("metrics", {})
        return opened

    async def wait_for_lingering(self) -> None:
        """A lingering thread switches speech on as it ends, even within a written reply."""
        if self.lingering:
            async with _within(self.stall_timeout):
                await asyncio.wait(self.lingering)

    def _require_open(self) -> None:
        if self._http.closed:
            raise lost()


class Socket:
    """One session on `/backend`."""

    def __init__(self, link: Link, connection: aiohttp.ClientWebSocketResponse) -> None:
        transport_socket = connection.get_extra_info("socket")
        if transport_socket is None:
            raise lost()
        # A second handle keeps the connection open after aiohttp has closed its own.
        self._tcp: socket.socket = transport_socket.dup()
        self.link = link
        self._connection = connection
        self._inbox: asyncio.Queue[Json | None] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read())
        link.sockets.add(self)
        self.session_id = ""
        self.metrics: Json = {}
        self.dropped = asyncio.Event()

    async def send(self, message: Json) -> None:
        async with _within(self.link.stall_timeout):
            await self._connection.send_str(json.dumps(message, ensure_ascii=False))
            self._acknowledge_quickly()

    async def ping(self) -> None:
        """The engine answers only between inputs, so the pong marks the end of all sent so far."""
        async with _within(self.link.stall_timeout):
            await self._connection.ping()
            self._acknowledge_quickly()

    async def poll(self, seconds: float | None) -> Json | None:
        """The next message, or None if there is none within `seconds`."""
        try:
            async with asyncio.timeout(seconds):
                message = await self._inbox.get()
        except TimeoutError:
            return None
        if message is None:
            self._inbox.put_nowait(None)
            raise lost()
        if message.get("type") == "session.closed":
            reason = str(message.get("reason"))
            raise EngineError(
                phrase("The engine ended the session: {reason}.", reason=reason), reason=reason
            )
        return message

    async def receive(self) -> Json:
        if (message := await self.poll(self.link.stall_timeout)) is None:
            raise stalled(self.link.stall_timeout)
        return message

    async def close(self) -> None:
        """End an idle session, and return when the engine can take the next."""
        await self._hang_up()
        await self._wait_for_end()

    async def interrupt(self) -> None:
        """End a session that may still be generating, which hanging up alone does not stop.

        Hanging up comes first: otherwise the close route and the session's own thread both wait
        to read our answer, and the one that loses blocks the engine for good.
        """
        await self._hang_up()
        ending = asyncio.ensure_future(self._wait_for_end())
        try:
            await asyncio.wait([ending], timeout=_NATURAL_END_SECONDS)
            if not ending.done():
                await self.link.post(f"/sessions/{self.session_id}/close", {})
            await asyncio.wait_for(ending, _STOP_SECONDS)
        except TimeoutError:
            raise EngineError("The engine did not stop when its user left.") from None
        finally:
            ending.cancel()

    async def abandon(self) -> None:
        """End a session whose speech is complete, and leave its thread to sit out the 3 s."""
        await self._hang_up()
        if not await self.link.post(f"/sessions/{self.session_id}/close", {}):
            await self._wait_for_end()
            return
        watch = asyncio.create_task(self._linger())
        self.link.lingering.add(watch)
        watch.add_done_callback(self.link.lingering.discard)

    def drop(self) -> None:
        self._reader.cancel()
        self._inbox.put_nowait(None)
        self.link.sockets.discard(self)
        self._tcp.close()
        self.dropped.set()

    async def _hang_up(self) -> None:
        self._reader.cancel()
        await asyncio.wait([self._reader])
        async with _within(self.link.stall_timeout):
            await self._connection.close()
        with suppress(OSError):  # it may have hung up first
            self._tcp.shutdown(socket.SHUT_WR)

    async def _wait_for_end(self) -> None:
        """Only the end of the TCP stream proves that the engine's threads have stopped."""
        async with _within(self.link.stall_timeout):
            await self._read_to_end()

    async def _linger(self) -> None:
        with suppress(OSError):
            await self._read_to_end()

    async def _read_to_end(self) -> None:
        # On a handle of its own, which `drop` cannot close under the event loop.
        with self._tcp.dup() as tcp, suppress(ConnectionResetError):
            tcp.setblocking(False)
            while await asyncio.get_running_loop().sock_recv(tcp, 2**16):
                pass
        self.drop()

    async def _read(self) -> None:
        with suppress(aiohttp.ClientError, OSError, ValueError):
            async for frame in self._connection:
                self._acknowledge_quickly()
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._inbox.put_nowait(json.loads(frame.data))
                elif frame.type is aiohttp.WSMsgType.PONG:
                    self._inbox.put_nowait(PONG)
                elif frame.type is aiohttp.WSMsgType.PING:
                    await self._connection.pong(frame.data)
        self._inbox.put_nowait(None)

    def _acknowledge_quickly(self) -> None:
        """A stock engine holds each message back until we acknowledge its first bytes: 40 ms."""
        self._tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
