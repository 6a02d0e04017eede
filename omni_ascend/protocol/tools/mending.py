"""Read JSON that a model wrote nearly right, where it can mean only one thing.

json-repair will make something of any text: it fills in a missing value, and trims strings. So it
is shown only the punctuation, and its result counts only with every value, in order, and no other.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from omni_ascend.protocol.tools.offers import read_json

_MOST_TOKENS = 20_000
_TOKEN = re.compile(
    r"""(?:\s|//[^\n]*+|/\*.*?\*/)*+(?:
        (?P<mark>[{}\[\],:，：])
      | (?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|“[^“”"]*+”)
      | (?P<key>[^\W\d]\w*+)(?=\s*+:)
      | (?P<word>[\w.+-]++)
      | \Z)""",
    re.DOTALL | re.VERBOSE,
)
_WIDE_MARKS = {"，": ",", "：": ":"}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
# After the value and any spare brackets: a second value, or more of the first.
_MORE_JSON = re.compile(r"""\A[\s}\]]*+[,:\["']|\{""")
_SPARE_BRACKET_LATER = re.compile(r"\A[\s}\]]*+[^}]++\}")


def mended_json(text: str) -> str | None:
    """The object or array that `text` begins with, as JSON. Prose may follow it."""
    with suppress(ValueError, RecursionError):
        try:
            value, end = json.JSONDecoder().raw_decode(text)
            mended = text[:end]
        except ValueError:
            value, end = _repaired(text)
            mended = json.dumps(value, ensure_ascii=False)
        read_json(mended)
        rest = text[end:]
        if not _MORE_JSON.search(rest) and not _SPARE_BRACKET_LATER.match(rest):
            return mended if isinstance(value, dict | list) else None
    return None


def _repaired(text: str) -> tuple[object, int]:
    from json_repair import loads

    skeleton, values, end = _skeleton(text)
    repaired = loads(" ".join(skeleton), skip_json_loads=True)
    # Only commas after a value, and the last brackets, may come and go.
    written = re.sub(r'(?<=["\]}]),(?!:)', "", "".join(skeleton))
    if "".join(_outline(repaired)).rstrip("]}") != written.rstrip("]}"):
        raise ValueError("the repair added, lost or moved something")
    return _filled(repaired, values), end


def _skeleton(text: str) -> tuple[list[str], dict[str, object], int]:
    """The first value's tokens with a name for each string, number or word; those; and its end."""
    skeleton: list[str] = []
    values: dict[str, object] = {}
    at = depth = 0
    while depth or not skeleton:
        token = _TOKEN.match(text, at)
        if not token or len(skeleton) > _MOST_TOKENS:
            raise ValueError("it is not JSON")
        at = token.end()
        if mark := token["mark"]:
            skeleton.append(_WIDE_MARKS.get(mark, mark))
            depth += (mark in "{[") - (mark in "}]")
        elif token.lastgroup:
            name = f"v{len(values)}"
            values[name] = _value(token)
            skeleton.append(f'"{name}"')
        elif depth == 1 and skeleton[-1] not in "{[,:":
            break
        else:
            raise ValueError("more than its last bracket is missing")
    return skeleton, values, at


def _value(token: re.Match[str]) -> object:
    if word := token["word"]:
        return read_json(_PYTHON_WORDS.get(word, word))
    if token["key"]:
        return token["key"]
    inside = token["string"][1:-1]
    respelt = _ESCAPE_OR_QUOTE.sub(lambda m: {'"': '\\"', "\\'": "'"}.get(m[0], m[0]), inside)
    try:
        return json.loads(f'"{respelt}"', strict=False)
    except ValueError:
        # `\d+` means itself, but in `C:\dir\new` nobody can tell what the second one is.
        if re.search(r"""\\["'\\/bfnrtu]""", inside):
            raise
        return inside


def _outline(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield "{"
        for key, inner in value.items():
            yield f"{json.dumps(key)}:"
            yield from _outline(inner)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for inner in value:
            yield from _outline(inner)
        yield "]"
    else:
        yield json.dumps(value)


def _filled(value: object, values: dict[str, object]) -> object:
    if isinstance(value, list):
        return [_filled(inner, values) for inner in value]
    if not isinstance(value, dict):
        return values[str(value)]
    filled = {values[key]: _filled(inner, values) for key, inner in value.items()}
    if len(filled) < len(value) or not all(isinstance(key, str) for key in filled):
        raise ValueError("a key is repeated, or is no string")
    return filled
