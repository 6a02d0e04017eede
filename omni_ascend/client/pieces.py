"""One turn among the many of a long job."""

import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from omni_ascend.client import bare_engine
from omni_ascend.client.connection import Connection
from omni_ascend.client.server import Server
from omni_ascend.protocol import wire
from omni_ascend.protocol.events import Done, Event
from omni_ascend.protocol.turn import Turn

_UNTOLD_SECONDS = 3
# Framing a piece takes ten times its size. Were workers to do it at once, the peak memory of a
# run would be that of its worst coincidence, and so grow with its length.
_UPLOADING = threading.Lock()
_UPLOAD_PATIENCE_SECONDS = 5


def answer_piece(server: Server, turn: Turn) -> Generator[Event, None, None]:
    """As `turns.answer`, but silent about a short wait, as while the last piece is tidied up."""
    notices: list[threading.Timer] = []

    def tell_later(message: str) -> None:
        notices.append(threading.Timer(_UNTOLD_SECONDS, server.on_wait, [message]))
        notices[-1].daemon = True
        notices[-1].start()

    def withdraw() -> None:
        while notices:
            notices.pop().cancel()

    try:
        with closing(_answer(replace(server, on_wait=tell_later), turn)) as events:
            for event in events:
                withdraw()
                yield event
    finally:
        withdraw()


def _answer(server: Server, turn: Turn) -> Generator[Event, None, None]:
    with Connection(server) as connection:
        if not connection.is_gateway:
            yield from bare_engine.answer(connection, turn)
            return
        connection.open(wire.session_init("turn_based", voice=turn.voice))
        _upload(connection, turn)
        event = None
        while not isinstance(event, Done):
            if event := wire.read_event(connection.receive()):
                yield event


def _upload(connection: Connection, turn: Turn) -> None:
    # One stalled node must not hold up the others.
    alone = _UPLOADING.acquire(timeout=_UPLOAD_PATIENCE_SECONDS)
    try:
        connection.send(wire.turn_input(turn))
    finally:
        if alone:
            _UPLOADING.release()
