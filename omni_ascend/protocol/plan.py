"""Turn a request into steps that are known to get all of it to the model.

The engine drops text beside media, all but one clip and picture, long history, and the system
prompt of a spoken reply. Two recipes avoid that:

A  writes each segment into an open session through the HTTP prefill route, by file. It needs the
   engine's disk, and gives exactly the prompt of `prompt.render`.
B  uses the WebSocket alone. The text of the last message goes before its media, and further media
   go in as turns of zero tokens, each of which leaves an empty reply in the prompt. Pictures get
   no numbers, since each number would be one more such turn.

Either way the engine starts a session's system turn with the *previous* turn's system text, so a
throwaway "priming" turn sets it first, unless it is already right.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol import prompt
from omni_ascend.protocol.prompt import Header, PromptPiece
from omni_ascend.protocol.tiling import limited
from omni_ascend.protocol.tokens import SAMPLE_CHARACTERS, Vocabulary
from omni_ascend.protocol.turn import (
    MAX_CLIP_SAMPLES,
    MAX_SLICES,
    Clip,
    EngineKind,
    Message,
    Mode,
    Picture,
    Text,
    Turn,
    sample_of,
)
from omni_ascend.reasons import Reason

Recipe = Literal["A", "B"]
TOKENS_PER_BATCH = 10
# A reply ends on a whole batch, one batch is asked for beyond the limit, and the engine then
# opens the next user turn. Were the context to fill meanwhile, half of it would be dropped.
_OVERRUN = 2 * TOKENS_PER_BATCH + 12
_REPLY_RESERVE = _OVERRUN + TOKENS_PER_BATCH
# Once a turn ends this close to the end of the context, the engine forgets old turns.
_ENGINE_RESERVE = 1024
# A call needs this much room for its conversation, as the system turn is never dropped.
_CALL_RESERVE = 1536
# The speech model has a context of the same size. A token takes one position there, and its third
# of a second of sound about nine more.
_SPEECH_POSITIONS_PER_TOKEN = 10
# Prose has about four. A run of spaces can have over a hundred, and is slow to count.
_MOST_CHARACTERS_PER_TOKEN = 32
_SILENCE = Clip(bytes(4 * 1600))


@dataclass(frozen=True)
class Capabilities:
    vocabulary: Vocabulary
    context: int
    recipe: Recipe
    speech: bool = True
    vision: bool = True
    # Why an engine that has the speech files cannot speak, and what to do about it.
    speech_problem: str = ""
    kind: EngineKind = "omni"
    # The Jinja template in the language model's file, if it has one.
    chat_template: str = field(default="", repr=False)

    def without_speech(self, problem: str) -> "Capabilities":
        return replace(self, speech=False, speech_problem=problem)


@dataclass(frozen=True)
class Opening:
    """How to start the engine's session."""

    # The system text that the engine must remember beforehand, if that matters.
    primed_with: str | None = None
    system_prompt: str | None = None
    # Sent with `session.init`, a voice makes the engine write the system turn at once.
    init_voice: Clip | None = None
    # Otherwise recipe A has it written by a first prefill, with `prefill_voice` or the default.
    prefill_header: bool = False
    prefill_voice: Clip | None = None


@dataclass(frozen=True)
class Plan:
    header: Header
    # None continues the session that is open.
    opening: Opening | None
    prefills: tuple[PromptPiece, ...]
    # One `input.append` each. Only the last is answered.
    inputs: tuple[tuple[PromptPiece, ...], ...]
    prompt_tokens: int
    reply_limit: int
    # How many of the prompt's tokens the open session already holds.
    cached_tokens: int = 0
    stops: tuple[str, ...] = ()

    @property
    def engine_limit(self) -> int:
        """Text gets a spare batch: only what comes past the limit proves that the limit cut it."""
        spare = 0 if self.header.speak or not self.reply_limit else TOKENS_PER_BATCH
        return self.reply_limit + spare


@dataclass(frozen=True)
class Held:
    """What an open session already has in its context."""

    header: Header
    messages: tuple[Message, ...]
    # The answer to the last of them, as the model wrote it, with nothing escaped.
    reply: str
    positions: int


def plan_turn(turn: Turn, capabilities: Capabilities, held: Held | None = None) -> Plan:
    """Plan `turn`, or refuse it by name. With `held`, only what is new is sent if that can be."""
    _check(turn, capabilities)
    texts = (part.text for part in turn.parts if isinstance(part, Text))
    _check_plausible_length("".join([turn.system, turn.guide, *texts]), capabilities)
    header = prompt.header_of(turn, capabilities.vocabulary)
    if held and (plan := plan_follow_up(turn, capabilities, held)):
        return plan
    plan = _plan(turn, header, capabilities, None)
    reserve = reserve_for(len(plan.inputs))
    if plan.prompt_tokens + reserve > capabilities.context:
        raise too_long(str(plan.prompt_tokens), capabilities.context, reserve)
    return plan


def plan_follow_up(turn: Turn, capabilities: Capabilities, held: Held) -> Plan | None:
    """Send only what is new, if the model then sees just the prompt that a replay would give it."""
    if not extends(held, turn, prompt.header_of(turn, capabilities.vocabulary), capabilities):
        return None
    plan = _plan(turn, held.header, capabilities, held)
    return plan if may_follow_up(plan.prompt_tokens, capabilities.context) else None


def extends(held: Held, turn: Turn, header: Header, capabilities: Capabilities) -> bool:
    """Whether `turn` goes on from where the session stands. It counts no tokens."""
    known = len(held.messages)
    return (
        len(turn.messages) >= known + 2
        and header == held.header
        and turn.messages[:known] == held.messages
        # The session has already opened a user turn.
        and turn.messages[known + 1].role == "user"
        # Where recipe B puts text and empty replies depends on which message is the last.
        and (capabilities.recipe == "A" or all(isinstance(part, Text) for part in turn.parts))
        and prompt.body_of([turn.messages[known]], capabilities.vocabulary, speak=turn.speak)
        == [prompt.reply_opening(turn.speak) + held.reply + prompt.reply_end(turn.speak)]
    )


def may_follow_up(prompt_tokens: int, context: int) -> bool:
    return prompt_tokens + _ENGINE_RESERVE < context


def reserve_for(inputs: int) -> int:
    """The context that must stay free. Between inputs, the engine must not forget old turns."""
    return _ENGINE_RESERVE if inputs > 1 else _REPLY_RESERVE


def check_system(system: str, mode: Mode, capabilities: Capabilities) -> None:
    """Refuse a system prompt that no turn could follow, before its sender waits for an engine."""
    _check_plausible_length(system, capabilities)
    vocabulary = capabilities.vocabulary
    tokens = vocabulary.count(vocabulary.escape(system))
    reserve = _CALL_RESERVE if mode == "full_duplex" else _REPLY_RESERVE
    if tokens + reserve > capabilities.context:
        raise too_long(str(tokens), capabilities.context, reserve)


def keeps_history(plan: Plan, reply_tokens: int, context: int) -> bool:
    return plan.prompt_tokens + reply_tokens + _OVERRUN + _ENGINE_RESERVE < context


def too_long(tokens: str, context: int, reserve: int = _REPLY_RESERVE) -> RefusedError:
    return RefusedError(
        phrase(
            "The prompt takes {tokens} tokens, but the context holds {context}, of which the "
            "reply needs at least {reserve}.",
            tokens=tokens,
            context=context,
            reserve=reserve,
        ),
        "Shorten the input, or start the server with a larger --context.",
        reason=Reason.CONTEXT_EXCEEDED,
    )


def longest_prompt(context: int) -> int:
    """In characters."""
    return context * _MOST_CHARACTERS_PER_TOKEN


def check_characters(characters: int, context: int) -> None:
    if characters > (longest := longest_prompt(context)):
        raise RefusedError(
            phrase(
                "The prompt has {characters} characters, but the context takes at most {longest}.",
                characters=characters,
                longest=longest,
            ),
            "Shorten the input, or start the server with a larger --context.",
            reason=Reason.CONTEXT_EXCEEDED,
        )


def _check_plausible_length(text: str, capabilities: Capabilities) -> None:
    """What passes is quick to escape and count, so the context bounds all later work on it."""
    if len(text) <= SAMPLE_CHARACTERS:
        return
    vocabulary, context = capabilities.vocabulary, capabilities.context
    if vocabulary.exceeds(text[: longest_prompt(context)], 2 * context):
        raise too_long(
            phrase("about {text}", text=max(vocabulary.estimate(text), 2 * context)), context
        )
    check_characters(len(text), context)


def _check(turn: Turn, capabilities: Capabilities) -> None:
    if not turn.messages:
        raise RefusedError("There is no message to answer.", reason=Reason.EMPTY_MESSAGES)
    last = turn.messages[-1]
    if last.role != "user":
        raise RefusedError("The last message is not the user's.", "End with a user message.")
    if all(part == Text("") for part in last.parts):
        raise RefusedError("The last message is empty.", reason=Reason.EMPTY_MESSAGES)
    if any(
        isinstance(part, Clip) and not 0 < part.samples <= MAX_CLIP_SAMPLES
        for part in [*turn.parts, sample_of(turn.voice)]
    ):
        raise RefusedError("A clip or voice sample must last between 0 and 30 s.")
    require(capabilities, speech=turn.speak, vision=any(isinstance(p, Picture) for p in turn.parts))


def require(capabilities: Capabilities, *, speech: bool, vision: bool) -> None:
    fix = "Run `omni-ascend download` on the server, then restart it."
    if speech and capabilities.speech_problem:
        raise RefusedError(
            "This server cannot speak.",
            capabilities.speech_problem,
            reason=Reason.SPEECH_UNAVAILABLE,
        )
    if speech and not capabilities.speech:
        raise RefusedError(
            "This server cannot speak: its speech files are missing.",
            fix,
            reason=Reason.SPEECH_UNAVAILABLE,
        )
    if vision and not capabilities.vision:
        raise RefusedError(
            "This server cannot see pictures: its vision file is missing.",
            fix,
            reason=Reason.VISION_UNAVAILABLE,
        )


def _plan(turn: Turn, header: Header, capabilities: Capabilities, held: Held | None) -> Plan:
    vocabulary, recipe = capabilities.vocabulary, capabilities.recipe
    messages = turn.messages[len(held.messages) + 1 :] if held else turn.messages
    if recipe == "B" and not held:
        messages = limited((*messages[:-1], _text_first(messages[-1])), MAX_SLICES, numbered=False)
    body = prompt.without_engine_breaks(
        prompt.body_of(messages, vocabulary, speak=turn.speak, after=held.messages if held else ())
    )
    opening, prefills, inputs = (
        _by_prefill(header, body) if recipe == "A" else _by_socket(header, body, fresh=not held)
    )

    positions = (
        (held.positions if held else prompt.header_positions(header, vocabulary))
        + prompt.body_positions(body, vocabulary)
        + prompt.empty_reply_positions(vocabulary) * (len(inputs) - 1)
        + vocabulary.count(prompt.reply_opening(turn.speak))
    )
    room = capabilities.context - positions - _OVERRUN
    if turn.speak:
        room = min(room, capabilities.context // _SPEECH_POSITIONS_PER_TOKEN)
    limit = room if turn.max_tokens is None else min(turn.max_tokens, room)
    plan = Plan(header, opening, tuple(prefills), tuple(inputs), positions, limit, stops=turn.stops)
    return replace(plan, opening=None, cached_tokens=held.positions) if held else plan


_Steps = tuple[Opening, list[PromptPiece], list[tuple[PromptPiece, ...]]]


def _by_prefill(header: Header, body: list[PromptPiece]) -> _Steps:
    last_text = tuple(segment for segment in body[-1:] if isinstance(segment, str))
    prefills = body[: len(body) - len(last_text)]
    if not prefills and not header.speak:
        return Opening(), [], [last_text]
    opening = Opening(
        header.lead_as_sent, header.rest, prefill_header=True, prefill_voice=header.voice
    )
    return opening, prefills, [last_text]


def _by_socket(header: Header, body: list[PromptPiece], fresh: bool) -> _Steps:
    lead_text = ""
    if fresh and len(body) > 1 and isinstance(body[0], str):
        lead_text, body = body[0], body[1:]
    inputs = _grouped([segment for segment in body if segment != "\n" or len(body) == 1])
    engine_default = header == Header(prompt.DEFAULT_PERSONA, speak=True) and len(inputs) == 1
    if not lead_text and (engine_default or not header.speak):
        return Opening(), [], inputs
    if not header.voice:
        # The engine's own voice sample cannot be named from here. Without the audio markers it
        # ignores the clip, which then only makes it write the system turn at once.
        header = Header(header.system)
    voice = header.voice or _SILENCE
    return Opening(header.lead_as_sent, header.rest + lead_text, init_voice=voice), [], inputs


def _grouped(segments: list[PromptPiece]) -> list[tuple[PromptPiece, ...]]:
    """One input for each segment, except that a picture and the clip after it can share one."""
    inputs: list[tuple[PromptPiece, ...]] = []
    for segment in segments:
        if isinstance(segment, Clip) and inputs and isinstance(inputs[-1][-1], Picture):
            inputs[-1] += (segment,)
        else:
            inputs.append((segment,))
    return inputs


def _text_first(message: Message) -> Message:
    texts = [part for part in message.parts if isinstance(part, Text)]
    if len(texts) > 1:
        return message  # they may be labels of the media between them
    return replace(message, parts=(*texts, *(part for part in message.parts if part not in texts)))
