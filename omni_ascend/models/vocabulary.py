"""Count tokens as the engine does, from the vocabulary inside the language model's GGUF."""

import re
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from omni_ascend.models.gguf_header import read_header
from omni_ascend.protocol.tokens import Vocabulary

_TOKENS, _TYPES, _MERGES = (f"tokenizer.ggml.{key}" for key in ("tokens", "token_type", "merges"))
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def load_vocabulary(llm: Path) -> Vocabulary:
    metadata = read_header(llm, {_TOKENS, _TYPES, _MERGES}).metadata
    tokens = metadata.get(_TOKENS)
    if not tokens:
        return Vocabulary()
    types = metadata.get(_TYPES) or [_NORMAL] * len(tokens)
    controls = [
        token
        for token, kind in zip(tokens, types, strict=False)
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED) and token.strip()
    ]
    if metadata.get("tokenizer.ggml.model") == "gpt2":
        splitter = metadata.get("tokenizer.ggml.pre", "")
        return _BytePairs(controls, tokens, metadata.get(_MERGES) or [], splitter)
    words = [token for token, kind in zip(tokens, types, strict=False) if kind == _NORMAL]
    return _BytesAndWords(controls, words)


class _BytePairs(Vocabulary):
    """The byte-level kind that MiniCPM-o uses."""

    def __init__(
        self, controls: Sequence[str], tokens: Sequence[str], merges: Sequence[str], splitter: str
    ) -> None:
        super().__init__(controls)
        ids = {token: index for index, token in enumerate(tokens)}
        pairs = [(left, right) for left, _, right in (merge.partition(" ") for merge in merges)]
        self._tokenizer = Tokenizer(models.BPE(ids, pairs))
        qwen = splitter.startswith("qwen")
        self._tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_QWEN_WORDS if qwen else r"\p{N}"), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not qwen),
            ]
        )

    def count_plain(self, text: str) -> int:
        return len(self._tokenizer.encode(text).ids)

    def token_ends(self, reply: str) -> list[int]:
        return [end for _, end in self._tokenizer.encode(reply).offsets]


class _BytesAndWords(Vocabulary):
    """The stand-ins' kind: with no merges, a prompt is spelt in bytes; only replies use words."""

    def __init__(self, controls: Sequence[str], words: Sequence[str]) -> None:
        super().__init__(controls)
        spelt = sorted((word.replace("\u2581", " ") for word in words), key=len, reverse=True)
        self._words = frozenset(spelt)
        self._longest_first = re.compile("|".join([*map(re.escape, spelt), "(?s:.)"]))

    def count_plain(self, text: str) -> int:
        return len(text.encode())

    def token_ends(self, reply: str) -> list[int]:
        return [
            match.end()
            for match in self._longest_first.finditer(reply)
            for _ in range(1 if match[0] in self._words else len(match[0].encode()))
        ]
