"""Settle everything about a turn that can be settled before it waits for an engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from omni_ascend.errors import RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import Done, Trimmed
from omni_ascend.protocol.history import fit_context, fit_tiles, starts_of, without_oldest
from omni_ascend.protocol.plan import (
    Capabilities,
    Held,
    Recipe,
    extends,
    may_follow_up,
    plan_turn,
    reserve_for,
)
from omni_ascend.protocol.prompt import Header
from omni_ascend.protocol.text_plan import TextPlan, plan_text
from omni_ascend.protocol.tiling import leanest
from omni_ascend.protocol.tools.offers import ReplyRules, with_rules
from omni_ascend.protocol.turn import Notice, Turn
from omni_ascend.protocol.voices import Profile, profile_of
from omni_ascend.reasons import Reason

_LEAST_REPLY_BESIDE_TOOLS = 256
_TOOLS_LEFT_OUT = Notice(
    Reason.IGNORED_PARAMETER,
    "The tools were left out: the context has no room for them beside the conversation.",
)


@dataclass(frozen=True)
class Prepared:
    """A turn as it goes to the model, and known to fit. Nothing here counts tokens again."""

    turn: Turn
    header: Header
    prompt_tokens: int
    # None for a reply that is passed on as it is.
    rules: ReplyRules | None = None
    trimmed: Trimmed = field(default_factory=Trimmed)
    # The recipes under which it does not fit the context.
    unfit: frozenset[Recipe] = frozenset()
    # Set if it is for the text engine. An omni engine can still take it.
    text_plan: TextPlan | None = None

    @property
    def profile(self) -> Profile:
        return profile_of(self.turn)

    @property
    def left_out_tools(self) -> bool:
        return _TOOLS_LEFT_OUT in self.turn.notices

    @property
    def ignored(self) -> list[str]:
        """The request's fields that will have no effect, as far as is known before the answer."""
        sampling = () if self.text_plan else self.turn.sampling.asked_as
        return [*(["tools"] if self.left_out_tools else []), *sampling]

    def completed(self, done: Done) -> Done:
        """With what the turn lost on its way, and what its engine could not do."""
        done = done.with_warnings_of(self.turn)
        if done.engine == "text":
            return done
        ignored, warnings = self.turn.sampling.asked_as, done.warnings
        if self.text_plan and ignored:  # it is too late for a header
            message = phrase(
                "The omni engine answered in place of the text engine, and ignored {names}.",
                names=", ".join(ignored),
            )
            warnings += (Notice(Reason.IGNORED_PARAMETER, message),)
        return replace(done, engine="omni", ignored=ignored, warnings=warnings)

    def suits(self, engine: Capabilities) -> bool:
        return engine.recipe not in self.unfit and (engine.speech or not self.turn.speak)

    def continues(self, held: Held, engine: Capabilities) -> bool:
        has_room = may_follow_up(self.prompt_tokens, engine.context)
        return has_room and extends(held, self.turn, self.header, engine)


def prepare_turn(
    turn: Turn,
    engines: Sequence[Capabilities],
    rules: ReplyRules | None = None,
    *,
    fit_history: bool = False,
    text_engine: Capabilities | None = None,
) -> Prepared:
    """Refuses by name what none of the `engines` can take.

    With `fit_history`, the oldest exchanges give way rather than the whole being refused.
    """
    prepared = _prepare_for_any(engines, turn, rules, fit_history)
    if not text_engine:
        return prepared
    return replace(prepared, text_plan=plan_text(prepared.turn, text_engine, prepared.rules))


def _prepare_for_any(
    engines: Sequence[Capabilities], turn: Turn, rules: ReplyRules | None, fit_history: bool
) -> Prepared:
    speaks = turn.speak and (not rules or rules.allows_prose)
    able = [each for each in engines if each.speech or not speaks] or engines
    # Recipe B needs more context, so what fits there can go to any engine.
    by_recipe = {each.recipe: each for each in able}
    if len(by_recipe) == 1:
        return _prepare_for(able[0], turn, rules, fit_history)
    try:
        return _prepare_for(by_recipe["B"], turn, rules, fit_history)
    except RefusedError as error:
        if error.reason != Reason.CONTEXT_EXCEEDED:
            raise
    return replace(_prepare_for(by_recipe["A"], turn, rules, fit_history), unfit=frozenset({"B"}))


def _prepare_for(
    engine: Capabilities, turn: Turn, rules: ReplyRules | None, fit_history: bool
) -> Prepared:
    if rules:
        staying = without_oldest(turn, len(starts_of(turn)) - 1) if fit_history else turn
        if _crowds_out_tools(leanest(staying), rules, engine):
            rules = replace(rules, tools=())
            turn = replace(turn, notices=(*turn.notices, _TOOLS_LEFT_OUT))
        turn = with_rules(turn, rules, engine.chat_template)
    turn, trimmed = fit_context(turn, engine) if fit_history else (turn, Trimmed())
    turn = fit_tiles(turn, engine)
    plan = plan_turn(turn, engine)
    return Prepared(turn, plan.header, plan.prompt_tokens, rules, trimmed)


def _crowds_out_tools(turn: Turn, rules: ReplyRules, engine: Capabilities) -> bool:
    """Apps offer tools with every message, so the conversation comes first."""
    if not rules.tools or rules.must_call:
        return False
    try:
        plan = plan_turn(with_rules(turn, rules, engine.chat_template), engine)
    except RefusedError as error:
        return error.reason == Reason.CONTEXT_EXCEEDED
    room = engine.context - plan.prompt_tokens - reserve_for(1)
    return room < min(turn.max_tokens or _LEAST_REPLY_BESIDE_TOOLS, _LEAST_REPLY_BESIDE_TOOLS)
