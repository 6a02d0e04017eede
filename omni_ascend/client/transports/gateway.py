"""Turns and calls on `omni-ascend serve`, which plans them itself."""

import threading
from binascii import crc32
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING

from omni_ascend.client import cancellation
from omni_ascend.client.transports.base import Events, OpenCall, Prompt, Transport
from omni_ascend.client.transports.connection import BackendSocket
from omni_ascend.client.transports.upload import Send, send_first, send_once, send_when_served
from omni_ascend.errors import BusyError
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import Done, Event, Trimmed
from omni_ascend.protocol.turn import Clip, Text, Turn
from omni_ascend.reasons import Reason

if TYPE_CHECKING:
    from omni_ascend.protocol.duplex import Call

_STATUS_SECONDS = 30


class GatewayTransport(Transport):
    def _answer(
        self, turn: Turn, on_open: Callable[[], object], warm: bool, fit_history: bool
    ) -> Events:
        when_served = partial(send_when_served, fit_history=fit_history)
        headers = _conversation_id(turn) if fit_history else {}
        send: Send = send_first if fit_history else when_served
        # Beside a text engine, only the input tells which engine to wait for.
        if (self.server.background or turn.sampling.engine) and not turn.voice:
            send = send_once
        try:
            connection = self._submit(send, turn, on_open, headers)
        except BusyError as error:
            if error.reason != Reason.WAITING_MEMORY_FULL or send is when_served:
                raise
            connection = self._submit(when_served, turn, on_open, headers)
        yield from _read_ahead(connection)

    def _submit(
        self, send: Send, turn: Turn, on_open: Callable[[], object], headers: dict[str, str]
    ) -> BackendSocket:
        with ExitStack() as stack:
            connection = stack.enter_context(BackendSocket(self.server, headers))
            with cancellation.woken_by(connection.interrupt):
                send(connection, turn, on_open)
            stack.pop_all()
        return connection

    @contextmanager
    def open_call(self, call: "Call") -> Iterator[OpenCall]:
        init = wire.session_init(
            "full_duplex", system_prompt=call.system, voice=call.voice, config=call.config
        )
        with BackendSocket(self.server) as connection:
            with cancellation.woken_by(connection.interrupt):
                connection.open(init)
            yield OpenCall(connection)

    def _preview(self, turn: Turn) -> Prompt:
        found = self._ask_for_prompt(turn)
        return Prompt(found["prompt"], found["tokens"], found["context"], estimated=False)

    def status(self) -> wire.Json:
        return self.server.call("/status", timeout=min(_STATUS_SECONDS, self.server.timeout))

    def _fit(self, turn: Turn) -> tuple[Turn, Trimmed]:
        if len(turn.messages) == 1:
            return turn, Trimmed()
        from omni_ascend.protocol.history import fit_message

        # Older gateways do not tell their limit.
        return fit_message(turn, self.status().get("max_message_mb", 32) * 2**20)

    def _ask_for_prompt(self, turn: Turn) -> wire.Json:
        fields = wire.gateway_input(turn, fit_history=True)["input"]
        if isinstance(turn.voice, Clip):
            fields["tts"]["ref_audio_data"] = wire.encode(turn.voice.pcm)
        return self.server.call("/v1/prompt", fields)


def _conversation_id(turn: Turn) -> dict[str, str]:
    """The same for turns that begin alike, so that a balancer can keep them on one host."""
    checksum = 0
    for part in (part for message in turn.messages[:1] for part in message.parts):
        if isinstance(part, Text):
            data = part.text.encode(errors="replace")
        else:
            data = part.pcm if isinstance(part, Clip) else part.jpeg
        checksum = crc32(data, checksum)
    return {"X-Conversation-Id": f"{checksum:08x}"}


def _read_ahead(connection: BackendSocket) -> Events:
    """A thread takes the reply and hangs up, so a caller that stops reading holds no engine."""
    arrived: SimpleQueue[Event | Exception] = SimpleQueue()

    def receive() -> None:
        try:
            with connection:
                while not isinstance(event := wire.read_event(connection.receive()), Done):
                    if event:
                        arrived.put(event)
            arrived.put(event)
        except Exception as error:
            arrived.put(error)

    def take() -> Event | Exception:
        with cancellation.woken_by(connection.interrupt):
            return arrived.get()

    try:
        threading.Thread(target=receive, name="reply", daemon=True).start()
        while not isinstance(item := take(), Done):
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        connection.interrupt()
    yield item
