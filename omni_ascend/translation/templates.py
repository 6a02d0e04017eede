"""What the catalogue's entries are: single sentences with placeholders. No I/O.

In a translation, `{path}` is copied as it is, and `{cause!t}` is translated in its turn.
"""

import re
from collections.abc import Mapping

PLACEHOLDER = re.compile(r"\{(\w+)(!t)?\}")
SENTENCE_END = re.compile(r"(?:(?<=[^\s.][.?])|(?<=\])(?=  \[))( +)")
JOINTS = {": ": "：", "; ": "；", ", ": "，", " and ": "和", " or ": "或"}
# Placeholders before or after a whole sentence hold further sentences, which are translated apart.
_AFTER_SENTENCE = re.compile(r"(?<=[a-z)}`][.?])((?:\{\w+\})+(?: |$))")
_MARGINS = re.compile(r"((?:\{\w+\} (?=[A-Z][a-z]|A [a-z]|`|\d+%))?[ ,;\x08]*(?:\. )?)(.*)")


def divided(template: str) -> list[str]:
    """What lies between messages, and the messages, in turn. Joined, they are the template."""
    pieces = [""]
    for line in template.splitlines(keepends=True):
        text = line.strip()
        before, _, after = line.partition(text) if text else (line, "", "")
        pieces[-1] += before
        for sentence in SENTENCE_END.split(text):
            for number, piece in enumerate(_AFTER_SENTENCE.split(sentence)):
                if number % 2 or not piece.strip():
                    pieces[-1] += piece
                    continue
                _, margin, rest, _ = _MARGINS.split(piece, 1)
                message = rest.rstrip(" ,;\b")
                pieces[-1] += margin
                pieces += [message, rest[len(message) :]]
        pieces[-1] += after
    return pieces


def fill(translation: str, values: Mapping[str, str]) -> str:
    """Chinese has a space beside Latin letters and digits, and none between its own words."""
    parts = PLACEHOLDER.split(translation)
    done = parts[0]
    for name, literal in zip(parts[1::3], parts[3::3], strict=True):
        value = values[name]
        if _is_wide(value[:1]) and _is_wide(done[-2:-1]):
            done = done.removesuffix(" ")
        if _is_wide(value[-1:]) and _is_wide(literal[1:2]):
            literal = literal.removeprefix(" ")
        done += value + literal
    return done


def with_full_stop(text: str) -> str:
    return text if text.endswith(("。", "？")) else text + "。"


def _is_wide(character: str) -> bool:
    # Noncharacters are the matcher's marks.
    return character >= "\u3000" and not "\ufdd0" <= character <= "\ufdef"
