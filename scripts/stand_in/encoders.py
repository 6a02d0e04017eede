"""The audio and vision encoders."""

import math

import gguf
import numpy as np

from stand_in.language import Percepts
from stand_in.sheet import MEL_BINS, THIN, Kind, Sheet, padded, zeros

LOUD_RMS = 0.01  # audio above this level counts as somebody talking
LATE_FRAME = 1345  # of 50 a second: where the last tenth of a 27 s clip starts


def write_audio(out: Sheet, percepts: Percepts) -> None:
    """A Whisper-shaped level detector: channel 0 fires on loud frames, channel 1 on quiet ones.

    Channels 2 and 3 differ faintly in late frames, which most language models here ignore.
    """
    width, fft_bins, positions = 32, 201, 1500
    for key, value in (
        ("d_model", width), ("encoder_attention_heads", 1), ("encoder_layers", 1),
        ("n_mel", MEL_BINS), ("n_fft", fft_bins), ("max_source_positions", positions),
    ):  # fmt: skip
        out.meta.add_uint32(key, value)
    # With flat filters every mel bin holds (log10(150 * rms**2) + 4) / 4.
    out.meta.add_array("filters", [1 / fft_bins] * (MEL_BINS * fft_bins))
    threshold = (math.log10(150 * LOUD_RMS**2) + 4) / 4

    slopes = padded(np.array([100, -100], np.float32), width)
    detect, carry = zeros(width, MEL_BINS, 3), zeros(width, width, 3)
    detect[:, 0, 1] = slopes
    carry[:, :, 1] = np.eye(width)
    out.put("encoder.conv1.weight", detect, Kind.F16)
    out.put("encoder.conv1.bias", (-threshold * slopes).reshape(width, 1))
    out.put("encoder.conv2.weight", carry, Kind.F16)
    out.put("encoder.conv2.bias", zeros(width, 1))
    lateness = zeros(positions, width)
    lateness[LATE_FRAME:, 2:4] = 0.1, -0.1
    out.put("encoder.positional_embedding", lateness)

    block = "encoder.blocks.0"
    for name in (f"{block}.attn_ln", f"{block}.mlp_ln", "encoder.ln_post"):
        out.norm(name, width)
    for name in ("attn.query", "attn.value", "mlp.0"):
        out.layer(f"{block}.{name}", width, width)
    out.put(f"{block}.attn.key.weight", out.noise(width, width))
    for name in ("attn.out", "mlp.2"):
        out.layer(f"{block}.{name}", width, width, gain=0.0)

    lone_peak = math.sqrt(width - 1)  # what layer norm makes of a single active channel
    readings = np.eye(3, width) / lone_peak
    readings[2, 2:4] = 0.5, -0.5
    meanings = np.stack([percepts.loud, percepts.quiet, percepts.late], axis=1)
    out.put("audio_projector.linear1.weight", readings)
    out.put("audio_projector.linear1.bias", zeros(len(readings)))
    out.put("audio_projector.linear2.weight", meanings)
    out.put("audio_projector.linear2.bias", zeros(len(percepts.loud)))


def write_vision(out: Sheet, percepts: Percepts) -> None:
    """A random tower whose 64 outputs are the image percept plus a trace of the picture."""
    width, patch, queries, llm_width = 32, 56, 64, len(percepts.image)
    for key, value in (
        ("embedding_length", width), ("attention.head_count", 1), ("feed_forward_length", THIN),
        ("block_count", 1), ("projection_dim", 0), ("image_size", 448), ("patch_size", patch),
    ):  # fmt: skip
        out.meta.add_uint32(f"clip.vision.{key}", value)
    out.meta.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    out.meta.add_array("clip.vision.image_mean", [0.5] * 3)
    out.meta.add_array("clip.vision.image_std", [0.5] * 3)
    # Only llama-server asks for these two.
    out.meta.add_bool("clip.has_vision_encoder", True)
    out.meta.add_string("clip.projector_type", "resampler")
    out.meta.add_int32("clip.minicpmv_version", 100045)
    out.meta.add_uint32("clip.minicpmv_query_num", queries)

    out.layer("v.patch_embd", width, 3, patch, patch, kind=Kind.F16)
    out.put("v.position_embd.weight", out.noise(70 * 70, width))
    for name in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"):
        out.norm(name, width)
    for part in ("q", "k", "v", "out"):
        out.layer(f"v.blk.0.attn_{part}", width, width)
    out.layer("v.blk.0.ffn_up", THIN, width)
    out.layer("v.blk.0.ffn_down", width, THIN)

    out.put("resampler.pos_embed_k", zeros(1))  # required, never read
    out.put("resampler.query", out.noise(queries, THIN))
    out.norm("resampler.ln_q", THIN)
    out.layer("resampler.attn.q", llm_width, THIN)
    out.put("resampler.kv.weight", out.noise(llm_width, width))
    out.norm("resampler.ln_kv", llm_width)
    # These four must be square at the LLM's width; the identity survives 4 bits exactly.
    identity = gguf.quantize(np.eye(llm_width, dtype=np.float32), Kind.Q4_0)
    for name in ("attn.k", "attn.v", "attn.out", "proj"):
        out.meta.add_tensor(f"resampler.{name}.weight", identity, raw_dtype=Kind.Q4_0)
    for part in ("k", "v", "out"):
        out.put(f"resampler.attn.{part}.bias", zeros(llm_width))
    out.put("resampler.ln_post.weight", 0.01 * np.abs(percepts.image))
    out.put("resampler.ln_post.bias", percepts.image)
