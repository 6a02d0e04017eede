"""Collect a legacy caller's separate prefills into turns."""

from dataclasses import replace

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.parsing.media_reader import one_clip
from omni_ascend.phrases import phrase
from omni_ascend.protocol import prompt
from omni_ascend.protocol.turn import Clip, Message, Notice, Part, Role, Text, Turn
from omni_ascend.reasons import Reason

# The engine puts this before the voice sample of every call by itself.
_CALL_LEAD = "Streaming Duplex Conversation! You are a helpful assistant."


def nothing_asked(refusal: OmniError | None = None) -> RefusedError:
    why = phrase(" The last prefill was refused: {cause}", cause=refusal.cause) if refusal else ""
    return RefusedError(
        phrase("Nothing has been asked.{why}", why=why),
        "Call /v1/stream/prefill first.",
        reason=Reason.EMPTY_MESSAGES,
    )


def system_text(voice_clone_prompt: str, assistant_prompt: str, *, duplex: bool) -> str:
    """The caller's words in the two halves of the system turn, without the template."""
    lead = voice_clone_prompt.removeprefix(prompt.SYSTEM)
    if duplex:
        lead = lead.removesuffix(prompt.AUDIO_START).removeprefix(_CALL_LEAD).strip()
    elif lead.endswith(prompt.AUDIO_START):
        lead = ""  # it only introduces the voice sample
    rest = assistant_prompt.removeprefix(prompt.AUDIO_END).removesuffix(prompt.USER)
    return "\n".join(filter(None, (lead, rest.removesuffix(prompt.END))))


def _opened_with(clips: list[Clip], messages: tuple[Message, ...]) -> tuple[Message, ...]:
    if messages and messages[0].role == "user":
        return (Message("user", (*clips, *messages[0].parts)), *messages[1:])
    return (Message("user", tuple(clips)), *messages)


class LegacyHistory:
    def __init__(self, opening: Turn) -> None:
        self.turn = opening
        # Audio sent first with `cnt` 0 is the voice sample to the engine, but the question to
        # those who follow its guide. It is the voice only if other audio follows, or anything
        # does and the reply is spoken.
        self._first_clips: list[Clip] = []
        # Set by a refused prefill. That may have been the question, and the first clips its voice.
        self.refusal: OmniError | None = None

    @property
    def parts(self) -> list[Part]:
        return [*self._first_clips, *self.turn.parts]

    @property
    def awaits_reply(self) -> bool:
        messages = self.turn.messages
        if messages and messages[-1].role == "user":
            return True
        return bool(self._first_clips) and not self.refusal

    @property
    def unanswered_seconds(self) -> float:
        last = self.turn.messages[-1].parts if self.turn.messages else ()
        return sum(part.seconds for part in (*self._first_clips, *last) if isinstance(part, Clip))

    def add(
        self,
        role: Role,
        parts: list[Part],
        *,
        count: int,
        new_message: bool = False,
        notices: tuple[Notice, ...] = (),
    ) -> None:
        unanswered = (*self.turn.notices, *notices) if role == "user" else ()
        self.turn = replace(self.turn, notices=unanswered)
        clips = [part for part in parts if isinstance(part, Clip)]
        if parts:
            self.refusal = None
        if count == 0 and not self.parts and clips == parts:
            self._first_clips = clips
        elif parts:
            messages = self.turn.messages
            if messages and messages[-1].role == role and not new_message:
                messages, parts = messages[:-1], [*messages[-1].parts, *parts]
            self.turn = replace(self.turn, messages=(*messages, Message(role, tuple(parts))))

    def question(self) -> Turn:
        if not self.awaits_reply:
            raise nothing_asked(self.refusal)
        clips, asked = self._first_clips, self.turn.parts
        if clips and asked and (self.turn.speak or any(isinstance(p, Clip) for p in asked)):
            self.turn = replace(self.turn, voice=one_clip(clips, "The voice sample"))
        elif clips:
            self.turn = replace(self.turn, messages=_opened_with(clips, self.turn.messages))
        self._first_clips = []
        return self.turn

    def withdraw_question(self) -> None:
        messages = self.turn.messages
        if not self.refusal:
            self._first_clips = []
        if messages and messages[-1].role == "user":
            self.turn = replace(self.turn, messages=messages[:-1], notices=())

    def record_reply(self, text: str) -> None:
        self.add("assistant", [Text(text)], count=1)
