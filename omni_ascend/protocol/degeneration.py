"""Tell a broken model's output from an answer, by the text alone."""

import json
import re
from contextlib import suppress

_FLOODS = (
    ("a flood of question marks", re.compile(r"(?:[?？\ufffd] ?){40}")),
    ("a flood of blank lines", re.compile(r"(?:[ \t]{0,8}\n){40}")),
)
_LONGEST_PHRASE = 300
# Rules, table rows, bullets and columns of figures repeat for good reasons, so they get more room.
_LAYOUT = re.compile(r"(?s).*(?:[|\t│]|\n *[-*] ).*|[\W\d_]+")
_WINDOW = 8000
# Equal items of a JSON array are data, until they nearly fill the window.
_LONGEST_ITEMS = 7000
# No reply opens with a longer run of one character, not even a rule.
_OPENING_RUN = 40
_FEWEST_CHARACTERS = 5


def find_degeneration(text: str) -> str | None:
    """What is wrong with the end of `text`, if it has stopped being language."""
    tail = text[-_WINDOW:]
    for name, flood in _FLOODS:
        if flood.search(tail, max(0, len(tail) - 600)):
            return name
    if len(opening := text.strip()) >= _OPENING_RUN and not opening.strip(opening[0]):
        return "one token repeated"
    if size := _period(tail):
        unit = tail[-size:]
        if tail.endswith(unit * _repeats_allowed(unit)) and not _is_data(tail, unit):
            return "one token repeated" if size <= 12 else "a phrase repeated in a loop"
    return None


def find_damage(answer: str) -> str | None:
    """What is wrong with the answer to a question that calls for a few ordinary sentences."""
    if not answer.strip():
        return "nothing"
    if fault := find_degeneration(answer):
        return fault
    if len(set(answer)) < _FEWEST_CHARACTERS or not any(map(str.isalpha, answer)):
        return "a run of the same few characters"
    return None


def _period(tail: str) -> int | None:
    """The length of the shortest unit that fills the end of the text."""
    for size in range(1, min(_LONGEST_PHRASE, len(tail) // 8) + 1):
        if tail[-1] == tail[-1 - size] and tail.endswith(tail[-size:] * max(8, 200 // size)):
            return size
    return None


def _is_data(tail: str, unit: str) -> bool:
    """Whether `unit`, wherever it is cut, is items of a JSON array that may yet end."""
    is_open = tail.count("[") > tail.count("]")
    if not is_open or tail.endswith(unit * (_LONGEST_ITEMS // len(unit))):
        return False
    for comma in re.finditer(",", unit):
        with suppress(ValueError):
            json.loads(f"[{unit[comma.end() :]}{unit[: comma.start()]}]")
            return unit.strip() != ","
    return False


def _repeats_allowed(unit: str) -> int:
    if _LAYOUT.fullmatch(unit * 2):
        return max(60, 240 // len(unit))
    return max(12, 300 // len(unit))
