"""Count tokens as the engine does, from the vocabulary inside the language model's GGUF."""

import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from omni_ascend.models.gguf_header import read_header
from omni_ascend.protocol.tokens import TOOL_TAGS, Vocabulary

_TOKENS, _TYPES = "tokenizer.ggml.tokens", "tokenizer.ggml.token_type"
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# With single digits, as SmolLM has them.
_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+"
# The library's pattern matcher overflows its stack on very long runs of spaces.
_STRIDE = 50_000


def load_vocabulary(llm: Path) -> Vocabulary:
    metadata = read_header(llm, {_TOKENS, _TYPES}).metadata
    tokens = metadata.get(_TOKENS)
    if not tokens:
        return Vocabulary()
    types = metadata.get(_TYPES) or [_NORMAL] * len(tokens)
    controls = [
        token
        for token, kind in zip(tokens, types, strict=False)
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED) and token.strip()
    ]
    words = [token for token, kind in zip(tokens, types, strict=False) if kind == _NORMAL]
    if metadata.get("tokenizer.ggml.model") == "gpt2":
        return _BytePairs(controls, words, metadata.get("tokenizer.ggml.pre", ""))
    return _BytesAndWords(controls, words)


def load_chat_template(llm: Path) -> str:
    return str(read_header(llm).metadata.get("tokenizer.chat_template") or "")


class _BytePairs(Vocabulary):
    """The byte-level kind that MiniCPM-o uses. Its ids are in merge order, so they are ranks."""

    def __init__(self, controls: Sequence[str], words: Sequence[str], splitter: str) -> None:
        import tiktoken
        from gguf.vocab import bytes_to_unicode

        super().__init__(controls)
        as_bytes = {ord(letter): byte for byte, letter in bytes_to_unicode().items()}
        pieces = [word.translate(as_bytes).encode("latin-1", "replace") for word in words]
        pieces += [bytes([byte]) for byte in range(256)]
        ranks = {piece: rank for rank, piece in enumerate(dict.fromkeys(pieces))}
        self._encoding = tiktoken.Encoding(
            splitter,
            pat_str=_QWEN_WORDS if splitter.startswith("qwen") else _GPT2_WORDS,
            mergeable_ranks=ranks,
            # The only markers that reach us in a reply.
            special_tokens={
                tag: rank for rank, tag in enumerate(TOOL_TAGS, len(pieces)) if tag in controls
            },
        )
        ranks.clear()  # a third of its memory: it has made its own copy, and keeps ours to pickle

    def count_plain(self, text: str) -> int:
        return sum(
            len(self._encoding.encode_ordinary(text[start : start + _STRIDE]))
            for start in range(0, len(text), _STRIDE)
        )

    def token_ends(self, reply: str) -> list[int]:
        tokens = self._encoding.encode(reply, allowed_special="all")
        pieces = self._encoding.decode_tokens_bytes(tokens)
        return list(accumulate(sum(byte & 0xC0 != 0x80 for byte in piece) for piece in pieces))


class _BytesAndWords(Vocabulary):
    """The stand-ins' kind: with no merges, a prompt is spelt in bytes; only replies use words."""

    def __init__(self, controls: Sequence[str], words: Sequence[str]) -> None:
        super().__init__(controls)
        spelt = sorted((word.replace("\u2581", " ") for word in words), key=len, reverse=True)
        self._words = frozenset(spelt)
        short = [re.escape(word) for word in spelt if len(word) <= 2]
        self._short_words = re.compile("|".join(short) or " ")
        self._longest_first = re.compile("|".join([*map(re.escape, spelt), "(?s:.)"]))

    def count_plain(self, text: str) -> int:
        # Merging starts from single characters, so only words of one or two can ever form.
        spelt = text.replace("\u2581", " ")
        return len(self._short_words.sub(" ", spelt).encode())

    def token_ends(self, reply: str) -> list[int]:
        return [
            match.end()
            for match in self._longest_first.finditer(reply)
            for _ in range(1 if match[0] in self._words else len(match[0].encode()))
        ]
