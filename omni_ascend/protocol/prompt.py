"""A turn as the sequence that the model reads, and the positions that it takes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby

from omni_ascend.protocol.tokens import Vocabulary
from omni_ascend.protocol.turn import (
    POSITIONS_PER_TILE,
    Clip,
    Markup,
    Message,
    Part,
    Picture,
    Text,
    Turn,
    sample_of,
)

END = "<|im_end|>\n"
SYSTEM = "<|im_start|>system\n"
USER = "<|im_start|>user\n"
AUDIO_START, AUDIO_END = "<|audio_start|>", "<|audio_end|>"
NO_THOUGHT = "<think>\n\n</think>\n\n"
_ASSISTANT = END + "<|im_start|>assistant\n"
_REPLY = _ASSISTANT + NO_THOUGHT

# For an empty system text the engine writes an order of its own, but it stops reading at a NUL.
_NOTHING = "\0"
# The wording that the model was trained with, and that the engine falls back to.
SPEECH_LEAD = "模仿音频样本的音色并生成新的内容。\n" + AUDIO_START
DEFAULT_PERSONA = (
    "你的任务是用这种声音模式来当一个助手。请认真、高质量地回复用户的问题。"
    "请用高自然度的方式和用户聊天。"
)

_SAMPLES_PER_POSITION = 1600
# The engine's own voice sample lasts 6.1 s.
_DEFAULT_VOICE_POSITIONS = 61

# A string is markup: users' text in it has been escaped.
PromptPiece = str | Clip | Picture


@dataclass(frozen=True)
class Header:
    """The system turn: `lead`, for speech a voice sample, then `rest`, which opens a user turn."""

    system: str
    speak: bool = False
    voice: Clip | None = None

    @property
    def lead(self) -> str:
        return SPEECH_LEAD if self.speak else self.system

    @property
    def lead_as_sent(self) -> str:
        return self.lead or _NOTHING

    @property
    def rest(self) -> str:
        return (AUDIO_END + self.system if self.speak else "") + END + USER


def header_of(turn: Turn, vocabulary: Vocabulary) -> Header:
    system = vocabulary.escape(turn.system)
    system = system or (DEFAULT_PERSONA if turn.speak else "")
    if turn.guide:
        system += ("\n\n" if system else "") + vocabulary.escape_around_tool_tags(turn.guide)
    if turn.speak:
        sample = sample_of(turn.voice)
        return Header(system, True, sample and sample.as_voice())
    return Header(system)


def body_of(
    messages: Sequence[Message],
    vocabulary: Vocabulary,
    *,
    speak: bool = False,
    after: Sequence[Message] = (),
) -> list[PromptPiece]:
    """The messages as they follow an open user turn.

    Earlier replies are framed as the engine frames its own, so a replay equals a held session.
    The numbers of the pictures go on from those in the messages that they come `after`.
    """
    numbers = count(sum(_is_numbered(part) for message in after for part in message.parts))
    segments: list[PromptPiece] = []
    for index, message in enumerate(messages):
        is_reply = message.role == "assistant"
        if is_reply:
            segments.append(reply_opening(speak))
        elif index:
            segments.append(END + USER)
        for position, part in enumerate(_with_safe_clips(message.parts)):
            if position:
                segments.append("\n")
            if _is_numbered(part):
                segments.append(f"<image_id>{next(numbers)}</image_id>")
            segments.append(_escaped(part, vocabulary) if isinstance(part, Text) else part)
        if is_reply:
            segments.append(reply_end(speak))
    return joined(segments)


def as_the_template_has_it(turn: Turn, vocabulary: Vocabulary) -> list[PromptPiece]:
    """A written turn as far as its opened reply, without the omni engine's departures."""
    system = header_of(turn, vocabulary).system
    body = [
        piece.replace(_REPLY, _ASSISTANT).replace(reply_end(False) + END, END)
        if isinstance(piece, str)
        else piece
        for piece in body_of(turn.messages, vocabulary)
    ]
    return joined([SYSTEM + system + END if system else "", USER, *body, _ASSISTANT])


def _is_numbered(part: Part) -> bool:
    return isinstance(part, Picture) and part.numbered


def _escaped(part: Text, vocabulary: Vocabulary) -> str:
    if isinstance(part, Markup):
        return vocabulary.escape_around_tool_tags(part.text)
    return vocabulary.escape(part.text)


def _with_safe_clips(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        yield from part.safe_clips() if isinstance(part, Clip) else [part]


def joined(segments: Iterable[PromptPiece]) -> list[PromptPiece]:
    merged: list[PromptPiece] = []
    for is_text, run in groupby(segments, lambda segment: isinstance(segment, str)):
        pieces = list(run)
        merged += filter(None, ["".join(map(str, pieces))]) if is_text else pieces
    return merged


def without_engine_breaks(body: Sequence[PromptPiece]) -> list[PromptPiece]:
    """Less the line break after each sliced picture, which the omni engine writes itself."""
    return joined(
        piece.removeprefix("\n") if isinstance(piece, str) and _is_sliced(before) else piece
        for before, piece in zip(["", *body], body, strict=False)
    )


def _is_sliced(piece: PromptPiece) -> bool:
    return isinstance(piece, Picture) and piece.slices > 0


def reply_opening(speak: bool) -> str:
    return _REPLY + "<|tts_bos|>" if speak else _REPLY


def reply_end(speak: bool) -> str:
    """The token with which the model ends. The engine keeps it, and adds `END` all the same."""
    return "<|tts_eos|>" if speak else "<|im_end|>"


def empty_reply_positions(vocabulary: Vocabulary) -> int:
    return vocabulary.count(_REPLY + END + USER)


def header_positions(header: Header, vocabulary: Vocabulary) -> int:
    positions = vocabulary.count(SYSTEM + header.lead) + vocabulary.count(header.rest)
    if header.voice:
        return positions + _audio_positions(header.voice)
    return positions + _DEFAULT_VOICE_POSITIONS if header.speak else positions


def body_positions(segments: Iterable[PromptPiece], vocabulary: Vocabulary) -> int:
    positions = 0
    for segment in segments:
        if isinstance(segment, str):
            positions += vocabulary.count(segment)
        elif isinstance(segment, Clip):
            positions += _audio_positions(segment) + 2
        else:
            positions += POSITIONS_PER_TILE * (1 + segment.slices) + _is_sliced(segment)
    return positions


def render(turn: Turn, vocabulary: Vocabulary) -> str:
    """The whole prompt, with a label in the place of each clip and picture."""
    header = header_of(turn, vocabulary)
    voice = f"[voice {header.voice.seconds:.1f} s]" if header.voice else "[default voice]"
    pieces = without_engine_breaks(body_of(turn.messages, vocabulary, speak=turn.speak))
    system = SYSTEM + header.lead + (voice if header.speak else "") + header.rest
    return system + labelled(pieces) + reply_opening(turn.speak)


def labelled(pieces: Iterable[PromptPiece]) -> str:
    return "".join(map(_label, pieces))


def _label(segment: PromptPiece) -> str:
    if isinstance(segment, Clip):
        return f"{AUDIO_START}[audio {segment.seconds:.1f} s]{AUDIO_END}"
    if isinstance(segment, Picture):
        slices = f"<slice>[{segment.slices} slices]</slice>\n" if segment.slices else ""
        return f"<image>[image {segment.width}x{segment.height}]</image>{slices}"
    return segment


def _audio_positions(audio: Clip) -> int:
    return math.ceil(audio.samples / _SAMPLES_PER_POSITION)
