"""The JSON of the `/backend` protocol, as sent to an engine or gateway and as read from one."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import (
    AudioDelta,
    Done,
    Event,
    Listening,
    Logprob,
    TextDelta,
    ThoughtDelta,
    Trimmed,
)
from omni_ascend.protocol.turn import (
    MAX_SLICES,
    Clip,
    Mode,
    NamedVoice,
    Notice,
    Part,
    Picture,
    Text,
    Turn,
    Voice,
    sample_of,
)

if TYPE_CHECKING:
    from omni_ascend.protocol.duplex import Call, Chunk
    from omni_ascend.protocol.tokens import Vocabulary

Json = dict[str, Any]
# Every reply of the gateway carries this header; the engine's never do.
GATEWAY_HEADER = "X-Omni-Ascend"
# Names the parameters of a request that had no effect.
IGNORED_HEADER = "X-Omni-Ascend-Ignored"
# With the value `BACKGROUND`, a request's turns wait behind people.
PRIORITY_HEADER, BACKGROUND = "X-Omni-Ascend-Priority", "background"
# A gateway reads no JSON with more values than this.
MOST_VALUES = 100_000
_MOST_DIGITS = 500
_SLICE_CHARACTERS = 2**20
DIGEST_PREFIX = "sha256:"
# OpenAI's logprob for a token that cannot come, as JSON has no infinity.
_NEVER = -9999.0


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def media_id(data: bytes) -> str:
    """Half of the digest is enough, and a follow-up carries one for each part of its history."""
    return DIGEST_PREFIX + hashlib.sha256(data).hexdigest()[:32]


def count_values(text: str) -> int:
    """The commas and opening brackets outside strings. Counting may stop past `MOST_VALUES`."""
    unescaped = "".join(_without_escaped_quotes(text))
    # A value and its key have at most four quotes between them.
    outside = "".join(unescaped.split('"', 4 * (MOST_VALUES + 2))[::2])
    return sum(map(outside.count, ",[{"))


def _without_escaped_quotes(text: str) -> Iterator[str]:
    """In slices, since no other thread runs during one `replace`."""
    open_escape = ""
    for start in range(0, len(text), _SLICE_CHARACTERS):
        piece = (open_escape + text[start : start + _SLICE_CHARACTERS]).replace("\\\\", "")
        open_escape = "\\" if piece.endswith("\\") else ""
        yield piece.removesuffix(open_escape).replace('\\"', "")


def least_size(value: object) -> int:
    """The bytes that it takes at least as JSON. Writing megabytes out would hold up other users."""
    size, waiting = 0, [value]
    while waiting:
        each = waiting.pop()
        size += len(each) + 2 if isinstance(each, str) else 1
        if isinstance(each, dict | list):
            waiting += [*each, *each.values()] if isinstance(each, dict) else each
    return size


def whole_number(digits: str) -> int:
    """For `json.loads`. The time that a number takes grows with the square of its length."""
    if len(digits) > _MOST_DIGITS:
        raise ValueError(
            phrase("a number has more than {most_digits} digits", most_digits=_MOST_DIGITS)
        )
    return int(digits)


def session_init(
    mode: Mode,
    *,
    use_tts: bool = True,
    system_prompt: str | None = None,
    voice: Voice | None = None,
    config: Mapping[str, float] | None = None,
) -> Json:
    payload: Json = {"mode": mode, "use_tts": use_tts}
    if system_prompt:
        payload["system_prompt"] = system_prompt
    if isinstance(voice, NamedVoice):
        payload["voice"] = {"name": voice.name}
    elif voice:
        payload["voice"] = {"ref_audio": encode(voice.as_voice().pcm)}
    if config:
        payload["config"] = dict(config)
    return {"type": "session.init", "payload": payload}


def call_init(call: "Call", vocabulary: "Vocabulary", *, use_tts: bool = True) -> Json:
    """For an engine, which keeps the last caller's persona and settings unless all are sent."""
    system, config = call.system_prompt(vocabulary), call.whole_config
    return session_init(
        "full_duplex",
        use_tts=use_tts,
        system_prompt=system,
        voice=sample_of(call.voice),
        config=config,
    )


def engine_input(
    system: str, pieces: Iterable[str | Part], turn: Turn | None = None, limit: int = 0
) -> Json:
    """With the options of `turn`. Without a `limit`, it only adds to the prompt."""
    parts = [Text(piece) if isinstance(piece, str) else piece for piece in pieces]
    content = list(map(write_part, parts))
    messages: list[Json] = [
        {"role": "system", "content": system},
        {"role": "user", "content": content},
    ]
    sliced = (part.max_slices for part in parts if isinstance(part, Picture) and part.slices)
    return _turn_input(turn or Turn(()), messages, limit, next(sliced, 0))


def gateway_input(
    turn: Turn, write: Callable[[Part], Json] | None = None, *, fit_history: bool = False
) -> Json:
    """A whole turn for a gateway, which does its own planning."""
    messages: list[Json] = [{"role": "system", "content": turn.system}] if turn.system else []
    for message in turn.messages:
        messages.append(
            {"role": message.role, "content": list(map(write or write_part, message.parts))}
        )
    limit = -1 if turn.max_tokens is None else turn.max_tokens
    whole = _turn_input(turn, messages, limit, MAX_SLICES if turn.asks_for_slices else 0)
    if turn.speak and isinstance(turn.voice, NamedVoice):
        whole["input"]["tts"]["voice"] = turn.voice.name
    if fit_history:
        whole["input"]["fit_history"] = True
    generation = whole["input"]["generation"]
    generation |= turn.sampling.numbers
    if turn.sampling.logprobs is not None:
        generation |= {"logprobs": True, "top_logprobs": turn.sampling.logprobs}
    if turn.sampling.think:
        generation["think"] = True
    if turn.sampling.engine:
        generation["engine"] = turn.sampling.engine
    if turn.reply_schema:
        generation["json_schema"] = json.loads(turn.reply_schema)
    return whole


def _turn_input(turn: Turn, messages: list[Json], limit: int, max_slices: int) -> Json:
    """`messages`, with the options of `turn`."""
    fields: Json = {"messages": messages, "streaming": True}
    fields["generation"] = {"max_new_tokens": limit}
    if turn.length_penalty is not None:
        fields["generation"]["length_penalty"] = turn.length_penalty
    if max_slices:
        fields["image"] = {"max_slice_nums": max_slices}
    if turn.speak:
        fields["tts"] = {"enabled": True}
    return {"type": "input.append", "input": fields}


def chunk_input(chunk: "Chunk") -> Json:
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
            usage.get("cached_tokens", 0),
            message.get("engine"),
            message.get("thought", ""),
            usage.get("thought_tokens", 0),
            read_logprobs(message.get("logprobs", ())),
            tuple(message.get("ignored", ())),
        )
    if message.get("type") == "history.trimmed":
        return Trimmed(message["exchanges"], message["reason"])
    match message.get("kind"):
        case "text":
            return TextDelta(message["text"], metrics)
        case "thought":
            return ThoughtDelta(message["text"])
        case "audio":
            return AudioDelta(base64.b64decode(message["audio"]), metrics)
        case "listen":
            return Listening(metrics)
    return None


def write_event(event: Event) -> Json:
    if isinstance(event, Trimmed):
        return {"type": "history.trimmed", **asdict(event)}
    delta = {"type": "response.output.delta", "metrics": event.metrics}
    match event:
        case TextDelta():
            return delta | {"kind": "text", "text": event.text}
        case ThoughtDelta():
            return delta | {"kind": "thought", "text": event.text}
        case AudioDelta():
            return delta | {"kind": "audio", "audio": encode(event.pcm)}
        case Listening():
            return delta | {"kind": "listen"}
    return _write_done(event)


def _write_done(event: Done) -> Json:
    done: Json = {"type": "response.done", "text": event.text, "audio": None}
    done |= {"reason": "turn_end", "finish_reason": event.finish_reason, "metrics": event.metrics}
    if event.prompt_tokens:
        done["usage"] = {
            "prompt_tokens": event.prompt_tokens,
            "completion_tokens": event.completion_tokens,
            "cached_tokens": event.cached_tokens,
        }
        if event.thought_tokens:
            done["usage"]["thought_tokens"] = event.thought_tokens
    further = {
        "warnings": write_notices(event.warnings),
        "engine": event.engine,
        "thought": event.thought,
        "logprobs": write_logprobs(event.logprobs),
        "ignored": list(event.ignored),
    }
    return done | {key: value for key, value in further.items() if value}


def read_logprobs(entries: Iterable[Json]) -> tuple[Logprob, ...]:
    """OpenAI's form, which llama.cpp has too."""
    return tuple(
        Logprob(
            each["token"],
            _NEVER if each["logprob"] is None else max(each["logprob"], _NEVER),
            tuple(each["bytes"]),
            read_logprobs(each.get("top_logprobs", ())),
        )
        for each in entries
    )


def write_logprobs(tokens: Iterable[Logprob]) -> list[Json]:
    def entry(each: Logprob) -> Json:
        return {"token": each.token, "logprob": each.logprob, "bytes": list(each.utf8)}

    return [entry(each) | {"top_logprobs": list(map(entry, each.top))} for each in tokens]


def read_notices(message: Json) -> tuple[Notice, ...]:
    return tuple(Notice(each["reason"], each["message"]) for each in message.get("warnings", ()))


def write_notices(notices: Iterable[Notice]) -> list[Json]:
    return [{"reason": notice.reason, "message": notice.message} for notice in notices]


def frame_mark(part: object) -> Json:
    """Tells a gateway that a picture is a video's, as a client decodes videos itself."""
    return {"frame": True} if isinstance(part, Picture) and not part.numbered else {}


def write_part(part: Part) -> Json:
    if isinstance(part, Picture):
        return {"type": "image", "data": encode(part.jpeg)} | frame_mark(part)
    if isinstance(part, Clip):
        return {"type": "audio", "data": encode(part.pcm)}
    return {"type": "text", "text": part.text}
