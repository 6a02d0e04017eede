"""Turns and calls on `omni-ascend serve`, which plans them itself."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from omni_ascend.client.transports.base import Events, OpenCall, Prompt, Transport
from omni_ascend.client.transports.connection import BackendSocket
from omni_ascend.protocol import wire
from omni_ascend.protocol.duplex import Call
from omni_ascend.protocol.events import Done, Trimmed
from omni_ascend.protocol.turn import Turn

# Framing a clip takes ten times its size. Were threads to do it at once, the peak memory of a long
# job would be that of its worst coincidence. The wait is bounded, in case one server has stalled.
_UPLOADING = threading.Lock()
_UPLOAD_WAIT_SECONDS = 5
_STATUS_SECONDS = 30


class GatewayTransport(Transport):
    def _answer(self, turn: Turn, on_open: Callable[[], object], warm: bool) -> Events:
        with BackendSocket(self.server) as connection:
            connection.open(wire.session_init("turn_based", voice=turn.voice))
            on_open()
            alone = _UPLOADING.acquire(timeout=_UPLOAD_WAIT_SECONDS)
            try:
                connection.send(wire.gateway_input(turn))
            finally:
                if alone:
                    _UPLOADING.release()
            while not isinstance(event := wire.read_event(connection.receive()), Done):
                if event:
                    yield event
        yield event

    @contextmanager
    def open_call(self, call: Call) -> Iterator[OpenCall]:
        init = wire.session_init(
            "full_duplex", system_prompt=call.system, voice=call.voice, config=call.config
        )
        with BackendSocket(self.server) as connection:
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
        fields = wire.gateway_input(turn)["input"]
        if turn.voice:
            fields["tts"]["ref_audio_data"] = wire.encode(turn.voice.pcm)
        return self.server.call("/v1/prompt", fields)
