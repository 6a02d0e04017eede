"""What a conversation holds, and what is saved of it."""

from typing import NamedTuple

from omni_ascend.protocol.turn import Clip, Message


class Record(NamedTuple):
    system: str = ""
    voice: Clip | None = None
    detail: bool = False
    # Whole exchanges: the user's message, then the model's.
    messages: tuple[Message, ...] = ()
