"""The patterns that `llama-server` can turn into a grammar, in the only spelling that is safe.

It copies a class into the grammar as it stands, so `\\d` leaves the reply with no grammar at all,
and `.` or `[^a]` lets a quote end the JSON string. A repeated group can recurse without end.
"""

import re
import string

_LONGEST_PATTERN = 200
_MOST_REPEATS = 256
_CHARACTER = r"\\u[0-9a-fA-F]{4}|\\[^A-Za-z0-9]"
_MEMBER = re.compile(rf"(\\[dw])|({_CHARACTER}|[^\\\[])(?:-({_CHARACTER}|[^\\\[]))?")
_ATOM = re.compile(
    rf"(?:\[(?!\^)(?P<members>(?:\\.|[^\]\\])+)\]"
    rf"|(?P<one>\\[dw]|{_CHARACTER}|[^\\\[\](){{}}|.*+?^$]))"
    r"(?P<repeat>[*+?]|\{(?:[0-9]+,)?[1-9][0-9]*\}|\{[0-9]+,\})?"
)
_GROUP = re.compile(r"\((?:\?:|\?P?<\w+>)?([^()]+)\)(\??)")
_SHORTHANDS = {r"\d": "0-9", r"\w": "0-9A-Za-z_"}


def grammar_pattern(pattern: str) -> str | None:
    """None unless it is anchored, and made of classes, characters and groups that do not repeat."""
    if len(pattern) > _LONGEST_PATTERN or not re.fullmatch(r"\^.+\$", pattern):
        return None
    try:
        return f"^{_sequence(pattern[1:-1])}$"
    except ValueError:
        return None


def _sequence(pattern: str) -> str:
    spelt, at = "", 0
    while not spelt or at < len(pattern):
        if match := _GROUP.match(pattern, at):
            spelt += f"({'|'.join(map(_sequence, match[1].split('|')))}){match[2]}"
        elif match := _ATOM.match(pattern, at):
            repeat = match["repeat"] or ""
            counts = [int(count) for count in re.findall("[0-9]+", repeat)]
            if counts != sorted(counts) or max(counts, default=0) > _MOST_REPEATS:
                raise ValueError(repeat)
            spelt += f"[{_members(match['members'] or match['one'])}]{repeat}"
        else:
            raise ValueError(pattern)
        at = match.end()
    return spelt


def _members(members: str) -> str:
    if _MEMBER.sub("", members):
        raise ValueError(members)
    return "".join(
        _SHORTHANDS[shorthand] if shorthand else _range(_code(first), _code(last or first))
        for shorthand, first, last in _MEMBER.findall(members)
    )


def _code(character: str) -> int:
    return int(character[2:], 16) if character.startswith(r"\u") else ord(character[-1])


def _range(first: int, last: int) -> str:
    """Only of characters that stand in a JSON string as they are."""
    if not 0x20 <= first <= last < 0xD800 or any(first <= ord(each) <= last for each in '"\\'):
        raise ValueError(first)
    return "-".join(_spelt(code) for code in dict.fromkeys((first, last)))


def _spelt(code: int) -> str:
    return chr(code) if chr(code) in string.ascii_letters + string.digits else f"\\u{code:04X}"
