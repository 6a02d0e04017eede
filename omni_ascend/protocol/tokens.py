"""Keep users' text as text, and count what it costs."""

import re
from collections.abc import Iterable
from itertools import accumulate

# MiniCPM-o's markers, for when its vocabulary is out of reach.
_USUAL_CONTROLS = (
    r"<\|[\w.]{1,40}\|>"
    r"|</?(?:unit|image|image_id|slice|think|tool_call|tool_response|ref|box|quad|point"
    r"|answer|focus|line|perception|source_image|image_save_to|s|unk)>|<reserved_\d+>"
)
_PIECES = re.compile(r" ?[A-Za-z]{1,4}|\s+|(?s:.)")
SAMPLE_CHARACTERS = 50_000
_SLICE_CHARACTERS = 10_000
ZERO_WIDTH_SPACE = "\u200b"
TOOL_TAGS = ("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>")
TOOL_TAG = re.compile(f"({'|'.join(TOOL_TAGS)})")


def break_tool_tags(text: str) -> str:
    for tag in TOOL_TAGS:
        text = text.replace(tag, f"<{ZERO_WIDTH_SPACE}{tag[1:]}")
    return text


class Vocabulary:
    """On its own, a cautious estimate. Subclasses that know the model's tokens are exact."""

    def __init__(self, controls: Iterable[str] = ()) -> None:
        longest_first = sorted(controls, key=len, reverse=True)
        initials = re.escape("".join({"<", *(control[0] for control in longest_first)}))
        pattern = "|".join(map(re.escape, longest_first)) or _USUAL_CONTROLS
        self._control = re.compile(pattern)
        # Matches a control's first character alone, so that overlapping ones are all broken. The
        # engine also looks for some markers by their text, whatever the vocabulary holds.
        self._control_start = re.compile(f"[{initials}](?<=(?={pattern}|{_USUAL_CONTROLS})(?s:.))")

    def escape(self, text: str) -> str:
        """Break each control string, and the NUL at which the engine would stop reading."""
        text = text.replace("\0", "\u2400")
        return self._control_start.sub(lambda first: first[0] + ZERO_WIDTH_SPACE, text)

    def escape_around_tool_tags(self, markup: str) -> str:
        pieces = TOOL_TAG.split(markup)
        return "".join(piece if piece in TOOL_TAGS else self.escape(piece) for piece in pieces)

    def count(self, markup: str) -> int:
        plain = self._control.split(markup)
        return len(plain) - 1 + sum(self.count_plain(text) for text in plain if text)

    def estimate(self, text: str) -> int:
        """Judge megabytes of text by a sample, since counting it all would hold up other users."""
        sample = text[:SAMPLE_CHARACTERS]
        return self.count_plain(sample) * len(text) // len(sample) if text else 0

    def exceeds(self, text: str, tokens: int) -> bool:
        """Reads only as far as it must. Each slice can add a token, so leave a margin."""
        starts = range(0, len(text), _SLICE_CHARACTERS)
        counts = (self.count_plain(text[at : at + _SLICE_CHARACTERS]) for at in starts)
        return any(total > tokens for total in accumulate(counts))

    def count_plain(self, text: str) -> int:
        return len(_PIECES.findall(text))

    def token_ends(self, reply: str) -> list[int]:
        """For each token of a reply, the index just past the character in which it ends."""
        return [match.end() for match in _PIECES.finditer(reply)]
