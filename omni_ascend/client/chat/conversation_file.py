"""A conversation as one JSON file, with its media inside."""

import base64
import os
from pathlib import Path
from typing import Any

from omni_ascend.client.chat.record import Record
from omni_ascend.errors import MediaError, OmniError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import (
    MAX_CLIP_SAMPLES,
    SAMPLE_BYTES,
    Clip,
    Message,
    NamedVoice,
    Part,
    Picture,
    Role,
    Text,
    Voice,
)
from omni_ascend.protocol.wire import Json, encode, frame_mark
from omni_ascend.support import files

# Version 2 adds clips in FLAC to the float32 ones of version 1.
_FORMAT = 2
_KIND = "conversation"
_ROLES: tuple[Role, Role] = ("user", "assistant")


def save(path: Path, record: Record) -> None:
    check_destination(path)
    fields = {
        "kind": _KIND,
        "system": record.system,
        "detail": record.detail,
        "messages": [
            {"role": message.role, "parts": [_stored(part) for part in message.parts]}
            for message in record.messages
        ],
        "voice": _stored(record.voice) if isinstance(record.voice, Clip) else None,
    }
    if isinstance(record.voice, NamedVoice):
        fields["voice_name"] = record.voice.name
    files.write_record(path.resolve(), _FORMAT, fields, private=True)


def check_destination(path: Path) -> None:
    """A slip of the hand must not replace a picture or a document."""
    if not os.access(path.resolve().parent, os.W_OK | os.X_OK):
        raise OmniError(
            phrase("Cannot write {path}.", path=path), "Choose a folder that you can write to."
        )
    files.protect_newer(path, _FORMAT, _KIND)
    if path.exists() and not (path.is_file() and _is_replaceable(path)):
        raise OmniError(
            phrase("{path} exists and is not a saved conversation.", path=path),
            "Choose another name, or remove it.",
        )


def load(path: Path) -> Record:
    stored = files.read_record(path, _FORMAT, _KIND)
    if stored.get("kind") != _KIND:
        raise MediaError(
            phrase("{path} is not a saved conversation.", path=path), "Name a file that chat saved."
        )
    try:
        messages = tuple(map(_message, stored["messages"]))
        if [message.role for message in messages] != [*_ROLES] * (len(messages) // 2):
            raise ValueError("questions and answers do not alternate")
        voice: Voice | None = _audio(stored["voice"]) if stored["voice"] else None
        if "voice_name" in stored:
            voice = NamedVoice(_text(stored["voice_name"]))
        return Record(_text(stored["system"]), voice, bool(stored["detail"]), messages)
    except (KeyError, TypeError, ValueError, MediaError) as error:
        detail = phrase("{error} is missing", error=error) if isinstance(error, KeyError) else error
        why = str(getattr(error, "cause", detail)).rstrip(".")
        raise MediaError(
            phrase("The conversation {path} is damaged: {why}.", path=path, why=why),
            "Copy it again, or start a new one.",
        ) from error


def _is_replaceable(path: Path) -> bool:
    try:
        return not path.stat().st_size or files.read_record(path, _FORMAT, _KIND)["kind"] == _KIND
    except (OmniError, KeyError):
        return False


def _stored(part: Part) -> Json:
    if isinstance(part, Clip):
        from omni_ascend.media.packing import pack

        if packed := pack(part):
            return {"type": "audio", "flac": encode(packed[0]), "gain_exponent": packed[1]}
        return {"type": "audio", "pcm": encode(part.pcm)}
    if isinstance(part, Picture):
        return {"type": "image", "jpeg": encode(part.jpeg)} | frame_mark(part)
    return {"type": "text", "text": part.text}


def _message(stored: Any) -> Message:
    return Message(stored["role"], tuple(map(_part, stored["parts"])))


def _part(stored: Any) -> Part:
    match stored["type"]:
        case "text":
            return Text(_text(stored["text"]))
        case "audio":
            return _audio(stored)
        case "image":
            jpeg = base64.b64decode(stored["jpeg"], validate=True)
            return _picture(jpeg, is_frame=bool(stored.get("frame")))
    raise ValueError(phrase("a part has the type {type!r}", type=stored["type"]))


def _text(stored: object) -> str:
    if not isinstance(stored, str):
        raise ValueError("a text is not a string")
    return stored


def _audio(stored: Any) -> Clip:
    if "flac" in stored:
        from omni_ascend.media.packing import unpack

        clip = unpack(base64.b64decode(stored["flac"], validate=True), stored["gain_exponent"])
    else:
        clip = Clip(base64.b64decode(stored["pcm"], validate=True))
    if len(clip.pcm) % SAMPLE_BYTES or not 0 < clip.samples <= MAX_CLIP_SAMPLES:
        raise ValueError("a clip has an impossible length")
    return clip


def _picture(jpeg: bytes, *, is_frame: bool) -> Picture:
    """Decoded only as a check: encoding it again at each resume would wear it down."""
    from omni_ascend.media.parts import image_part

    checked = image_part(jpeg, name="a picture")
    return Picture(jpeg, checked.width, checked.height, numbered=not is_frame)
