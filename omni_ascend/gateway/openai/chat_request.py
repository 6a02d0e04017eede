"""The body of `/v1/chat/completions`, as a turn and the form of its answer."""

import asyncio
from dataclasses import dataclass
from functools import partial

from omni_ascend.gateway.openai.parameters import Unsupported, cannot_honour, refuse_unsupported
from omni_ascend.gateway.openai.reply_rules import read_rules
from omni_ascend.gateway.openai.tool_messages import take_tool_use, with_tool_use
from omni_ascend.gateway.openai.voices import read_voice
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.messages import listed_parts, read_dialogue
from omni_ascend.gateway.parsing.sampling import read_effort, read_sampling, read_switch
from omni_ascend.gateway.state import Visit
from omni_ascend.protocol.plan import check_characters, too_long
from omni_ascend.protocol.tools.offers import ReplyRules
from omni_ascend.protocol.turn import Turn
from omni_ascend.reasons import Reason

_LIMITS = ("max_completion_tokens", "max_tokens")
_OLD_TOOLS = "functions are offered as `tools` here"
_NO_PROBABILITIES = "only the text engine gives probabilities, and this server has none"
_NEEDS_TEXT_ENGINE = {
    "logprobs": Unsupported(_NO_PROBABILITIES, (False,)),
    "top_logprobs": Unsupported(_NO_PROBABILITIES, (0,)),
}
_UNSUPPORTED = {
    "functions": Unsupported(_OLD_TOOLS, ([],)),
    "function_call": Unsupported(_OLD_TOOLS, ("none", "auto")),
    "web_search_options": Unsupported("this server searches nothing"),
    "n": Unsupported("a request gets one reply", (1,)),
    "logit_bias": Unsupported("the engine cannot favour or ban tokens", ({},)),
    "moderation": Unsupported("there is no moderation model"),
    # What vLLM and llama.cpp call a response format.
    **dict.fromkeys(
        ("grammar", "json_schema", "structured_outputs", "guided_json", "guided_choice"),
        Unsupported("a format is asked for with `response_format` here", ("",)),
    ),
}
_AUDIO_FORMATS = ("wav", "mp3", "flac", "opus", "aac", "pcm16")
_MOST_STOPS = 32
_LONGEST_STOP = 1000


@dataclass(frozen=True)
class ChatRequest:
    turn: Turn
    # None for plain chat.
    rules: ReplyRules | None
    # None if the reply is not spoken.
    audio_format: str | None
    stream: bool
    include_usage: bool
    ignored: tuple[str, ...]


async def read_chat(visit: Visit, body: Fields) -> ChatRequest:
    refuse_unsupported(body, _UNSUPPORTED)
    if not visit.gateway.pool.has_text_engine:
        refuse_unsupported(body, _NEEDS_TEXT_ENGINE)
    body.text("model")
    stream, stream_options = body.flag("stream"), body.child("stream_options")
    include_usage = stream_options.flag("include_usage")
    limits = [limit for key in _LIMITS if (limit := _token_limit(body, key))]
    stops, audio_format, voice = _stops(body), None, None
    if speak := _wants_speech(body):
        if stops:
            raise cannot_honour(body, "stop", "speech cannot be cut at a word")
        audio = body.child("audio")
        audio_format = audio.choice("format", _AUDIO_FORMATS, "pcm16" if stream else "wav")
        voice = read_voice(visit.gateway, audio)

    _check_count(body.items("messages"), visit.gateway.settings.context)
    messages = body.children("messages")
    uses = take_tool_use(messages)
    written = sum(len(call.name) + len(call.arguments) for use in uses for call in use.calls)
    check_characters(written, visit.gateway.settings.context)  # before they are parsed
    for message in messages:
        _restore_reply(message)
        await asyncio.sleep(0)  # thousands of messages must not hold up other clients
    dialogue = await read_dialogue(visit, body)
    if dialogue.voice:
        raise body.refuse("messages", "may hold only text in a system message.")
    merge = partial(with_tool_use, dialogue.messages, uses)
    turn = Turn(
        await asyncio.to_thread(merge) if any(use.calls for use in uses) else merge(),
        dialogue.system or "",
        max_tokens=min(limits, default=None),
        speak=speak,
        voice=voice,
        stops=stops,
        notices=dialogue.notices,
        sampling=read_sampling(body, _thinking(body)),
    )
    rules, left_out = await read_rules(visit, body, body.child("response_format"), uses)
    if speak and rules and rules.json_schema is not None:
        raise cannot_honour(body, "response_format", "JSON cannot be spoken")
    ignored = (*left_out, *body.unread())
    return ChatRequest(turn, rules, audio_format, stream, include_usage, ignored)


def _thinking(body: Fields) -> dict[str, bool]:
    """As OpenAI asks for it, as Qwen's own service does, and as vLLM and llama.cpp do."""
    asked = read_effort(body, "reasoning_effort") | read_switch(body, "enable_thinking")
    template = body.values.get("chat_template_kwargs")
    if isinstance(template, dict) and "enable_thinking" in template:
        asked |= read_switch(body.child("chat_template_kwargs"), "enable_thinking")
    return asked


def _check_count(messages: list[object], context: int) -> None:
    """Each message, part and call takes a token, so the context bounds the work of reading them."""
    objects = (each for each in messages if isinstance(each, dict))
    lists = (each.get(key) for each in objects for key in ("content", "tool_calls"))
    count = len(messages) + sum(len(each) for each in lists if isinstance(each, list))
    if count > context:
        raise too_long(f"more than {count}", context)


def _token_limit(body: Fields, key: str) -> int | None:
    """To llama.cpp and LM Studio, and so to their clients, -1 means no limit."""
    return None if body.raw(key) == -1 else body.integer(key, 1)


def _wants_speech(body: Fields) -> bool:
    modalities = body.items("modalities")
    if any(modality not in ("text", "audio") for modality in modalities):
        raise body.refuse(
            "modalities", "may hold only text and audio.", reason=Reason.UNSUPPORTED_VALUE
        )
    return "audio" in modalities


def _stops(body: Fields) -> tuple[str, ...]:
    stop = body.raw("stop")
    stops = stop if isinstance(stop, list) else [] if stop is None else [stop]
    if len(stops) > _MOST_STOPS or not all(isinstance(one, str) for one in stops):
        raise body.refuse("stop", f"must be a string or a list of at most {_MOST_STOPS} strings.")
    if any(len(one) > _LONGEST_STOP for one in stops):
        problem = f"has a string of more than {_LONGEST_STOP} characters."
        raise body.refuse("stop", problem, reason=Reason.STRING_ABOVE_MAX_LENGTH)
    return tuple(filter(None, stops))


def _restore_reply(message: Fields) -> None:
    """Put what an earlier reply said into its content, wherever OpenAI's form holds it."""
    if message.text("role") != "assistant":
        return
    # Clients send a reply back as they got it.
    message.accept("annotations", "audio", "parsed", "reasoning_content", "refusal")
    for part in listed_parts(message):
        if part.text("type") == "refusal":
            part.values.update(type="text", text=part.text("refusal"))
    if message.values.get("content"):
        return
    audio = message.child("audio")
    audio.accept("id", "data", "expires_at")
    if "audio" in message and "transcript" not in audio:
        raise message.refuse(
            "audio",
            "names earlier speech by its id, and this server keeps none.",
            "Send its transcript as the message's content.",
            Reason.UNSUPPORTED_PARAMETER,
        )
    message.values["content"] = audio.text("transcript") or message.text("refusal")
