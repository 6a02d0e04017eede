"""A turn in which the parts that a gateway has seen before are named, and not sent again."""

from collections.abc import Container

from omni_ascend.protocol import wire
from omni_ascend.protocol.turn import Clip, Part, Picture, Text, Turn

# A shorter text takes little more room than its name would.
_LEAST_NAMED_BYTES = 128
_TYPES: dict[type, str] = {Text: "text", Clip: "audio", Picture: "image"}


def named_input(turn: Turn, with_data: Container[str] | None = None) -> wire.Json:
    """Only the parts named in `with_data` carry their content; without it, all of them do."""

    def write(part: Part) -> wire.Json:
        if not (name := _name(part)):
            return wire.write_part(part)
        if with_data is None or name in with_data:
            return wire.write_part(part) | {"media_id": name}
        return {"type": _TYPES[type(part)], "media_id": name} | wire.frame_mark(part)

    whole = wire.gateway_input(turn, write, fit_history=True)
    fields = whole["input"]
    if _name(Text(turn.system)):
        fields["messages"][0]["content"] = [write(Text(turn.system))]
    if isinstance(turn.voice, Clip):
        voice = write(turn.voice.as_voice())
        tts = fields.setdefault("tts", {})
        tts["media_id"] = voice["media_id"]
        if "data" in voice:
            tts["ref_audio_data"] = voice["data"]
    return whole


def new_ids(turn: Turn) -> set[str]:
    """What an earlier turn cannot have sent: the question, and the answer before it."""
    parts = [part for message in turn.messages[-2:] for part in message.parts]
    if len(turn.messages) == 1:
        parts.append(Text(turn.system))
        if isinstance(turn.voice, Clip):
            parts.append(turn.voice.as_voice())
    return {name for part in parts if (name := _name(part))}


def _name(part: Part) -> str | None:
    if isinstance(part, Text):
        # A lone surrogate is for the gateway to refuse.
        text = part.text.encode(errors="surrogatepass")
        return wire.media_id(text) if len(text) >= _LEAST_NAMED_BYTES else None
    return wire.media_id(part.pcm if isinstance(part, Clip) else part.jpeg)
