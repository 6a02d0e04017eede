"""A language model that is a lookup table: each token has one successor.

The only exception is the first token of a reply, which one attention head can replace.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import gguf
import numpy as np

from omni_ascend.simulator.model.vocabulary import CONTROL_TOKENS, END, SPACE_MARK, START, UNKNOWN
from stand_in import replies
from stand_in.sheet import Floats, Kind, Sheet, ones, zeros

LLM_WIDTH = 4096  # the engine speaks only at this width
_HEAD_WIDTH = 64
_UNROTATED = (
    _HEAD_WIDTH - 1
)  # with our base, the last pair turns too slowly to tell positions apart
_ROPE_BASE = 1e9
# Axes beyond the vocabulary: the end of a prompt, sound late in a clip, and one for each trigger.
_PROMPT_END, _LATE_SOUND, _FIRST_TRIGGER = range(LLM_WIDTH - 64, LLM_WIDTH - 61)
_LATE_SOUND_GAIN = 400


@dataclass(frozen=True)
class Percepts:
    """The vectors that the encoders hand to the language model."""

    loud: Floats
    quiet: Floats
    late: Floats
    image: Floats


class Attention:
    """One head. It adds nothing until it is given something to look for."""

    def __init__(self, width: int) -> None:
        self.query, self.key, self.value = (zeros(_HEAD_WIDTH, width) for _ in range(3))
        self.output = zeros(width, _HEAD_WIDTH)
        self._channels = 0

    def look_for(self, axis: int, opening: int, gain: float = 1) -> None:
        """Make `opening` follow the prompt if any position has `axis` lit.

        After the norm a lit axis is about 45. Its score is then 50, and its value outweighs the
        usual successor four times. Other tokens attend evenly, and get too little to matter.
        """
        self.query[_UNROTATED, _PROMPT_END] = 0.4
        self.key[_UNROTATED, axis] = 0.5 * gain
        self.value[self._channels, axis] = 0.1 * gain
        self.output[opening, self._channels] = 1
        self._channels += 1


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


def add_llama(
    out: Sheet, embedding: Floats, head: Floats, attention: Attention | None = None
) -> None:
    """Add a one-block model. Without `attention`, its output depends on the last input only."""
    width = embedding.shape[1]
    attention = attention or Attention(width)
    meta = out.meta
    meta.add_context_length(8192)
    meta.add_embedding_length(width)
    meta.add_block_count(1)
    meta.add_feed_forward_length(_HEAD_WIDTH)
    meta.add_head_count(1)
    meta.add_head_count_kv(1)
    meta.add_key_length(_HEAD_WIDTH)
    meta.add_value_length(_HEAD_WIDTH)
    meta.add_rope_dimension_count(_HEAD_WIDTH)
    meta.add_rope_freq_base(_ROPE_BASE)
    meta.add_layer_norm_rms_eps(1e-5)
    # Zeros and ones survive 4 bits exactly.
    out.put("token_embd.weight", embedding, Kind.Q4_0)
    out.put("output.weight", head, Kind.Q4_0)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        out.put(f"{name}.weight", ones(width))
    for name, values in (
        ("attn_q", attention.query),
        ("attn_k", attention.key),
        ("attn_v", attention.value),
        ("attn_output", attention.output),
        ("ffn_gate", zeros(_HEAD_WIDTH, width)),
        ("ffn_up", zeros(_HEAD_WIDTH, width)),
        ("ffn_down", zeros(width, _HEAD_WIDTH)),
    ):
        out.put(f"blk.0.{name}.weight", values, Kind.F16)


def _whole_words() -> list[str]:
    """The same for every reply, so that one set of encoders fits every language model."""
    triggers = [trigger for trigger, _ in replies.TRIGGERED.values()]
    tokens = dict.fromkeys(chain(replies.DUPLEX_SENTENCE, *replies.REPLIES.values(), triggers))
    others = (END, replies.UNCOUNTED)
    words = [token for token in tokens if token not in others and not token.startswith("<0x")]
    words.insert(replies.UNCOUNTED_ID - len([UNKNOWN, *CONTROL_TOKENS]), replies.UNCOUNTED)
    return words


def write_llm(out: Sheet, reply_name: str, *, long_clips_degenerate: bool) -> Percepts:
    """An input lights the axis numbered like the token that must follow it."""
    ids = add_byte_vocabulary(out, _whole_words())
    axes = np.eye(LLM_WIDTH, dtype=np.float32)
    reply = replies.REPLIES[reply_name]
    triggered = list(replies.TRIGGERED.values()) if reply_name == "sentence" else []
    in_duplex = reply if reply_name in replies.BROKEN else [*replies.DUPLEX_SENTENCE, END]
    scripts = [reply, ["<|speak|>", *in_duplex], [END, "<|chunk_eos|>"]]

    opening = axes[ids[reply[0]]]
    embedding = np.tile(opening, (len(ids), 1))
    for script in scripts + [tokens for _, tokens in triggered]:
        for token, successor in pairwise(script):
            embedding[ids[token]] = axes[ids[successor]]
    for token in (*replies.spelled("\n"), "<|tts_bos|>"):
        embedding[ids[token], _PROMPT_END] = 1

    attention = Attention(LLM_WIDTH)
    for axis, (trigger, tokens) in enumerate(triggered, _FIRST_TRIGGER):
        embedding[ids[trigger], axis] = 1
        attention.look_for(axis, ids[tokens[0]])
    if long_clips_degenerate:
        (mark,) = replies.spelled("?")
        embedding[ids[mark]] = axes[ids[mark]]
        attention.look_for(_LATE_SOUND, ids[mark], _LATE_SOUND_GAIN)

    add_llama(out, embedding, axes[: len(ids)], attention)
    return Percepts(
        loud=axes[ids["<|listen|>"]],
        quiet=axes[ids["<|speak|>"]],
        late=axes[_LATE_SOUND],
        image=opening,
    )
