"""Conversation items from a client's JSON, and back. Pictures are never sent back."""

from dataclasses import replace
from functools import partial

import numpy as np

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.media_reader import MediaReader, read_base64
from omni_ascend.gateway.parsing.messages import DETAILS
from omni_ascend.gateway.realtime.items import Content, Item, ItemKind
from omni_ascend.gateway.realtime.options import short_text
from omni_ascend.gateway.state import Visit
from omni_ascend.gateway.voice_sessions.audio_formats import AudioFormat, AudioInput, AudioOutput
from omni_ascend.gateway.voice_sessions.events import new_id
from omni_ascend.media.sources import check_seconds, no_samples
from omni_ascend.protocol.plan import check_characters, require
from omni_ascend.protocol.turn import INPUT_RATE, MAX_SLICES, Clip, Text
from omni_ascend.protocol.wire import Json, encode
from omni_ascend.support.validation import naming

_ROLES: tuple[ItemKind, ...] = ("user", "assistant", "system")
# For each role, the types of content that it takes, and what they count as.
_CONTENT_TYPES = {
    "system": {"input_text": "input_text", "text": "input_text"},
    "user": {name: name for name in ("input_text", "input_audio", "input_image")}
    | {"text": "input_text"},
    "assistant": dict.fromkeys(("output_text", "text", "input_text"), "output_text")
    | dict.fromkeys(("output_audio", "audio"), "output_audio"),
}
_MOST_CONTENT = 64


class ItemReader:
    """For one event: the limits on media hold for all its items together."""

    def __init__(self, visit: Visit, audio_format: AudioFormat) -> None:
        self._visit, self._gateway = visit, visit.gateway
        self._format = audio_format
        self._media = MediaReader(visit.gateway.settings)

    async def read(self, fields: Fields) -> Item:
        """Text that no context could hold is refused now, before it is kept and sent back."""
        item = await self._item(fields)
        with naming(fields.path):
            check_characters(len(item.text), self._gateway.settings.context)
        return item

    async def _item(self, fields: Fields) -> Item:
        item_id = short_text(fields, "id") or new_id("item")
        fields.accept("object", "status")  # clients send an item back as they got it
        kind = fields.choice(
            "type", ("message", "function_call", "function_call_output"), "message"
        )
        if kind == "function_call":
            call_id, name = short_text(fields, "call_id") or new_id("call"), _name(fields, "name")
            arguments = [_text("arguments", fields, "arguments")]
            return Item(item_id, "function_call", arguments, call_id=call_id, name=name)
        if kind == "function_call_output":
            output = [_text("output", fields, "output")]
            return Item(item_id, "function_call_output", output, call_id=_name(fields, "call_id"))
        role, parts = fields.choice("role", _ROLES), fields.children("content", most=_MOST_CONTENT)
        return Item(item_id, role, [await self._content(part, role) for part in parts])

    async def _content(self, part: Fields, role: str) -> Content:
        types = _CONTENT_TYPES[role]
        kind = types[part.choice("type", types)]
        if kind.endswith("audio"):
            part.accept("audio", "transcript")  # either stands for the other
        if kind == "input_image":
            return await self._visit.decode(partial(self._picture, part))
        if kind == "input_audio" and (part.text("audio") or "transcript" not in part):
            return await self._visit.decode(partial(self._sound, part))
        # Earlier speech that comes without its sound counts as its transcript.
        return _text(kind, part, "transcript" if kind.endswith("audio") else "text")

    def _picture(self, part: Fields) -> Content:
        most = 0 if part.choice("detail", DETAILS, "auto") == "low" else MAX_SLICES
        data = read_base64(part, "image_url")
        with naming(part.name("image_url")):
            require(self._gateway.pool.capabilities, speech=False, vision=True)
            picture = self._media.picture(data, "The picture")
        return Content("input_image", (replace(picture, max_slices=most),))

    def _sound(self, part: Fields) -> Content:
        data, source = read_base64(part, "audio"), AudioInput(self._format)
        with naming(part.name("audio")):
            limit = self._gateway.settings.max_audio_seconds
            check_seconds("The sound", self._format.seconds(len(data)), limit)
            samples = np.concatenate([source.feed(data), source.finish()])
            if not len(samples):
                raise no_samples("The sound")
            return Content("input_audio", tuple(self._media.clips(samples, "the sound")))


def _text(kind: str, fields: Fields, key: str) -> Content:
    fields.require(key)
    return Content(kind, (Text(fields.text(key)),))


def _name(fields: Fields, key: str) -> str:
    if not (name := short_text(fields, key)):
        raise fields.refuse(key, "is missing or empty.")
    return name


def describe(item: Item) -> Json:
    head = {"id": item.id, "object": "realtime.item", "type": item.kind, "status": item.status}
    if item.kind == "function_call":
        return head | {"call_id": item.call_id, "name": item.name, "arguments": item.text}
    if item.kind == "function_call_output":
        return head | {"call_id": item.call_id, "output": item.text}
    content = [_describe_content(each) for each in item.content]
    return head | {"type": "message", "role": item.kind, "content": content}


def describe_with_sound(item: Item, input_format: AudioFormat) -> Json:
    """Slow for a long item. A reply's sound is as it was sent."""
    described = describe(item)
    for content, part in zip(item.content, described.get("content", ()), strict=False):
        sound = content.recording
        if clips := [each for each in (*content.parts, sound) if isinstance(each, Clip)]:
            output = AudioOutput(input_format, INPUT_RATE)
            sound = b"".join([*(output.feed(clip.pcm) for clip in clips), output.finish()])
        if isinstance(sound, bytes) and sound:
            part["audio"] = encode(sound)
    return described


def _describe_content(content: Content) -> Json:
    if content.type.endswith("text"):
        return {"type": content.type, "text": content.text}
    if content.type == "input_audio":
        return {"type": content.type, "transcript": content.transcript or content.text or None}
    if content.type == "output_audio":
        return {"type": content.type, "transcript": content.text}
    return {"type": content.type}
