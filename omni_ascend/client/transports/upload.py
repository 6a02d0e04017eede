"""Send a turn to a gateway, leaving out what it still has from earlier turns."""

import threading
from collections.abc import Callable

from omni_ascend.client.transports.connection import BackendSocket
from omni_ascend.protocol import wire
from omni_ascend.protocol.media_ids import named_input, new_ids
from omni_ascend.protocol.turn import Turn

Send = Callable[[BackendSocket, Turn, Callable[[], object]], None]
# Framing a clip takes ten times its size. Were threads to do it at once, the peak memory of a long
# job would be that of its worst coincidence. The wait is bounded, in case one server has stalled.
_UPLOADING = threading.Lock()
_UPLOAD_WAIT_SECONDS = 5


def send_when_served(
    connection: BackendSocket, turn: Turn, on_open: Callable[[], object], *, fit_history: bool
) -> None:
    """Wait for an engine first. The gateway holds nothing meanwhile, and keeps nothing after."""
    connection.open(wire.session_init("turn_based", voice=turn.voice))
    on_open()
    _send(connection, lambda: wire.gateway_input(turn, fit_history=fit_history))


def send_once(connection: BackendSocket, turn: Turn, on_open: Callable[[], object]) -> None:
    """As `send_first`, for a turn of a job: no later turn will name its parts."""
    _open_with_input(connection, on_open, lambda _: wire.gateway_input(turn))


def send_first(connection: BackendSocket, turn: Turn, on_open: Callable[[], object]) -> None:
    """Send the turn before it queues, so that no engine waits for its upload or decoding."""
    attempts = 0

    def build(request: wire.Json | None) -> wire.Json:
        nonlocal attempts
        attempts += 1
        # An older gateway keeps nothing. A second miss means that the cache cannot hold it all.
        if request is None or attempts > 2:
            return named_input(turn)
        return named_input(turn, new_ids(turn) | set(request.get("media_ids", ())))

    _open_with_input(connection, on_open, build)


def _open_with_input(
    connection: BackendSocket,
    on_open: Callable[[], object],
    build: Callable[[wire.Json | None], wire.Json],
) -> None:
    """`build` gets the gateway's request for the input, or None from one that makes none."""
    was_asked = False

    def reply_to(message: wire.Json) -> None:
        nonlocal was_asked
        if message.get("type") in ("session.accepted", "media.missing"):
            was_asked = True
            _send(connection, lambda: build(message))

    init = wire.session_init("turn_based")
    init["payload"]["input_first"] = True
    connection.open(init, reply_to)
    on_open()
    if not was_asked:
        _send(connection, lambda: build(None))


def _send(connection: BackendSocket, build: Callable[[], wire.Json]) -> None:
    alone = _UPLOADING.acquire(timeout=_UPLOAD_WAIT_SECONDS)
    try:
        connection.send(build())
    finally:
        if alone:
            _UPLOADING.release()
