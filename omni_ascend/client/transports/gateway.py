"""Get one turn answered, by whichever protocol and kind of server."""

import threading
from collections.abc import Generator
from typing import Literal

from omni_ascend.client.transports.connection import Connection
from omni_ascend.client.transports.server import Server
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import Done, Event
from omni_ascend.protocol.turn import Turn

Protocol = Literal["ws", "legacy"]
# Framing a clip takes ten times its size. Were threads to do it at once, the peak memory of a long
# job would be that of its worst coincidence. The wait is bounded, in case one server has stalled.
_UPLOADING = threading.Lock()
_UPLOAD_PATIENCE_SECONDS = 5


def answer(server: Server, turn: Turn, protocol: Protocol = "ws") -> Generator[Event, None, None]:
    """The deltas and then `Done`. The engine is held only while this runs; closing it cancels."""
    if protocol == "legacy":
        from omni_ascend.client.transports import legacy

        yield from legacy.answer(server, turn)
        return
    with Connection(server) as connection:
        if not connection.is_gateway:
            from omni_ascend.client.transports import bare

            yield from bare.answer(connection, turn)
            return
        connection.open(wire.session_init("turn_based", voice=turn.voice))
        done = yield from deltas_from_gateway(connection, turn)
    yield done


def deltas_from_gateway(connection: Connection, turn: Turn) -> Generator[Event, None, Done]:
    alone = _UPLOADING.acquire(timeout=_UPLOAD_PATIENCE_SECONDS)
    try:
        connection.send(wire.turn_input(turn))
    finally:
        if alone:
            _UPLOADING.release()
    while not isinstance(event := wire.read_event(connection.receive()), Done):
        if event:
            yield event
    return event
