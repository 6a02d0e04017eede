"""Which turns the text engine takes, and the prompt that it gets for them.

We write the prompt ourselves, since its chat route would turn users' text into control tokens.
"""

from dataclasses import dataclass, replace

from omni_ascend.protocol import prompt
from omni_ascend.protocol.plan import Capabilities
from omni_ascend.protocol.tools.grammar import call_grammar_schema, grammar_schema
from omni_ascend.protocol.tools.offers import ReplyRules
from omni_ascend.protocol.turn import MAX_SLICES, Clip, Picture, Turn
from omni_ascend.protocol.wire import Json

# Its prompt for a picture differs from our count by a few line ends.
_MARGIN_FOR_A_PICTURE = 8
_LEAST_REPLY = 16


@dataclass(frozen=True)
class TextPlan:
    turn: Turn
    # As far as the opened reply.
    pieces: tuple[str | Picture, ...]
    prompt_tokens: int
    reply_limit: int
    # Schemas that are safe to make grammars of: for a call, and for a reply that must be JSON.
    call_schema: Json | None = None
    json_schema: Json | None = None
    must_call: bool = False
    parallel: bool = True


def plan_text(turn: Turn, engine: Capabilities, rules: ReplyRules | None = None) -> TextPlan | None:
    """None for a turn that is for the omni engine. `turn` has passed `plan_turn`."""
    pictures = len(turn.pictures)
    if turn.needs_omni_engine or (pictures and not engine.vision):
        return None
    vocabulary, rules = engine.vocabulary, rules or ReplyRules()
    pieces = [
        # It has no setting for fewer slices.
        replace(piece, max_slices=MAX_SLICES)
        if isinstance(piece, Picture) and piece.slices
        else piece
        for piece in prompt.as_the_template_has_it(turn, vocabulary)
        if not isinstance(piece, Clip)
    ]
    tokens = prompt.body_positions(pieces, vocabulary)
    tokens += vocabulary.count(prompt.NO_THOUGHT)
    room = engine.context - tokens - pictures * _MARGIN_FOR_A_PICTURE
    if room < _LEAST_REPLY:
        return None
    answer = rules.json_schema
    return TextPlan(
        turn,
        tuple(pieces),
        tokens,
        room if turn.max_tokens is None else min(turn.max_tokens, room),
        call_grammar_schema(rules.tools) if rules.tools else None,
        None if answer is None else grammar_schema(answer),
        rules.must_call,
        rules.parallel,
    )
