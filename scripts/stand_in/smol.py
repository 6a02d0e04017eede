"""A real, small language model: SmolLM2-135M-Instruct (Apache-2.0). It is too narrow to speak."""

import json
import math
from itertools import pairwise
from pathlib import Path

import gguf
import numpy as np

from omni_ascend.simulator.model.vocabulary import CONTROL_TOKENS, END, START
from stand_in.language import Percepts
from stand_in.sheet import Floats, Kind, Sheet, padded, zeros

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTH = 640  # 576 rounded up: the vision resampler needs a multiple of 128
MARKERS = [token for token in CONTROL_TOKENS if token not in (START, END)]
# SmolLM2 never saw the engine's markers, so each reads as a token it knows (default: a newline).
# The empty reasoning block that ends every prompt collapses into the newline it starts with.
THINK = "\n<think>\n\n</think>\n\n"
NEWLINE, SPACE = "\u010a", "\u0120"  # as a byte-level vocabulary spells them
ASCII_PIECES = {NEWLINE, SPACE, *map(chr, range(0x21, 0x7F))}
READS_AS = {
    THINK: NEWLINE,
    THINK + "<|tts_bos|>": NEWLINE,
    "<|audio_end|>": "Hello",
    "</image>": "Hello",
    "</slice>": "Hello",
    "<unit>": "Hello",
    "<|speak|>": END,
}
# After <|speak|>, invisible tokens spell the header that makes SmolLM2 take its turn.
TURN_HEADER = {
    f"<|header_{index}|>": token
    for index, token in enumerate([NEWLINE, "<|im_start|>", "ass", "istant", NEWLINE])
}


def download() -> Path:
    from huggingface_hub import hf_hub_download

    names = ("config.json", "tokenizer.json", "model.safetensors")
    paths = [Path(hf_hub_download(REPOSITORY, name)) for name in names]
    return paths[0].parent


def read_bf16_safetensors(path: Path) -> dict[str, Floats]:
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            raise ValueError(f"{path}: {name} is {entry['dtype']}, expected BF16")
        count = math.prod(entry["shape"])
        halves = np.frombuffer(raw, "<u2", count, start + entry["data_offsets"][0])
        tensors[name] = (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    return tensors


def interleave_rotary_rows(weight: Floats, head_width: int) -> Floats:
    """Put the two rows of each rotary pair side by side, as the `llama` architecture expects."""
    within_head = np.arange(head_width).reshape(2, -1).T.ravel()
    head_starts = np.arange(0, len(weight), head_width)
    return weight[np.add.outer(head_starts, within_head).ravel()]


def add_smol_vocabulary(out: Sheet, source: Path) -> dict[str, int]:
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    types, known = gguf.TokenType, tokenizer["model"]["vocab"]
    tokens = dict.fromkeys(sorted(known, key=known.get), types.NORMAL)
    tokens |= {added["content"]: types.CONTROL for added in tokenizer["added_tokens"]}
    tokens |= dict.fromkeys([*MARKERS, *READS_AS], types.CONTROL)
    tokens |= dict.fromkeys(TURN_HEADER, types.UNUSED)
    ids = {token: index for index, token in enumerate(tokens)}
    merges = tokenizer["model"]["merges"]
    meta = out.meta
    meta.add_tokenizer_model("gpt2")
    meta.add_tokenizer_pre("smollm")
    meta.add_token_list(list(tokens))
    meta.add_token_types(list(tokens.values()))
    meta.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    meta.add_bos_token_id(ids["<|im_start|>"])
    meta.add_eos_token_id(ids[END])
    meta.add_add_bos_token(False)
    return ids


def write_llm(out: Sheet, source: Path) -> Percepts:
    """SmolLM2, zero-padded, with full-duplex reflexes wired into the padding."""
    width, kind = WIDTH, Kind.F16
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    weights = read_bf16_safetensors(source / "model.safetensors")
    native, heads = config["hidden_size"], config["num_attention_heads"]
    head_width = native // heads
    # Padding lowers the mean square by `dilution`; the norms' gains and epsilon undo that.
    dilution = native / width
    meta = out.meta
    meta.add_context_length(8192)
    meta.add_embedding_length(width)
    meta.add_block_count(config["num_hidden_layers"])
    meta.add_feed_forward_length(config["intermediate_size"])
    meta.add_head_count(heads)
    meta.add_head_count_kv(config["num_key_value_heads"])
    meta.add_key_length(head_width)
    meta.add_value_length(head_width)
    meta.add_rope_dimension_count(head_width)
    meta.add_rope_freq_base(float(config["rope_theta"]))
    meta.add_layer_norm_rms_eps(config["rms_norm_eps"] * dilution)

    def norm_gain(name: str) -> Floats:
        return padded(weights[name] * np.float32(math.sqrt(dilution)), width)

    for block in range(config["num_hidden_layers"]):
        old, new = f"model.layers.{block}", f"blk.{block}"
        out.put(f"{new}.attn_norm.weight", norm_gain(f"{old}.input_layernorm.weight"))
        out.put(f"{new}.ffn_norm.weight", norm_gain(f"{old}.post_attention_layernorm.weight"))
        for part in "qkv":
            matrix = weights[f"{old}.self_attn.{part}_proj.weight"]
            if part != "v":
                matrix = interleave_rotary_rows(matrix, head_width)
            out.put(f"{new}.attn_{part}.weight", padded(matrix, len(matrix), width), kind)
        for part in ("gate", "up"):
            matrix = weights[f"{old}.mlp.{part}_proj.weight"]
            out.put(f"{new}.ffn_{part}.weight", padded(matrix, len(matrix), width), kind)
        for target, origin in (("attn_output", "self_attn.o_proj"), ("ffn_down", "mlp.down_proj")):
            matrix = weights[f"{old}.{origin}.weight"]
            out.put(f"{new}.{target}.weight", padded(matrix, width, matrix.shape[1]), kind)

    ids = add_smol_vocabulary(out, source)
    table = weights["model.embed_tokens.weight"]
    embedding = padded(table, len(ids), width)
    head = embedding.copy()
    # An average score is never sampled. Muting non-ASCII text keeps the model in the language
    # it knows and stops it from splitting a character, which aborts the engine's HTTP stream.
    muted = [i for token, i in ids.items() if i >= len(table) or not set(token) <= ASCII_PIECES]
    head[muted, :native] = table.mean(axis=0)
    aliases = dict.fromkeys(MARKERS, NEWLINE) | READS_AS | TURN_HEADER
    for token, familiar in aliases.items():
        embedding[ids[token]] = embedding[ids[familiar]]

    # No block reads or writes a padding axis, so a faint mark there reaches the head intact.
    spare_axes = iter(range(native, width))

    def force(vector: Floats, successor: str) -> None:
        axis = next(spare_axes)
        vector[axis] = 0.1
        head[ids[successor], axis] = 100.0

    loud, quiet, image = (embedding[ids[SPACE]].copy() for _ in range(3))
    force(loud, "<|listen|>")
    force(quiet, "<|speak|>")
    force(embedding[ids[END]], "<|chunk_eos|>")
    for token, successor in pairwise(["<|speak|>", *TURN_HEADER]):
        force(embedding[ids[token]], successor)
    final_gain = norm_gain("model.norm.weight")
    final_gain[native:] = 5000.0 * math.sqrt(dilution)

    out.put("output_norm.weight", final_gain)
    out.put("token_embd.weight", embedding, kind)
    out.put("output.weight", head, kind)
    return Percepts(loud, quiet, zeros(width), image)
