"""What gives way when a conversation is too large: its pictures' tiles, then its oldest part."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from omni_ascend.errors import RefusedError
from omni_ascend.phrases import joined, phrase
from omni_ascend.protocol import prompt, wire
from omni_ascend.protocol.events import Trimmed
from omni_ascend.protocol.media_ids import named_input
from omni_ascend.protocol.plan import Capabilities, Plan, check_characters, plan_turn, reserve_for
from omni_ascend.protocol.tiling import leanest, limited
from omni_ascend.protocol.tools.offers import tool_balance
from omni_ascend.protocol.turn import MAX_SLICES, Clip, Notice, Text, Turn
from omni_ascend.reasons import Reason

# History gives way before a reply has less room than this, or than half of what is free.
_REPLY_ROOM = 1000
# The room that a suggested length leaves, and that is enough to keep a conversation's subject.
_SHORT_REPLY = 256
# With the markers of a frame and of its sound, and the empty reply that recipe B adds to them.
_VIDEO_FRAME, _SOUND_SECOND = 86, 10
# More sound than this would meet the default limit on the size of a message.
_SENDABLE_SECONDS = 300
# The most slices for earlier pictures and for the last message's, from the best to the cheapest.
_TILINGS = [(most, MAX_SLICES) for most in (MAX_SLICES, 6, 4, 2, 0)]
_TILINGS += [(0, most) for most in (6, 4, 2, 0)]
# What a shorter history can cure, in words.
LIMITS: dict[str, str] = {
    Reason.CONTEXT_EXCEEDED: "the model's context",
    Reason.AUDIO_TOO_LONG: "the server's limit on audio (--max-audio-seconds)",
    Reason.MESSAGE_TOO_LARGE: "the server's limit on message size (--max-message-mb)",
    Reason.JSON_TOO_COMPLEX: "the server's limit on the parts of a message",
}


def exchange_starts(roles: Sequence[str], tool_balances: Sequence[int] = ()) -> list[int]:
    """An exchange is what the user sent in a row, and the answer to it.

    It goes on until its calls have had their results, if those come at all. `tool_balances` has
    each message's calls less its results.
    """
    starts = [0]
    open_calls: list[int] = []
    for index, role in enumerate(roles):
        balance = tool_balances[index] if tool_balances else 0
        if index and (roles[index - 1], role) == ("assistant", "user"):
            starts.append(index)
        open_calls += [index] * max(balance, 0)
        for _ in range(min(-balance, len(open_calls))):
            del starts[bisect_right(starts, open_calls.pop()) :]
    return starts


def starts_of(turn: Turn) -> list[int]:
    roles = [message.role for message in turn.messages]
    return exchange_starts(roles, [tool_balance(message) for message in turn.messages])


def without_oldest(turn: Turn, exchanges: int) -> Turn:
    return replace(turn, messages=turn.messages[starts_of(turn)[exchanges] :])


def fit_context(turn: Turn, capabilities: Capabilities) -> tuple[Turn, Trimmed]:
    """Refuses a last message that is too large even alone. A picture counts as one tile."""
    lean = leanest(turn)

    def plan_without(exchanges: int) -> Plan | None:
        return _plan_if_it_fits(without_oldest(lean, exchanges), capabilities)

    def fits_without(exchanges: int) -> bool:
        return bool((plan := plan_without(exchanges)) and plan.reply_limit >= wanted)

    earlier = len(starts_of(turn)) - 1
    if not (alone := plan_without(earlier)):
        raise _too_large(without_oldest(lean, earlier), capabilities)
    free = capabilities.context - alone.prompt_tokens
    wanted = min(alone.reply_limit, _REPLY_ROOM, max(free // 2, _SHORT_REPLY))
    count = bisect_left(range(earlier), True, key=fits_without)
    if count and (fuller := plan_without(count - 1)) and (kept := plan_without(count)):
        # An exchange that fills half the context, such as a video, is what the rest is about.
        is_subject = fuller.prompt_tokens - kept.prompt_tokens > capabilities.context // 2
        if is_subject and fuller.reply_limit >= _SHORT_REPLY:
            count -= 1
    return without_oldest(turn, count), Trimmed(count, Reason.CONTEXT_EXCEEDED)


def fit_tiles(turn: Turn, capabilities: Capabilities) -> Turn:
    """With as many tiles as leave the reply its room. Earlier pictures lose theirs first."""
    if not turn.pictures:
        return turn
    lean = leanest(turn)
    wanted = min(plan_turn(lean, capabilities).reply_limit, _REPLY_ROOM)
    numbered = capabilities.recipe == "A"

    def tiled(most: tuple[int, int]) -> Turn:
        earlier = limited(turn.messages[:-1], most[0], numbered=numbered)
        last = limited(turn.messages[-1:], most[1], numbered=numbered)
        return replace(turn, messages=earlier + last)

    def fits(most: tuple[int, int]) -> bool:
        plan = _plan_if_it_fits(tiled(most), capabilities)
        return bool(plan and plan.reply_limit >= wanted)

    best = 0 if fits(_TILINGS[0]) else bisect_left(_TILINGS, True, 1, key=fits)
    fitted = tiled(_TILINGS[best]) if best < len(_TILINGS) else lean
    full, given = (sum(1 + each.slices for each in one.pictures) for one in (turn, fitted))
    if given == full:
        return fitted
    message = phrase(
        "The context has room for only {given} of the pictures' {full} tiles, so the model may "
        "miss small print. Send less at a time, or start the server with a larger --context.",
        given=given,
        full=full,
    )
    return replace(fitted, notices=(*turn.notices, Notice(Reason.FEWER_TILES, message)))


def _plan_if_it_fits(turn: Turn, capabilities: Capabilities) -> Plan | None:
    try:
        return plan_turn(turn, capabilities)
    except RefusedError as error:
        if error.reason != Reason.CONTEXT_EXCEEDED:
            raise
        return None


def fit_message(turn: Turn, max_bytes: int) -> tuple[Turn, Trimmed]:
    """For the sender, since a gateway cannot shorten what it refuses to read."""
    starts = starts_of(turn)
    size = values = 0
    end = len(turn.messages)
    for index, start in reversed(list(enumerate(starts))):
        is_last = index == len(starts) - 1
        exchange = turn if is_last else Turn(())
        text = json.dumps(named_input(replace(exchange, messages=turn.messages[start:end])))
        size, values, end = size + len(text), values + wire.count_values(text), start
        if not is_last and (size > max_bytes or values > wire.MOST_VALUES):
            reason = Reason.MESSAGE_TOO_LARGE if size > max_bytes else Reason.JSON_TOO_COMPLEX
            return without_oldest(turn, index + 1), Trimmed(index + 1, reason)
    return turn, Trimmed()


def too_many_pictures(name: str, tokens: int, context: int) -> RefusedError:
    """For a reader that stops early, and so knows only a lower bound."""
    return RefusedError(
        phrase(
            "With {name} the prompt takes more than {tokens} tokens, but the context holds "
            "{context}.",
            name=name,
            tokens=tokens,
            context=context,
        ),
        joined(
            " ",
            [
                phrase("Send at most {count} pictures.", count=_room_in(context) // _VIDEO_FRAME),
                video_advice(context),
            ],
        ),
        reason=Reason.CONTEXT_EXCEEDED,
    )


def video_advice(context: int, fps: float = 1) -> str:
    return phrase(
        "About {seconds} s of video would fit, and more at a lower frame rate (--fps). Choose a "
        "part with --start and --end; or start the server with a larger --context.",
        seconds=min(
            int(_room_in(context) / (_VIDEO_FRAME * fps + _SOUND_SECOND)), _SENDABLE_SECONDS
        ),
    )


def _room_in(context: int) -> int:
    """Under either recipe and beside a question, so that what is advised is never refused."""
    return context - reserve_for(2) - _SHORT_REPLY


def _too_large(turn: Turn, capabilities: Capabilities) -> RefusedError:
    """Name the costliest kind of part, and how much of it would fit beside the others."""
    vocabulary, context, recipe = capabilities.vocabulary, capabilities.context, capabilities.recipe
    text = "".join(part.text for part in turn.parts if isinstance(part, Text))
    clips = [part for part in turn.parts if isinstance(part, Clip)]
    pictures = turn.pictures
    # A line break follows each clip or picture or, by the WebSocket alone, an empty reply.
    gap = prompt.empty_reply_positions(vocabulary) if recipe == "B" else 1
    audio_tokens = prompt.body_positions(clips, vocabulary) + gap * len(clips)
    picture_tokens = prompt.body_positions(pictures, vocabulary) + gap * len(pictures)
    kinds = [
        (vocabulary.estimate(text), "the text", len(text), "characters"),
        (vocabulary.estimate(turn.system), "the system prompt", len(turn.system), "characters"),
        (audio_tokens, "the audio", round(sum(clip.seconds for clip in clips)), "s"),
        (picture_tokens, "the pictures", len(pictures), "pictures or frames"),
    ]
    tokens, name, length, unit = max(kinds)
    total = sum(kind[0] for kind in kinds)
    total += prompt.header_positions(
        prompt.header_of(replace(turn, system=""), vocabulary), vocabulary
    )
    reserve = reserve_for(len(clips) + len(pictures) if recipe == "B" else 1) + _SHORT_REPLY
    if total + reserve <= context:  # then it is not the tokens that are too many
        check_characters(len(turn.system) + len(turn.guide) + len(text), context)
    fitting = length * (context - reserve - (total - tokens)) // max(tokens, 1)
    fix = (
        phrase("About {fitting} {unit} would fit", fitting=fitting, unit=unit)
        if 0 < fitting < length
        else "Shorten all its parts"
    )
    return RefusedError(
        phrase(
            "The message takes about {total} tokens, {tokens} of them for {name} ({length} "
            "{unit}), but the context holds {context}, and the reply needs room too.",
            total=total,
            tokens=tokens,
            name=name,
            length=length,
            unit=unit,
            context=context,
        ),
        phrase("{fix}; or start the server with a larger --context.", fix=fix),
        reason=Reason.CONTEXT_EXCEEDED,
    )
