"""Read a reply that may hold calls or must be JSON: what to pass on, and when to ask again."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from omni_ascend.errors import EngineError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.events import AudioDelta, Done, Event, TextDelta
from omni_ascend.protocol.tokens import TOOL_TAG, TOOL_TAGS, break_tool_tags
from omni_ascend.protocol.tools.mending import mended_json
from omni_ascend.protocol.tools.offers import CALL_START, ReplyRules, read_json
from omni_ascend.protocol.turn import Message, Notice, Text, Turn, reply_message
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# Prose before an array or an object, or else before an object that is not an array's item.
_PREAMBLES = (re.compile(r"[^{\[]*+"), re.compile(r"[^{]*[^\s{\[,]\s*+(?=\{)"))
_OPENS_AS_JSON = re.compile(r'\{|\[\s*["{\[]')
_ARGUMENT_KEYS = ("arguments", "parameters")
_SPACE_OR_QUOTE = re.compile(r"""[\s"']""")
# How much of a reply that ran to its limit the model is shown again.
_CUT_REPLY_CHARACTERS = 400
_CORRECTIONS = {
    Reason.INVALID_TOOL_CALL: "Write the call again, correctly, inside tool_call tags.",
    Reason.NO_TOOL_CALL: "Answer with only a call, inside tool_call tags.",
    Reason.INVALID_JSON_REPLY: "Answer again with only the corrected JSON.",
}
_UNSPOKEN = Notice(
    Reason.SPEECH_INCOMPLETE, "The speech is incomplete: it was ended before a tool call."
)


@dataclass(frozen=True)
class Flaw:
    """Why a reply cannot be used, as a sentence for the model and the client alike."""

    reason: Reason
    problem: str


@dataclass(frozen=True)
class SchemaCheck:
    """A value that has yet to be held to its schema."""

    schema: Json
    value: object
    reason: Reason
    subject: str
    # Which of the reply's calls has it for arguments. None for the reply's text.
    call: int | None = None

    def failed(self, mismatch: str) -> Flaw:
        return Flaw(
            self.reason,
            phrase("{subject} the schema: {mismatch}.", subject=self.subject, mismatch=mismatch),
        )


@dataclass
class ParsedReply:
    # What is left to pass on, if there is no flaw and every check passes.
    text: str = ""
    # Names, and arguments as JSON text.
    calls: list[tuple[str, str]] = field(default_factory=list)
    checks: list[SchemaCheck] = field(default_factory=list)
    flaw: Flaw | None = None

    def amend(self, check: SchemaCheck, mended: str) -> None:
        if check.call is None:
            self.text = mended
        else:
            self.calls[check.call] = (self.calls[check.call][0], mended)


class MarkupFilter:
    """Passes on a reply as far as its first tool tag, wherever its deltas happen to be cut.

    The engine speaks markup too. Sound always comes after its text, so sound that arrives before
    any tag is safe, and all that comes later is dropped. A reply that opens as a call does, but
    without the tag, is held back whole.
    """

    def __init__(self, rules: ReplyRules) -> None:
        self._closed = not rules.allows_prose
        self._openings = _untagged_openings(rules)
        self._held_sound: list[AudioDelta] = []
        self._dropped_sound = False
        self.passed = ""
        self.held = ""

    def take(self, event: Event) -> Iterator[Event]:
        if isinstance(event, TextDelta):
            self.held += event.text
            if text := self._release_text():
                yield replace(event, text=text)
        elif isinstance(event, AudioDelta):
            self._held_sound.append(event)
        elif not isinstance(event, Done):
            yield event
        if self._closed:
            self._dropped_sound |= bool(self._held_sound)
            self._held_sound = []
        elif not self.held or isinstance(event, Done):
            sound, self._held_sound = self._held_sound, []
            yield from sound

    def warnings(self, rest: str) -> tuple[Notice, ...]:
        unspoken = self._dropped_sound and (self.passed + rest).strip()
        return (_UNSPOKEN,) if unspoken else ()

    def _release_text(self) -> str:
        if self._closed:
            return ""
        if self._openings and not self.passed:
            start = _squeezed(self.held)
            self._closed = start.startswith(self._openings)
            if self._closed or any(opening.startswith(start) for opening in self._openings):
                return ""
        if tag := TOOL_TAG.search(self.held):
            self._closed = True
        # Even before a tag: what follows that one could complete another.
        end = tag.start() if tag else len(self.held)
        while (at := self.held.rfind("<", 0, end)) >= 0 and _starts_a_tag(self.held[at:end]):
            end = at
        text, self.held = self.held[:end], self.held[end:]
        self.passed += text
        return text


def _starts_a_tag(text: str) -> bool:
    return any(tag.startswith(text) for tag in TOOL_TAGS)


def _untagged_openings(rules: ReplyRules) -> tuple[str, ...]:
    return tuple(
        f"{fence}{{name:{tool.name},{key}:"
        for tool in rules.tools
        for fence in ("", "```", "```json")
        for key in _ARGUMENT_KEYS
    )


def _squeezed(text: str) -> str:
    return _SPACE_OR_QUOTE.sub("", text)


def was_cut_short(done: Done, turn: Turn) -> bool:
    """`Done` does not tell a stop string from the model's own end, but an open bracket does."""
    is_open = sum(map(done.text.count, "{[")) > sum(map(done.text.count, "}]"))
    return done.finish_reason == "length" or (bool(turn.stops) and is_open)


def parse_reply(held: str, rules: ReplyRules, *, may_mend: bool = True) -> ParsedReply:
    """Judge what a `MarkupFilter` held back. Text after a call was written without its result."""
    if may_mend and _squeezed(held).startswith(_untagged_openings(rules)):
        held = CALL_START + held
    prose, bodies = _split(held) if rules.hides_markup else (held, [])
    if bodies and rules.tools:
        return _parse_calls(bodies, rules, may_mend)
    if rules.must_call:
        if may_mend and not (untagged := _parse_calls([prose], rules, may_mend)).flaw:
            return untagged
        return ParsedReply(flaw=Flaw(Reason.NO_TOOL_CALL, "The reply calls no tool, but must."))
    if rules.json_schema is not None:
        return _parse_json(prose, rules.json_schema, may_mend)
    return ParsedReply(prose)


def _split(text: str) -> tuple[str, list[str]]:
    """The text outside all markup, and what is inside each call."""
    prose, bodies, at = "", [], 0
    while tag := TOOL_TAG.search(text, at):
        prose += text[at : tag.start()]
        at = tag.end()
        if tag[0].startswith("</"):
            continue
        following = TOOL_TAG.search(text, _end_of_json(text, at))
        end = following.start() if following else len(text)
        if tag[0] == CALL_START:
            bodies.append(text[at:end])
        at = end
    return break_tool_tags(prose + text[at:]), bodies


def _end_of_json(text: str, start: int) -> int:
    """A tag inside a JSON string is only text."""
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False).raw_decode(
            text, len(text) - len(text[start:].lstrip())
        )[1]
    return start


def _parse_calls(bodies: list[str], rules: ReplyRules, may_mend: bool) -> ParsedReply:
    schemas = {tool.name: tool.parameters for tool in rules.tools}
    parsed, reason = ParsedReply(), Reason.INVALID_TOOL_CALL
    calls = (call for body in bodies for call in _read_calls(body, may_mend))
    try:
        read = list(islice(calls, None if rules.parallel else 1))
    except ValueError as error:
        return ParsedReply(
            flaw=Flaw(reason, phrase("A tool call cannot be read: {error}.", error=error))
        )
    for at, (name, arguments) in enumerate(read):
        if name not in schemas:
            problem = phrase(
                "There is no tool {name!r}; the tools are {schemas}.",
                name=name[:64],
                schemas=", ".join(schemas),
            )
            return ParsedReply(flaw=Flaw(reason, problem))
        parsed.calls.append((name, json.dumps(arguments, ensure_ascii=False)))
        if schemas[name]:
            subject = phrase("The arguments of {name} do not fit", name=name)
            parsed.checks.append(SchemaCheck(schemas[name], arguments, reason, subject, at))
    return parsed


def _read_calls(body: str, may_mend: bool) -> Iterator[tuple[str, Json]]:
    text, value = _find_json(body, may_mend)
    for call in value if isinstance(value, list) and value else [value]:
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise ValueError('it must be a JSON object with a "name"')
        given = [call[key] for key in _ARGUMENT_KEYS if key in call]
        # Arguments under another key, or broken off, must not pass for none.
        arguments = given[0] if given else {} if len(call) == 1 and text in body else None
        if isinstance(arguments, str):
            arguments = read_json(arguments)
        if not isinstance(arguments, dict):
            raise ValueError('its "arguments" must be a JSON object')
        yield call["name"], arguments


def _parse_json(reply: str, schema: Json, may_mend: bool) -> ParsedReply:
    reason = Reason.INVALID_JSON_REPLY
    try:
        text, value = _find_json(reply, may_mend)
    except ValueError as error:
        problem = phrase("The reply is not valid JSON: {error}.", error=error)
        return ParsedReply(flaw=Flaw(reason, problem))
    if schema:
        check = SchemaCheck(schema, value, reason, "The reply does not fit")
        return ParsedReply(text, checks=[check])
    if isinstance(value, dict):
        return ParsedReply(text)
    return ParsedReply(flaw=Flaw(reason, "The reply is not a JSON object."))


def _find_json(written: str, may_mend: bool) -> tuple[str, object]:
    """As text and as a value: all that is written, what a fence holds, or what can be mended."""
    whole = written.strip()
    # A fence inside the JSON is only text.
    fenced = None if _OPENS_AS_JSON.match(whole) else _FENCED.search(whole)
    inner = fenced[1].strip() if fenced else whole
    with suppress(ValueError):
        return whole, read_json(whole)
    try:
        return inner, read_json(inner)
    except ValueError:
        for preamble in _PREAMBLES if may_mend else ():
            if (start := preamble.match(inner)) and (text := mended_json(inner[start.end() :])):
                return text, read_json(text)
        raise


def asking_again(turn: Turn, done: Done, flaw: Flaw) -> Turn:
    """It extends `turn`, so the engine's session can go on."""
    said = done.text[:_CUT_REPLY_CHARACTERS] if done.finish_reason == "length" else done.text
    correction = Message("user", (Text(f"{flaw.problem} {_CORRECTIONS[flaw.reason]}"),))
    return replace(turn, messages=(*turn.messages, reply_message(said), correction))


def failure(done: Done, flaw: Flaw) -> EngineError:
    if done.finish_reason == "length":
        fix = "The reply was cut short: allow it more tokens, or ask for less."
    else:
        fix = "Ask again, or make the request or its schema simpler."
    return EngineError(f"The model gave no usable reply. {flaw.problem}", fix, reason=flaw.reason)
