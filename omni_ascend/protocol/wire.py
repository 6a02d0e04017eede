"""The JSON of the `/backend` protocol, as sent to an engine or gateway and as read from one."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from omni_ascend.protocol.events import AudioDelta, Done, Event, Listening, Notice, TextDelta
from omni_ascend.protocol.turn import Clip, Mode, Part, Picture, Text, Turn

if TYPE_CHECKING:  # a question to a gateway needs no planner, and starts quicker without
    from omni_ascend.protocol.duplex import Chunk
    from omni_ascend.protocol.plan import Opening, Plan
    from omni_ascend.protocol.prompt import PromptPiece

Json = dict[str, Any]
# Every reply of the gateway carries this header; the engine's never do.
GATEWAY_HEADER = "X-Omni-Ascend"


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def session_init(
    mode: Mode,
    *,
    use_tts: bool = True,
    system_prompt: str | None = None,
    voice: Clip | None = None,
    config: Mapping[str, float] | None = None,
) -> Json:
    payload: Json = {"mode": mode, "use_tts": use_tts}
    if system_prompt:
        payload["system_prompt"] = system_prompt
    if voice:
        payload["voice"] = {"ref_audio": encode(voice.as_voice().pcm)}
    if config:
        payload["config"] = dict(config)
    return {"type": "session.init", "payload": payload}


def opening_init(opening: Opening, *, use_tts: bool) -> Json:
    return session_init(
        "turn_based", use_tts=use_tts, system_prompt=opening.system_prompt, voice=opening.init_voice
    )


def priming_input(system: str) -> Json:
    return _engine_input(system, ["x"], {"max_new_tokens": 0})


def planned_inputs(plan: Plan, turn: Turn) -> list[Json]:
    """The plan's inputs for an engine. Each repeats the system text, to keep it remembered."""
    *unanswered, last = plan.inputs
    lead, slices = plan.header.lead, turn.max_slices
    return [
        *(_engine_input(lead, parts, {"max_new_tokens": 0}, slices) for parts in unanswered),
        _engine_input(lead, last, _generation(plan.engine_limit, turn), slices, turn.speak),
    ]


def turn_input(turn: Turn) -> Json:
    """A whole turn for a gateway, which does its own planning."""
    messages = [{"role": "system", "content": turn.system}] * bool(turn.system)
    history = [
        {"role": message.role, "content": [_part(part) for part in message.parts]}
        for message in turn.messages
    ]
    limit = -1 if turn.max_tokens is None else turn.max_tokens
    return _input([*messages, *history], _generation(limit, turn), turn.max_slices, turn.speak)


def chunk_input(chunk: Chunk) -> Json:
    fields: Json = {"audio": encode(chunk.audio.pcm)}
    if chunk.frame:
        fields["video_frames"] = [encode(chunk.frame.jpeg)]
    if chunk.max_slices:
        fields["max_slice_nums"] = chunk.max_slices
    return {"type": "input.append", "input": fields}


def read_event(message: Json) -> Event | None:
    """The model's output in `message`, or None if it is about the session."""
    metrics = message.get("metrics") or {}
    if message.get("type") == "response.done":
        usage = message.get("usage") or {}
        return Done(
            message.get("text", ""),
            metrics,
            message.get("finish_reason", "stop"),
            usage.get("prompt_tokens", 0),
            usage.get("completion_tokens", 0),
            read_notices(message),
        )
    match message.get("kind"):
        case "text":
            return TextDelta(message["text"], metrics)
        case "audio":
            return AudioDelta(base64.b64decode(message["audio"]), metrics)
        case "listen":
            return Listening(metrics)
    return None


def write_event(event: Event) -> Json:
    delta = {"type": "response.output.delta", "metrics": event.metrics}
    match event:
        case TextDelta():
            return delta | {"kind": "text", "text": event.text}
        case AudioDelta():
            return delta | {"kind": "audio", "audio": encode(event.pcm)}
        case Listening():
            return delta | {"kind": "listen"}
    done: Json = {"type": "response.done", "text": event.text, "audio": None}
    done |= {"reason": "turn_end", "finish_reason": event.finish_reason, "metrics": event.metrics}
    if event.prompt_tokens:
        done["usage"] = {
            "prompt_tokens": event.prompt_tokens,
            "completion_tokens": event.completion_tokens,
        }
    if event.warnings:
        done["warnings"] = write_notices(event.warnings)
    return done


def read_notices(message: Json) -> tuple[Notice, ...]:
    return tuple(Notice(each["reason"], each["message"]) for each in message.get("warnings", ()))


def write_notices(notices: Iterable[Notice]) -> list[Json]:
    return [{"reason": notice.reason, "message": notice.message} for notice in notices]


def _generation(limit: int, turn: Turn) -> Json:
    penalty = {} if turn.length_penalty is None else {"length_penalty": turn.length_penalty}
    return {"max_new_tokens": limit, **penalty}


def _engine_input(
    system: str,
    parts: Sequence[PromptPiece],
    generation: Json,
    slices: int = 0,
    speak: bool = False,
) -> Json:
    content = [_part(Text(part) if isinstance(part, str) else part) for part in parts]
    messages: list[Json] = [
        {"role": "system", "content": system},
        {"role": "user", "content": content},
    ]
    return _input(messages, generation, slices, speak)


def _input(
    messages: Sequence[Mapping[str, Any]], generation: Json, slices: int, speak: bool
) -> Json:
    fields: Json = {"messages": messages, "streaming": True, "generation": generation}
    if slices:
        fields["image"] = {"max_slice_nums": slices}
    if speak:
        fields["tts"] = {"enabled": True}
    return {"type": "input.append", "input": fields}


def _part(part: Part) -> Json:
    if isinstance(part, Picture):
        return {"type": "image", "data": encode(part.jpeg)}
    if isinstance(part, Clip):
        return {"type": "audio", "data": encode(part.pcm)}
    return {"type": "text", "text": part.text}
