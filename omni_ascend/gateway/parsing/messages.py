"""A list of chat messages, in the engine's dialect or OpenAI's, as our own."""

import asyncio
from dataclasses import dataclass, field
from itertools import takewhile

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.part_reader import Kind, PartReader, Selection
from omni_ascend.gateway.state import Visit
from omni_ascend.media.sources import LEAST_FPS, VideoSpan
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Trimmed
from omni_ascend.protocol.history import LIMITS, exchange_starts
from omni_ascend.protocol.plan import too_long
from omni_ascend.protocol.tiling import with_most_slices
from omni_ascend.protocol.turn import (
    INPUT_RATE,
    MAX_CLIP_SAMPLES,
    Clip,
    Message,
    Notice,
    Part,
    Role,
    Text,
)
from omni_ascend.reasons import Reason

_PART_TYPES = (
    "text, audio, input_audio, image, video, file, media, image_url, audio_url and video_url"
)
_LONGEST_FILENAME, _LONGEST_PAGES = 1000, 1000
DETAILS = ("auto", "low", "high", "original")
_URL_PARTS: dict[str, Kind] = {"image": "picture", "audio": "sound_file", "video": "video"}


@dataclass(frozen=True)
class ParsedMessages:
    # None if there is no system message.
    system: str | None
    messages: tuple[Message, ...]
    # The model's own template has its voice sample inside the system message.
    voice: Clip | None = None
    trimmed: Trimmed = field(default_factory=Trimmed)
    # About the files that no reply follows yet.
    notices: tuple[Notice, ...] = ()


async def read_dialogue(
    visit: Visit, request: Fields, *, max_slices: int | None = None, fit: bool = False
) -> ParsedMessages:
    """Read `request.messages`. Only media wait for the decoder, and each part waits by itself."""
    context = visit.gateway.settings.context
    if (count := len(request.items("messages"))) > context and not fit:
        raise too_long(phrase("more than {count}", count=count), context)
    reader = PartReader(visit, max_slices=max_slices)
    parsed = await _read(request, reader, fit)
    reader.check_found()
    if not parsed.messages:
        raise request.refuse("messages", "has no message to answer.", reason=Reason.EMPTY_MESSAGES)
    return parsed


def listed_parts(message: Fields) -> list[Fields]:
    """Empty if the content is a plain string."""
    return message.children("content") if isinstance(message.values.get("content"), list) else []


async def read_file(holder: Fields, reader: PartReader) -> list[Part]:
    """A document, from the object that has its data and `filename`."""
    key = holder.first("data", "file_data")
    for elsewhere in ("file_id", "file_url"):
        if key not in holder and elsewhere in holder:
            raise holder.refuse(
                elsewhere,
                "names a file, and this server neither keeps nor fetches any.",
                "Send its content as `file_data`.",
                Reason.UNSUPPORTED_PARAMETER,
            )
    if key not in holder and "media_id" not in holder:
        raise holder.refuse("file_data", "is missing or empty.")
    filename = " ".join(holder.text("filename", longest=_LONGEST_FILENAME).split())
    selection = Selection(filename=filename, pages=holder.text("pages", longest=_LONGEST_PAGES))
    return await reader.medium("document", holder, key, holder.path, selection)


def _video_selection(item: Fields) -> Selection:
    start, end = item.number("start", 0) or 0, item.number("end", 0)
    if end is not None and end <= start:
        raise item.refuse("end", "must be after `start`.")
    # Clients of other servers ask for more frames than this model takes.
    if (fps := item.number("fps", LEAST_FPS) or 1) > 1:
        item.ignore("fps")
    return Selection(VideoSpan(start, end, min(fps, 1)))


async def _read(request: Fields, reader: PartReader, fit: bool) -> ParsedMessages:
    """With `fit`, exchanges are decoded newest first, for as long as the limits on media allow."""
    system: list[Part] = []
    voice = None
    dialogue: list[tuple[Role, Fields]] = []
    for message in request.children("messages"):
        await asyncio.sleep(0)
        role = message.text("role", "user")
        if message.raw("tool_calls") or message.raw("function_call"):
            raise message.refuse("tool_calls", "can be used only in /v1/chat/completions.")
        if role in ("system", "developer"):
            parts = await _content(message, reader)
            system += parts
            voice = _voice_sample(message, parts, voice)
        elif role in ("user", "assistant"):
            dialogue.append(("user" if role == "user" else "assistant", message))
        else:
            raise message.refuse(
                "role", phrase("is {role!r}, not system, user or assistant.", role=role)
            )
    starts = exchange_starts([role for role, _ in dialogue]) if fit else [0]
    read: list[tuple[Message, tuple[Notice, ...]]] = []
    while starts:
        exchange = dialogue[starts[-1] : len(dialogue) - len(read)]
        try:
            read[:0] = [
                (Message(role, tuple(await _content(each, reader))), reader.take_notices())
                for role, each in exchange
            ]
        except RefusedError as error:
            if not read or error.reason not in LIMITS:
                raise
            trimmed = Trimmed(len(starts), error.reason)
            for _, message in dialogue[: len(dialogue) - len(read)]:
                message.accept_whole()
            break
        starts.pop()
    else:
        trimmed = Trimmed()
    text = "\n".join(part.text for part in system if isinstance(part, Text))
    unanswered = list(takewhile(lambda each: each[0].role == "user", reversed(read)))
    notices = tuple(notice for _, found in reversed(unanswered) for notice in found)
    messages = tuple(message for message, _ in read)
    return ParsedMessages(text if system else None, messages, voice, trimmed, notices)


def _voice_sample(message: Fields, parts: list[Part], earlier: Clip | None) -> Clip | None:
    if all(isinstance(part, Text) for part in parts):
        return earlier
    kinds = [kind for item in message.children("content") if (kind := item.text("type")) != "text"]
    voice = Clip.joined(part for part in parts if isinstance(part, Clip))
    if earlier or kinds not in (["audio"], ["input_audio"]) or voice.samples > MAX_CLIP_SAMPLES:
        raise message.refuse("content", "may hold only text and one voice sample of at most 30 s.")
    return voice


async def _content(message: Fields, reader: PartReader) -> list[Part]:
    await asyncio.sleep(0)  # thousands of messages must not hold up other clients
    if not isinstance(message.values.get("content"), list):
        return [Text(message.text("content"))]
    parts: list[Part] = []
    for item in message.children("content"):
        await asyncio.sleep(0)
        parts += await _parts(item, reader)
    return [part for part in parts if part != Text("")] or [Text("")]


async def _parts(item: Fields, reader: PartReader) -> list[Part]:
    match kind := item.text("type"):
        case "text":
            return reader.text(item)
        case "audio":
            if item.number("sample_rate", 1) not in (None, INPUT_RATE):
                raise item.refuse(
                    "sample_rate",
                    phrase("must be {input_rate}.", input_rate=INPUT_RATE),
                    "Resample the audio.",
                )
            key = item.first("data", "base64", "audio_base64", "audio_data", "audio")
            return await reader.medium("pcm", item, key, item.path)
        case "input_audio":
            item.child(kind).accept("format")  # the file's own bytes tell
            return await reader.medium("sound_file", item.child(kind), "data", item.path)
        case "image":
            key = item.first("data", "base64", "image_base64", "image")
            parts = await reader.medium("picture", item, key, item.path)
            return reader.as_frames(parts) if item.flag("frame") else parts
        case "image_url" | "audio_url" | "video_url":
            return await _from_url(item, kind, reader)
        case "media":
            return await reader.medium("any_file", item, "data", item.path)
        case "video":
            key = item.first("data", "base64")
            return await reader.medium("video", item, key, item.path, _video_selection(item))
        case "file":
            return await read_file(item.child(kind) if kind in item else item, reader)
    raise item.refuse(
        "type",
        phrase("is {kind!r}.", kind=kind),
        phrase("The types are {part_types}.", part_types=_PART_TYPES),
        Reason.UNSUPPORTED_PART,
    )


async def _from_url(item: Fields, kind: str, reader: PartReader) -> list[Part]:
    holder, key = (
        (item, kind) if isinstance(item.values.get(kind), str) else (item.child(kind), "url")
    )
    medium = _URL_PARTS[kind.removesuffix("_url")]
    if kind == "image_url":  # Dify sends sound and video this way too
        declared = str(holder.values.get(key))[:10].lower().removeprefix("data:")
        medium = _URL_PARTS.get(declared, medium)
    is_low = kind == "image_url" and holder.choice("detail", DETAILS, "auto") == "low"
    selection = _video_selection(item) if kind == "video_url" else Selection()
    parts = await reader.medium(medium, holder, key, item.path, selection)
    return with_most_slices(parts, 0) if is_low else parts
