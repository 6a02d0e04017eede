"""The settings of a full-duplex call, as any client gives them."""

from omni_ascend.gateway.transport.fields import Fields

# The engine reads one picture with each chunk, so this many are tiled into one.
MOST_FRAMES = 4


def read_call_config(config: Fields) -> dict[str, float]:
    found = {
        "force_listen_count": config.integer("force_listen_count", 0),
        "length_penalty": config.number("length_penalty", 0.01, 100),
        "listen_prob_scale": config.number("listen_prob_scale", 0, 100),
        "max_new_speak_tokens_per_chunk": config.integer("max_new_speak_tokens_per_chunk", 1, 200),
        "tts_temperature": config.number("tts_temperature", 0, 10),
    }
    return {key: value for key, value in found.items() if value is not None}
