"""The body of `/v1/chat/completions`, as a turn and the form of its answer."""

from dataclasses import dataclass

from omni_ascend.gateway.messages import listed_parts, read_dialogue
from omni_ascend.gateway.openai.parameters import (
    Unsupported,
    cannot_honour,
    one_of,
    sort_parameters,
)
from omni_ascend.gateway.state import Gateway
from omni_ascend.gateway.transport.fields import Fields
from omni_ascend.protocol.turn import MAX_SLICES, Turn
from omni_ascend.reasons import Reason

_LIMITS = ("max_completion_tokens", "max_tokens")
_HONOURED = ("messages", "model", "modalities", "stop", "stream", "stream_options", *_LIMITS)
_NO_TOOLS = "the engine has no tools"
_NO_FORMAT = "the engine cannot hold a reply to a format"
_NO_PROBABILITIES = "the engine gives no probabilities"
_UNSUPPORTED = {
    "tools": Unsupported(_NO_TOOLS, ([],)),
    "tool_choice": Unsupported(_NO_TOOLS, ("none", "auto")),
    "functions": Unsupported(_NO_TOOLS, ([],)),
    "function_call": Unsupported(_NO_TOOLS, ("none", "auto")),
    "web_search_options": Unsupported(_NO_TOOLS),
    "n": Unsupported("a request gets one reply", (1,)),
    "response_format": Unsupported(_NO_FORMAT, ({"type": "text"}, {})),
    "logprobs": Unsupported(_NO_PROBABILITIES, (False,)),
    "top_logprobs": Unsupported(_NO_PROBABILITIES, (0,)),
    "logit_bias": Unsupported("the engine cannot favour or ban tokens", ({},)),
    "moderation": Unsupported("there is no moderation model"),
    # What vLLM and llama.cpp call a response format.
    **dict.fromkeys(
        ("grammar", "json_schema", "structured_outputs", "guided_json", "guided_choice"),
        Unsupported(_NO_FORMAT, ("",)),
    ),
}
_AUDIO_FORMATS = ("wav", "mp3", "flac", "opus", "aac", "pcm16")
_SLICED = ("high", "original")
_MOST_STOPS = 32


@dataclass(frozen=True)
class ChatRequest:
    turn: Turn
    stops: tuple[str, ...]
    # None if the reply is not spoken.
    audio_format: str | None
    stream: bool
    include_usage: bool
    ignored: tuple[str, ...]


async def read_chat(gateway: Gateway, body: Fields) -> ChatRequest:
    ignored = sort_parameters(body, _HONOURED, _UNSUPPORTED)
    body.text("model")
    stream, stream_options = body.flag("stream"), body.child("stream_options")
    include_usage = stream_options.flag("include_usage")
    ignored += sort_parameters(stream_options, ("include_usage",), {})
    limits = [limit for key in _LIMITS if (limit := body.integer(key, 1))]
    stops, audio_format = _stops(body), None
    if speak := _wants_speech(body):
        if stops:
            raise cannot_honour(body, "stop", "speech cannot be cut at a word")
        audio = body.child("audio")
        audio_format = one_of(audio, "format", _AUDIO_FORMATS, "pcm16" if stream else "wav")
        ignored = [name for name in ignored if name != "audio"]
        ignored += sort_parameters(audio, ("format",), {})

    detail = False
    for message in body.children("messages"):
        _restore_reply(message)
        detail |= _wants_detail(message)
        if "name" in message:
            ignored.append("messages[].name")
    dialogue = await read_dialogue(gateway, body, detail=detail)
    if dialogue.voice:
        raise body.refuse("messages", "may hold only text in a system message.")
    turn = Turn(
        dialogue.messages,
        dialogue.system or "",
        max_tokens=min(limits, default=None),
        speak=speak,
        max_slices=MAX_SLICES if detail else 0,
    )
    return ChatRequest(turn, stops, audio_format, stream, include_usage, tuple(ignored))


def _wants_speech(body: Fields) -> bool:
    modalities = body.items("modalities")
    if any(modality not in ("text", "audio") for modality in modalities):
        raise body.refuse(
            "modalities", "may hold only text and audio.", reason=Reason.UNSUPPORTED_VALUE
        )
    return "audio" in modalities


def _stops(body: Fields) -> tuple[str, ...]:
    stop = body.values.get("stop")
    stops = stop if isinstance(stop, list) else [] if stop is None else [stop]
    if len(stops) > _MOST_STOPS or not all(isinstance(one, str) for one in stops):
        raise body.refuse("stop", f"must be a string or a list of at most {_MOST_STOPS} strings.")
    return tuple(filter(None, stops))


def _restore_reply(message: Fields) -> None:
    """Put what an earlier reply said into its content, wherever OpenAI's form holds it."""
    if message.text("role") != "assistant":
        return
    for part in listed_parts(message):
        if part.text("type") == "refusal":
            part.values.update(type="text", text=part.text("refusal"))
    if message.values.get("content"):
        return
    audio = message.child("audio")
    if "audio" in message and "transcript" not in audio:
        raise message.refuse(
            "audio",
            "names earlier speech by its id, and this server keeps none.",
            "Send its transcript as the message's content.",
            Reason.UNSUPPORTED_PARAMETER,
        )
    message.values["content"] = audio.text("transcript") or message.text("refusal")


def _wants_detail(message: Fields) -> bool:
    details = [
        one_of(part.child("image_url"), "detail", ("auto", "low", *_SLICED), "auto")
        for part in listed_parts(message)
        if part.text("type") == "image_url"
    ]
    return any(detail in _SLICED for detail in details)
