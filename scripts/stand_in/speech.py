"""The models that turn text into sound. The sound is soft noise."""

import numpy as np

from stand_in.language import LLM_WIDTH, add_byte_vocabulary, add_llama
from stand_in.sheet import MEL_BINS, THIN, Kind, Sheet, ones, zeros

# Sizes and ids that are compiled into the engine.
TTS_WIDTH = 768
TTS_TEXT_ROWS = 152064
TTS_CODES = 6562  # the last code means "stop"
TTS_AUDIO_BOS = 151687
TTS_CODES_PER_CHUNK = 26
FLOW_WIDTH, FLOW_HEADS, FLOW_HEAD_WIDTH, FLOW_BLOCKS, FLOW_STEPS = 512, 8, 64, 16, 5
SPEAKER_WIDTH = 192


def write_projector(out: Sheet, prefix: str = "") -> None:
    out.layer(f"{prefix}linear1", TTS_WIDTH, LLM_WIDTH, kind=Kind.F16)
    out.layer(f"{prefix}linear2", TTS_WIDTH, TTS_WIDTH, kind=Kind.F16)


def write_tts(out: Sheet, count: int) -> None:
    """For any piece of text, go through `count` audio codes and stop."""
    unused = zeros(len(add_byte_vocabulary(out)), TTS_WIDTH)
    add_llama(out, unused, unused)
    write_projector(out, "projector_semantic.")

    text = np.zeros((TTS_TEXT_ROWS, TTS_WIDTH), np.float16)
    codes, head = zeros(TTS_CODES, TTS_WIDTH), zeros(TTS_WIDTH, TTS_CODES)
    stop_axis = count
    text[TTS_AUDIO_BOS, 0] = 1
    for code in range(count):
        head[code, code] = 2
        codes[code, code + 1] = 1
    codes[count:, stop_axis] = 1
    head[stop_axis, TTS_CODES - 1] = 2
    out.put("emb_text.weight", text, Kind.F16)
    out.put("emb_code.0.weight", codes, Kind.F16)
    out.put("head_code.0.weight", head, Kind.F16)


def write_flow_encoder(out: Sheet) -> None:
    width = FLOW_WIDTH
    for name in ("embed", "up_embed"):
        out.layer(f"{name}.out.0", width, width, kind=Kind.F16)
        out.norm(f"{name}.out.1", width)
    out.layer("pre_lookahead_layer.conv1", width, width, 4)
    out.layer("pre_lookahead_layer.conv2", width, width, 3)
    out.layer("up_layer.conv", width, width, 5)
    for block in [f"encoders.{i}" for i in range(6)] + [f"up_encoders.{i}" for i in range(4)]:
        out.norm(f"{block}.norm_mha", width)
        out.norm(f"{block}.norm_ff", width)
        for part in ("q", "k", "v", "out"):
            out.layer(f"{block}.self_attn.linear_{part}", width, width, kind=Kind.Q8_0)
        out.put(f"{block}.self_attn.linear_pos.weight", out.noise(width, width), Kind.Q8_0)
        for part in "uv":
            out.put(f"{block}.self_attn.pos_bias_{part}", zeros(FLOW_HEADS, FLOW_HEAD_WIDTH))
        out.layer(f"{block}.feed_forward.w_1", THIN, width)
        out.layer(f"{block}.feed_forward.w_2", width, THIN)
    out.norm("after_norm", width)


def write_flow_matching(out: Sheet) -> None:
    width = FLOW_WIDTH
    out.layer("estimator.t_embedder.mlp.0", THIN, 256)
    out.layer("estimator.t_embedder.mlp.2", width, THIN)
    out.layer("estimator.in_proj", width, 4 * MEL_BINS)
    for index in range(FLOW_BLOCKS):
        block = f"estimator.blocks.{index}"
        out.layer(f"{block}.adaLN_modulation.1", 9 * width, width, kind=Kind.Q4_0, gain=0.1)
        for part in ("to_q", "to_k", "to_v", "proj"):
            out.layer(f"{block}.attn.{part}", width, width, kind=Kind.Q8_0)
        for part in ("q_norm", "k_norm"):
            out.norm(f"{block}.attn.{part}", FLOW_HEAD_WIDTH)
        for part in ("1", "6"):
            out.layer(f"{block}.conv.block.{part}", width, width, 3, kind=Kind.F16)
        out.norm(f"{block}.conv.block.3", width)
        out.layer(f"{block}.mlp.fc1", THIN, width)
        out.layer(f"{block}.mlp.fc2", width, THIN)
    out.layer(
        "estimator.final_layer.adaLN_modulation.1", 2 * width, width, kind=Kind.Q4_0, gain=0.1
    )
    out.layer("estimator.final_layer.linear", MEL_BINS, width)


def write_flow_extra(out: Sheet) -> None:
    out.put("input_embedding.weight", out.noise(TTS_CODES - 1, FLOW_WIDTH), Kind.Q8_0)
    out.layer("spk_embed_affine_layer", MEL_BINS, SPEAKER_WIDTH)
    out.layer("encoder_proj", MEL_BINS, FLOW_WIDTH)


def write_vocoder(out: Sheet) -> None:
    width, spectrum = 2, 18  # nine magnitudes and nine phases

    def residual_block(name: str, kernel: int) -> None:
        for side in (1, 2):
            for step in range(3):
                out.layer(f"{name}.convs{side}.{step}", width, width, kernel, gain=0.1)
                out.put(f"{name}.activations{side}.{step}.alpha", ones(width))

    for step in range(5):
        out.layer(f"f0_predictor.condnet.{2 * step}", width, width if step else MEL_BINS, 3)
    out.layer("f0_predictor.classifier", 1, width)
    out.layer("m_source.l_linear", 1, 9)
    out.layer("conv_pre", width, MEL_BINS, 7)
    for stage, (up, down, source) in enumerate([(16, 30, 7), (11, 6, 7), (7, 1, 11)]):
        out.layer(f"ups.{stage}", width, width, up, gain=2.0)
        out.layer(f"source_downs.{stage}", width, spectrum, down)
        residual_block(f"source_resblocks.{stage}", source)
        for index, kernel in enumerate((3, 7, 11)):
            residual_block(f"resblocks.{3 * stage + index}", kernel)
    out.layer("conv_post", spectrum, width, 7, gain=0.3)  # a low gain keeps the noise soft


def write_prompt_cache(out: Sheet) -> None:
    """An empty voice. Its length is also the attention window, so short means fast."""
    frames, key_and_value, slots = 2, 2 * FLOW_HEAD_WIDTH, FLOW_STEPS * FLOW_BLOCKS
    out.meta.add_int32("mtmd.prompt_cache.n_timesteps", FLOW_STEPS)
    out.meta.add_float32("mtmd.prompt_cache.temperature", 1.0)
    for name, values in (
        ("spk_cb", ones(1, SPEAKER_WIDTH)),
        ("conformer_cnn_cache", zeros(1, 6, FLOW_WIDTH)),
        ("conformer_att_cache", zeros(10, FLOW_HEADS, frames, key_and_value)),
        ("estimator_cnn_cache", zeros(2, slots, 2, 2 * FLOW_WIDTH)),
        ("estimator_att_cache", zeros(2, slots * FLOW_HEADS, frames, key_and_value)),
    ):
        out.put(f"prompt_cache.{name}", values)
