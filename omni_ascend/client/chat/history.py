"""What a turn costs, and how much of its history the server can take."""

from bisect import bisect_left
from dataclasses import replace
from functools import cache

from omni_ascend.client.transports.server import Server
from omni_ascend.errors import RefusedError
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason

# History gives way before the reply has less room than this.
_REPLY_ROOM = 1024
_CONTEXT = "the model's context"
# The refusals that a shorter history can cure.
_LIMITS = {
    Reason.CONTEXT_EXCEEDED: _CONTEXT,
    Reason.AUDIO_TOO_LONG: "the server's limit on audio (--max-audio-seconds)",
    Reason.MESSAGE_TOO_LARGE: "the server's limit on message size (--max-message-mb)",
    Reason.JSON_TOO_COMPLEX: "the server's limit on the parts of a message",
}


def without_oldest(turn: Turn, exchanges: int) -> Turn:
    return replace(turn, messages=turn.messages[2 * exchanges :])


def excess(server: Server, turn: Turn) -> tuple[int, str]:
    """How many of the oldest exchanges must go, and the limit that they pass.

    Raises if the last message is too much even alone.
    """
    exchanges = len(turn.messages) // 2

    @cache
    def limit_passed(dropped: int) -> str:
        try:
            found = server.transport.preview(without_oldest(turn, dropped))
        except RefusedError as error:
            if error.reason not in _LIMITS or dropped == exchanges:
                raise
            return _LIMITS[error.reason]
        crowded = found.tokens + _REPLY_ROOM > found.context
        return _CONTEXT if crowded and dropped < exchanges else ""

    if not exchanges or not limit_passed(0):
        return 0, ""
    # In a running conversation one is usually enough, and each try uploads the media again.
    fewest = 1
    if limit_passed(1):
        fewest = bisect_left(range(exchanges + 1), True, lo=2, key=lambda n: not limit_passed(n))
    return fewest, limit_passed(fewest - 1)
