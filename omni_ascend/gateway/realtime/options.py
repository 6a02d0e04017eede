"""A session's settings: read from partial updates, and described back to the client."""

from dataclasses import asdict, dataclass, field, replace

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.openai.parameters import cannot_honour
from omni_ascend.gateway.openai.tool_echo import describe_tools
from omni_ascend.gateway.openai.voices import find_voice
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.tool_fields import read_tools
from omni_ascend.gateway.state import Gateway, Visit
from omni_ascend.gateway.voice_sessions.audio_formats import AudioFormat, read_format
from omni_ascend.phrases import phrase
from omni_ascend.protocol.plan import check_system, require
from omni_ascend.protocol.tools.offers import ReplyRules
from omni_ascend.protocol.turn import NamedVoice
from omni_ascend.protocol.wire import Json, least_size
from omni_ascend.reasons import Reason
from omni_ascend.speech.prompts import Question, language_code
from omni_ascend.speech.turn_detection import DetectionRules
from omni_ascend.support.validation import Unicode, naming

_TOOL_KEYS = ("tools", "tool_choice", "parallel_tool_calls")
# The beta API's flat fields. Passing over one would garble the sound or the turns.
_BETA_KEYS = {
    "modalities": "output_modalities",
    "input_audio_format": "audio.input.format",
    "output_audio_format": "audio.output.format",
    "input_audio_transcription": "audio.input.transcription",
    "turn_detection": "audio.input.turn_detection",
}
# The silence that ends a turn of `semantic_vad`, in milliseconds.
_EAGERNESS = {"auto": 500, "low": 1000, "medium": 500, "high": 300}
# Captions must not wait for a speaker who never pauses.
_CAPTION_MS = 10_000
_LONGEST_WAIT_MS = 30_000
_LONGEST_NAME = 128
_LONGEST_HINT = 2000


@dataclass(frozen=True)
class TurnDetection:
    rules: DetectionRules = field(default_factory=DetectionRules)
    create_response: bool = True
    interrupt_response: bool = True
    # `semantic_vad` asks for whole utterances, however long.
    is_semantic: bool = False

    def for_captions(self) -> "TurnDetection":
        hurry = None if self.is_semantic else _CAPTION_MS
        rules = replace(self.rules, idle_timeout_ms=None, hurry_after_ms=hurry)
        return TurnDetection(rules, create_response=False, interrupt_response=False)

    def describe(self) -> Json:
        described = {"type": "server_vad", **asdict(self.rules), **asdict(self)}
        for ours in ("rules", "hurry_after_ms", "is_semantic"):
            del described[ours]
        return described


@dataclass(frozen=True)
class ReplyOptions:
    """What `response.create` may set for one reply."""

    instructions: str = ""
    speak: bool = True
    max_tokens: int | None = None
    format: AudioFormat = field(default_factory=AudioFormat)
    voice_name: str = "alloy"
    voice: NamedVoice | None = None
    speed: float = 1
    # As the client sent them, since each can be updated without the others.
    tool_fields: Json = field(default_factory=dict)
    tool_bytes: int = 0
    rules: ReplyRules = field(default_factory=ReplyRules)
    described_tools: Json = field(default_factory=lambda: {"tools": [], "tool_choice": "auto"})

    def describe(self) -> Json:
        output = {"format": self.format.describe(), "voice": self.voice_name, "speed": self.speed}
        return {
            "output_modalities": ["audio" if self.speak else "text"],
            "max_output_tokens": self.max_tokens or "inf",
            "audio": {"output": output},
        }


@dataclass(frozen=True)
class SessionOptions:
    reply: ReplyOptions
    format: AudioFormat = field(default_factory=AudioFormat)
    turn_detection: TurnDetection | None = field(default_factory=TurnDetection)
    transcription: Question | None = None
    # Whether old turns give way when the context is full.
    truncates: bool = True
    # A transcription session gives captions, and no replies.
    only_transcribes: bool = False

    @property
    def detection(self) -> TurnDetection | None:
        """As it takes effect."""
        asked = self.turn_detection
        return asked.for_captions() if asked and self.only_transcribes else asked

    @property
    def question(self) -> Question | None:
        """What is asked about each of the user's turns, if they are transcribed."""
        return self.transcription or (Question() if self.only_transcribes else None)

    def describe(self, model: str) -> Json:
        reply, asked = self.reply, self.question
        source = {
            "format": self.format.describe(),
            "turn_detection": self.detection and self.detection.describe(),
            "transcription": asked
            and {"model": model, "language": asked.language, "prompt": asked.hint or None},
        }
        if self.only_transcribes:
            kind = {"type": "transcription", "object": "realtime.transcription_session"}
            return kind | {"audio": {"input": source}}
        described = reply.describe()
        described["audio"]["input"] = source
        return described | {
            "object": "realtime.session",
            "type": "realtime",
            "model": model,
            "instructions": reply.instructions,
            **reply.described_tools,
            "truncation": "auto" if self.truncates else "disabled",
        }


async def read_session(
    visit: Visit, session: Fields, old: SessionOptions
) -> tuple[SessionOptions, list[str]]:
    """`old` with the update, and the names of what its tools have in vain."""
    kind = "transcription" if old.only_transcribes else "realtime"
    only_transcribes = session.choice("type", ("realtime", "transcription"), kind) != "realtime"
    session.text("model")
    session.accept("id", "object", "expires_at")  # clients send a session back as they got it
    _refuse_beta(session)
    reply, ignored = old.reply, list[str]()
    if not only_transcribes:
        reply, ignored = await read_reply(visit, session, old.reply)
    source = session.child("audio").child("input")
    new = replace(old, reply=reply, only_transcribes=only_transcribes)
    if "format" in source:
        new = replace(new, format=read_format(source.child("format")))
    # Null switches these two off.
    if "turn_detection" in source.values:
        new = replace(new, turn_detection=_read_detection(source, old.turn_detection))
    if "transcription" in source.values:
        new = replace(new, transcription=_read_transcription(source))
    if "truncation" in session:
        new = replace(new, truncates=_truncates(session))
    return new, ignored


def _refuse_beta(fields: Fields) -> None:
    if key := next((key for key in _BETA_KEYS if key in fields.values), None):
        fix = phrase("Use `{field}`.", field=_BETA_KEYS[key])
        problem = "is of the beta API, which is not served."
        raise fields.refuse(key, problem, fix, Reason.UNSUPPORTED_PARAMETER)


def _truncates(session: Fields) -> bool:
    if not isinstance(session.values["truncation"], dict):
        return session.choice("truncation", ("auto", "disabled")) == "auto"
    truncation = session.child("truncation")
    truncation.choice("type", ("retention_ratio",))
    truncation.number("retention_ratio", 0, 1)
    truncation.ignore("retention_ratio")  # how much gives way is fixed
    return True


async def read_reply(
    visit: Visit, fields: Fields, old: ReplyOptions
) -> tuple[ReplyOptions, list[str]]:
    """`old` with what `fields` sets, and the names of what its tools have in vain."""
    gateway = visit.gateway
    if "prompt" in fields:
        raise cannot_honour(fields, "prompt", "this server stores no prompts")
    _refuse_beta(fields)
    output = fields.child("audio").child("output")
    new = replace(
        old,
        instructions=fields.text("instructions", old.instructions),
        speed=output.number("speed", 0.25, 4) or old.speed,
    )
    if "instructions" in fields:
        with naming(fields.name("instructions")):
            check_system(new.instructions, "turn_based", gateway.pool.capabilities)
    if "output_modalities" in fields:
        new = replace(new, speak=_wants_speech(gateway, fields))
    if "max_output_tokens" in fields:
        unlimited = fields.raw("max_output_tokens") == "inf"
        new = replace(new, max_tokens=None if unlimited else fields.integer("max_output_tokens", 1))
    if "format" in output:
        new = replace(new, format=read_format(output.child("format")))
    if "voice" in output:
        by_id = isinstance(output.values["voice"], dict)
        name = short_text(output.child("voice"), "id") if by_id else short_text(output, "voice")
        with naming(output.name("voice")):
            new = replace(new, voice_name=name, voice=find_voice(gateway, name))
    if not (given := {key: fields.raw(key) for key in _TOOL_KEYS if key in fields}):
        return new, []
    merged = Fields(old.tool_fields | given, fields.path)
    rules, left_out = await read_tools(gateway, merged, visit.caller)
    size = least_size(merged.values)
    new = replace(new, tool_fields=merged.values, tool_bytes=size, rules=rules)
    described = describe_tools(merged, rules.tools, left_out)
    if isinstance(choice := described["tool_choice"], dict) and "mode" in choice:
        described["tool_choice"] = choice["mode"]  # this API has no `allowed_tools`
    return replace(new, described_tools=described), left_out + merged.unread()


def _wants_speech(gateway: Gateway, fields: Fields) -> bool:
    modalities = fields.items("output_modalities")
    if not modalities or any(modality not in ("text", "audio") for modality in modalities):
        raise fields.refuse(
            "output_modalities", "must hold text or audio.", reason=Reason.UNSUPPORTED_VALUE
        )
    with naming(fields.name("output_modalities")):
        require(gateway.pool.capabilities, speech="audio" in modalities, vision=False)
    return "audio" in modalities


def _read_detection(source: Fields, old: TurnDetection | None) -> TurnDetection | None:
    if "turn_detection" not in source:
        return None
    fields, old = source.child("turn_detection"), old or TurnDetection()
    is_semantic = (
        fields.choice("type", ("server_vad", "semantic_vad"), "server_vad") != "server_vad"
    )
    if is_semantic:
        silence = _EAGERNESS[fields.choice("eagerness", _EAGERNESS, "auto")]
        rules = DetectionRules(silence_duration_ms=silence)
    else:
        given: Json = {
            "threshold": fields.number("threshold", 0, 1),
            "prefix_padding_ms": fields.integer("prefix_padding_ms", 0, _LONGEST_WAIT_MS),
            "silence_duration_ms": fields.integer("silence_duration_ms", 0, _LONGEST_WAIT_MS),
        }
        changes = {key: value for key, value in given.items() if value is not None}
        if "idle_timeout_ms" in fields.values:
            changes["idle_timeout_ms"] = fields.integer("idle_timeout_ms", 1, _LONGEST_WAIT_MS)
        rules = replace(old.rules, **changes)
    return TurnDetection(
        rules,
        fields.flag("create_response", old.create_response),
        fields.flag("interrupt_response", old.interrupt_response),
        is_semantic,
    )


def _read_transcription(source: Fields) -> Question | None:
    if "transcription" not in source:
        return None
    fields = source.child("transcription")
    fields.text("model")
    key, language = "language", short_text(fields, "language") or None
    if len(listed := fields.get("languages", list[Unicode], [])) == 1 and not language:
        key, language = "languages", listed[0][:_LONGEST_NAME]
    elif listed:
        fields.ignore("languages")  # the model is told of one language, or else finds it out
    with naming(fields.name(key)):
        language_code(language)
    terms = [fields.text("prompt"), *fields.get("keywords", list[Unicode], [])]
    if len(hint := ", ".join(filter(None, terms))) > _LONGEST_HINT:
        raise _too_long(fields, fields.first("prompt", "keywords"), _LONGEST_HINT)
    return Question(language, hint=hint)


def short_text(fields: Fields, key: str) -> str:
    """An id or a name: it is kept and repeated, so it must be small."""
    return fields.text(key, longest=_LONGEST_NAME)


def _too_long(fields: Fields, key: str, limit: int) -> RefusedError:
    problem = f"has more than {limit} characters."
    return fields.refuse(key, problem, reason=Reason.STRING_ABOVE_MAX_LENGTH)
