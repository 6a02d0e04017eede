"""What `decode` sends, in the engine's words."""

from dataclasses import asdict

from omni_ascend.protocol.events import Done
from omni_ascend.protocol.wire import Json

LISTEN: Json = {"content": "", "stop": False, "is_listen": True, "end_of_turn": True}
STOP: Json = {"content": "", "stop": True, "is_listen": False, "end_of_turn": True}


def fragment(text: str) -> Json:
    return {"content": text, "stop": False, "is_listen": False, "end_of_turn": False}


def ending(done: Done) -> Json:
    fields: Json = {"finish_reason": done.finish_reason}
    if done.warnings:
        fields["warnings"] = [asdict(notice) for notice in done.warnings]
    return fields
