"""The simulated model's tokens: control strings, single bytes and a few whole words."""

import re
from collections.abc import Iterator

UNKNOWN, START, END = "<unk>", "<|im_start|>", "<|im_end|>"
CONTROL_TOKENS = (
    START, END, "<|speak|>", "<|listen|>", "<|chunk_eos|>", "<|chunk_tts_eos|>", "<|turn_eos|>",
    "<|tts_bos|>", "<|tts_eos|>", "<|tts_pad|>", "<|audio_start|>", "<|audio_end|>",
    "<unit>", "</unit>", "<image>", "</image>", "<slice>", "</slice>",
)  # fmt: skip
SPACE_MARK = "\u2581"  # how a `llama` vocabulary spells a space

_STEMS = """
    [simulated] received nothing text audio silence image slices control more parts System prompt
    Voice earlier turn turns word
"""
# The `llama` tokenizer builds longer tokens only from pairs that are tokens themselves, so a word
# of three characters or more never appears in a prompt. The stand-in model has one pair.
_PAIR = " I"
WORDS = (_PAIR, " at", " Hz", *(space + stem for stem in _STEMS.split() for space in ("", " ")))

TOKENS = (UNKNOWN, *CONTROL_TOKENS, *WORDS, " ")  # in the order of their ids; 256 bytes follow
_IDS = {token.encode(): index for index, token in enumerate(TOKENS)}

SPECIAL = frozenset(token.encode() for token in (UNKNOWN, *CONTROL_TOKENS))
_PROMPT_TOKEN = re.compile(
    b"|".join([*map(re.escape, [*SPECIAL, _PAIR.encode(), SPACE_MARK.encode()]), b"."]), re.DOTALL
)
_WORDS_BY_FIRST_BYTE: dict[int, list[bytes]] = {}
for _word in map(str.encode, WORDS):
    _WORDS_BY_FIRST_BYTE.setdefault(_word[0], []).append(_word)


def token_id(token: bytes) -> int:
    return _IDS.get(token, len(TOKENS) + token[0])


def prompt_tokens(text: bytes) -> Iterator[bytes]:
    """Read `text` as the engine does: up to the first NUL, with control strings parsed."""
    return (match[0] for match in _PROMPT_TOKEN.finditer(text.partition(b"\0")[0]))


def reply_tokens(text: str) -> list[bytes]:
    """Split `text` into the fewest words and bytes."""
    data = text.encode()
    cost, step = [0] * (len(data) + 1), [1] * len(data)
    for start in reversed(range(len(data))):
        for word in _WORDS_BY_FIRST_BYTE.get(data[start], ()):
            if (
                data.startswith(word, start)
                and cost[start + len(word)] <= cost[start + step[start]]
            ):
                step[start] = len(word)
        cost[start] = cost[start + step[start]] + 1
    tokens, start = [], 0
    while start < len(data):
        tokens.append(data[start : start + step[start]])
        start += step[start]
    return tokens
