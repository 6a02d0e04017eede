"""What a conversation holds, and what is saved of it."""

from typing import NamedTuple

from omni_ascend.protocol.turn import Message, Voice


class Record(NamedTuple):
    system: str = ""
    voice: Voice | None = None
    detail: bool = False
    # Whole exchanges: the user's message, then the model's.
    messages: tuple[Message, ...] = ()
