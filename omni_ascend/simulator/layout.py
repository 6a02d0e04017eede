"""Where the engine looks for its files: beside the LLM file, and under the working folder."""

LLM = "MiniCPM-o-4_5-F16.gguf"
AUDIO = "audio/MiniCPM-o-4_5-audio-F16.gguf"
VISION = "vision/MiniCPM-o-4_5-vision-F16.gguf"
TTS = "tts/MiniCPM-o-4_5-tts-F16.gguf"
PROJECTOR = "tts/MiniCPM-o-4_5-projector-F16.gguf"
VOCODER = tuple(
    f"token2wav-gguf/{name}.gguf"
    for name in ("encoder", "flow_matching", "flow_extra", "hifigan2", "prompt_cache")
)

ASSETS = "tools/omni/assets"
DEFAULT_VOICE = f"{ASSETS}/default_ref_audio/default_ref_audio.wav"
PROMPT_BUNDLE = tuple(
    f"{ASSETS}/default_ref_audio/{name}.bin"
    for name in ("spk_f32", "prompt_tokens_i32", "prompt_mel_btc_f32")
)
