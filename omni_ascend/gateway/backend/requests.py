"""The two messages that a client sends on `/backend`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.answering.turns import prepare
from omni_ascend.gateway.parsing import options
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.media_reader import MediaReader, one_clip, read_base64
from omni_ascend.gateway.parsing.messages import read_dialogue
from omni_ascend.gateway.parsing.part_reader import PartReader
from omni_ascend.gateway.parsing.sampling import read_sampling, read_switch
from omni_ascend.gateway.parsing.tool_fields import usable_schema
from omni_ascend.gateway.state import Gateway, Visit
from omni_ascend.media.parts import contact_sheet
from omni_ascend.phrases import phrase
from omni_ascend.protocol.duplex import OPENING_CONFIG, Call, Chunk
from omni_ascend.protocol.events import AudioDelta, Done, Event
from omni_ascend.protocol.plan import check_system
from omni_ascend.protocol.preparing import Prepared
from omni_ascend.protocol.tools.offers import ReplyRules
from omni_ascend.protocol.turn import (
    DEFAULT_MAX_TOKENS,
    Clip,
    Message,
    Mode,
    NamedVoice,
    Part,
    Picture,
    Text,
    Turn,
)
from omni_ascend.reasons import Reason

_AUDIO_KEYS = ("audio", "audio_base64", "audio_data")
FRAME_KEYS = ("video_frames", "frame_base64_list", "frames")


@dataclass(frozen=True)
class SessionInit:
    mode: Mode
    call: Call
    wants_positions: bool
    # The first turn is sent and decoded before the wait for an engine.
    input_first: bool
    # The fields that have no effect, such as settings that this engine fixes at start.
    ignored: tuple[str, ...]
    # Events of a call that this client is not sent.
    unwanted: tuple[type[Event], ...]


async def read_init(visit: Visit, message: Fields, *, for_demo: bool) -> SessionInit:
    _expect(message, "session.init")
    gateway, payload = visit.gateway, message.child("payload")
    mode: Mode = payload.get("mode", Mode, "full_duplex")
    system = payload.text("system_prompt")
    check_system(system, mode, gateway.pool.capabilities)
    config = payload.child("config")
    applied = options.read_call_config(config) if mode == "full_duplex" else {}
    if mode == "turn_based":
        config.ignore(*config.values)
        payload.accept("use_tts")  # each input says whether its reply is spoken
    unwanted: list[type[Event]] = []
    if mode == "full_duplex" and not payload.flag("use_tts", True):
        # The engine makes the speech regardless: turning it off there would reload the model.
        unwanted.append(AudioDelta)
    if mode == "full_duplex" and for_demo:
        # It comes after each chunk's text, and the Demo's probes take it for the end of the reply.
        unwanted.append(Done)
        applied = {**OPENING_CONFIG, **applied}
    voice = payload.child("voice") if "voice" in payload else payload
    key = voice.first("ref_audio", "ref_audio_base64", "tts_ref_audio", "tts_ref_audio_base64")
    named = _named_voice(gateway, voice, "name", key) if "voice" in payload else None
    return SessionInit(
        mode,
        Call(system, named or await _voice(visit, voice, key), applied),
        payload.flag("queue_updates"),
        payload.flag("input_first") and mode == "turn_based",
        tuple(options.ignored_names(message)),
        tuple(unwanted),
    )


def input_of(message: Fields, mode: Mode) -> Fields:
    _expect(message, "input.append")
    message.require("input")
    fields = message.child("input")
    if ("messages" in fields) != (mode == "turn_based"):
        verb = "needs" if mode == "turn_based" else "takes audio, not"
        raise RefusedError(
            phrase("A {mode} session {verb} `input.messages`.", mode=mode, verb=verb),
            reason=Reason.MODE_MISMATCH,
        )
    for holder, key in ((fields, "text"), (fields, "content"), (fields.child("image"), "data")):
        if holder.raw(key):
            raise holder.refuse(key, "is not a field that can reach the model.")
    return fields


async def prepare_input(visit: Visit, fields: Fields, so_far: Turn) -> Prepared:
    """The session's conversation `so_far`, continued by this input."""
    for key in (*_AUDIO_KEYS, *FRAME_KEYS):
        if fields.raw(key):
            raise fields.refuse(key, "belongs to full duplex.", "Put it in a message's content.")
    if fields.flag("enable_thinking") and not visit.gateway.pool.has_text_engine:
        raise fields.refuse("enable_thinking", "is not offered by this engine.")
    fit = fields.flag("fit_history")
    dialogue = await read_dialogue(visit, fields, max_slices=_slices(fields), fit=fit)
    history = () if fit else so_far.messages
    resent = _trimmed(dialogue.messages[: len(history)]) == _trimmed(history)
    generation, tts = fields.child("generation"), fields.child("tts")
    voice = await _voice(visit, tts, "ref_audio_data") or dialogue.voice or so_far.voice
    if tts.text("voice"):
        voice = _named_voice(visit.gateway, tts, "voice", "ref_audio_data")
    turn = replace(
        so_far,
        messages=history + (dialogue.messages[len(history) :] if resent else dialogue.messages),
        system=so_far.system if dialogue.system is None else dialogue.system,
        max_tokens=options.read_token_limit(generation, "max_new_tokens", DEFAULT_MAX_TOKENS),
        speak=tts.flag("enabled") | fields.flag("use_tts_template"),
        voice=voice,
        length_penalty=options.read_length_penalty(generation),
        notices=dialogue.notices,
        sampling=read_sampling(
            generation, read_switch(fields, "enable_thinking") | read_switch(generation, "think")
        ),
    )
    rules = None
    if "json_schema" in generation:
        schema = await usable_schema(visit.caller, generation, "json_schema")
        rules = ReplyRules(json_schema=schema, hides_markup=False)
    prepared = await prepare(visit, turn, rules, fit_history=fit)
    return replace(prepared, trimmed=dialogue.trimmed.then(prepared.trimmed))


def read_chunk(gateway: Gateway, fields: Fields) -> Chunk:
    holder, key = _payload(fields, fields.first(*_AUDIO_KEYS))
    if not holder.values.get(key):
        raise RefusedError("A full-duplex input needs `input.audio`.", reason=Reason.MISSING_AUDIO)
    media = MediaReader(gateway.settings)
    audio = one_clip(media.pcm(read_base64(holder, key), holder.name(key)), holder.name(key))
    frames_key = fields.first(*FRAME_KEYS)
    pictures = []
    for each in fields.items(frames_key, most=options.MOST_FRAMES):
        holder, key = _payload(Fields({frames_key: each}, fields.path), frames_key)
        pictures.append(media.picture(read_base64(holder, key), holder.name(key)))
    frame = contact_sheet(pictures) if pictures else None
    force_listen = fields.flag("force_listen") or fields.child("hints").flag("force_listen")
    return Chunk(audio, frame, force_listen, _slices(fields) or 0)


def _trimmed(messages: Sequence[Message]) -> list[object]:
    """Clients often strip a reply before they send it back, and a picture may have lost tiles."""

    def content(part: Part) -> object:
        if isinstance(part, Picture):
            return part.jpeg
        return part.text.strip() if isinstance(part, Text) else part

    return [(message.role, content(part)) for message in messages for part in message.parts]


def _expect(message: Fields, kind: str) -> None:
    if (found := message.text("type")) != kind:
        raise RefusedError(
            phrase(
                "Expected a message of type {kind}, not {found!r}.", kind=kind, found=found[:80]
            ),
            reason=Reason.UNEXPECTED_MESSAGE_TYPE,
        )


def _payload(fields: Fields, key: str) -> tuple[Fields, str]:
    """Where the base64 is: in the field itself, or in an object there."""
    if not isinstance(fields.values.get(key), dict):
        return fields, key
    inner = fields.child(key)
    return inner, inner.first("data", "base64", "audio_base64", "audio_data", "image_base64")


def _named_voice(gateway: Gateway, fields: Fields, key: str, sample_key: str) -> NamedVoice | None:
    voice = gateway.voices.find(fields.text(key))
    if voice and fields.values.get(sample_key):
        raise fields.refuse(
            key,
            phrase(
                "cannot go with `{sample_key}`: a stored voice has its sample.",
                sample_key=sample_key,
            ),
        )
    return voice


async def _voice(visit: Visit, fields: Fields, key: str) -> Clip | None:
    if not fields.raw(key) and "media_id" not in fields:
        return None
    name, reader = fields.name(key), PartReader(visit)
    parts = await reader.medium("pcm", fields, key, name)
    reader.check_found()
    return one_clip([part for part in parts if isinstance(part, Clip)], name)


def _slices(fields: Fields) -> int | None:
    key = "max_slice_nums"
    holder = next(
        (f for f in (fields.child("image"), fields, fields.child("hints")) if key in f), fields
    )
    if isinstance(each := holder.raw(key), list):
        holder = Fields({key: each[0] if each else None}, holder.path)
    return options.read_slices(holder)
