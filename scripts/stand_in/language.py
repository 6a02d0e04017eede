"""A language model that is a lookup table: each token has one successor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import gguf
import numpy as np

from omni_ascend.simulator.vocabulary import CONTROL_TOKENS, END, SPACE_MARK, START, UNKNOWN
from stand_in.sheet import Floats, Kind, Sheet, ones, zeros

LLM_WIDTH = 4096  # the engine speaks only at this width


def words(sentence: str) -> list[str]:
    return re.findall(r" ?\S+", sentence)


_SENTENCE = words("Hello, this is the tiny stand-in model and every reply from it sounds alike.")
# At most seven words: in full duplex the engine interrupts after every ten tokens.
_DUPLEX_SENTENCE = words("Yes, I am still here.")
# The tokens of each answer to a turn. A token that comes again closes a loop.
REPLIES = {
    "sentence": [*_SENTENCE, END],
    "endless": [*_SENTENCE, _SENTENCE[0]],
    "split-character": [*_SENTENCE[:9], *(f"<0x{byte:02X}>" for byte in "好".encode()), END],
}


@dataclass(frozen=True)
class Percepts:
    """The vectors that the encoders hand to the language model."""

    loud: Floats
    quiet: Floats
    image: Floats


def add_byte_vocabulary(out: Sheet, whole_words: Sequence[str] = ()) -> dict[str, int]:
    """Add a tokenizer that spells any text in bytes. Return the id of each token."""
    types = gguf.TokenType
    tokens = {UNKNOWN: types.UNKNOWN} | dict.fromkeys(CONTROL_TOKENS, types.CONTROL)
    tokens |= dict.fromkeys([*whole_words, " "], types.NORMAL)
    tokens |= {f"<0x{byte:02X}>": types.BYTE for byte in range(256)}
    ids = {token: index for index, token in enumerate(tokens)}
    meta = out.meta
    meta.add_tokenizer_model("llama")
    meta.add_token_list([token.replace(" ", SPACE_MARK) for token in tokens])
    meta.add_token_types(list(tokens.values()))
    meta.add_token_scores([0.0] * len(tokens))
    meta.add_unk_token_id(ids[UNKNOWN])
    meta.add_bos_token_id(ids[START])
    meta.add_eos_token_id(ids[END])
    meta.add_add_bos_token(False)
    meta.add_add_space_prefix(False)
    return ids


def add_transparent_llama(out: Sheet, embedding: Floats, head: Floats) -> None:
    """Add a one-block model whose block adds nothing: output depends on the last input only."""
    width, inner = embedding.shape[1], 64
    meta = out.meta
    meta.add_context_length(8192)
    meta.add_embedding_length(width)
    meta.add_block_count(1)
    meta.add_feed_forward_length(inner)
    meta.add_head_count(1)
    meta.add_head_count_kv(1)
    meta.add_key_length(inner)
    meta.add_value_length(inner)
    meta.add_rope_dimension_count(inner)
    meta.add_rope_freq_base(10000.0)
    meta.add_layer_norm_rms_eps(1e-5)
    out.put("token_embd.weight", embedding, Kind.F16)
    out.put("output.weight", head, Kind.F16)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        out.put(f"{name}.weight", ones(width))
    for name in ("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"):
        out.put(f"blk.0.{name}.weight", out.noise(inner, width), Kind.F16)
    for name in ("attn_output", "ffn_down"):
        out.put(f"blk.0.{name}.weight", zeros(width, inner), Kind.F16)


def write_llm(out: Sheet, reply: Sequence[str]) -> Percepts:
    """An input lights the axis numbered like the token that must follow it."""
    ids = add_byte_vocabulary(out, _SENTENCE + _DUPLEX_SENTENCE)
    axes = np.eye(len(ids), LLM_WIDTH, dtype=np.float32)
    opening = axes[ids[reply[0]]]
    embedding = np.tile(opening, (len(ids), 1))
    for script in (reply, ["<|speak|>", *_DUPLEX_SENTENCE, END, "<|chunk_eos|>"]):
        for token, successor in pairwise(script):
            embedding[ids[token]] = axes[ids[successor]]
    add_transparent_llama(out, embedding, axes)
    return Percepts(loud=axes[ids["<|listen|>"]], quiet=axes[ids["<|speak|>"]], image=opening)
