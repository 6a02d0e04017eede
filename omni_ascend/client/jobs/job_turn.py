"""One turn among the many of a long job."""

import threading
from collections.abc import Generator
from contextlib import closing

from omni_ascend.client.transports.server import Server
from omni_ascend.protocol.events import Event
from omni_ascend.protocol.turn import Turn

_UNTOLD_SECONDS = 3


def answer_piece(server: Server, turn: Turn) -> Generator[Event, None, None]:
    """As `Transport.answer`, but silent about a short wait, as between two pieces."""
    notices: list[threading.Timer] = []

    def tell_later(message: str) -> None:
        notices.append(threading.Timer(_UNTOLD_SECONDS, server.on_wait, [message]))
        notices[-1].daemon = True
        notices[-1].start()

    def withdraw() -> None:
        while notices:
            notices.pop().cancel()

    try:
        with closing(server.transport.telling(tell_later).answer(turn)) as events:
            for event in events:
                withdraw()
                yield event
    finally:
        withdraw()
