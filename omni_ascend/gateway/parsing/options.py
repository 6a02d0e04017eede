"""The fields that mean the same in several APIs."""

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.protocol.events import Done
from omni_ascend.protocol.turn import MAX_SLICES
from omni_ascend.protocol.wire import Json, write_notices

# The engine reads one picture with each chunk, so this many are tiled into one.
MOST_FRAMES = 4
_MOST_NAMED = 32


def read_call_config(config: Fields) -> dict[str, float]:
    found = {
        "force_listen_count": config.integer("force_listen_count", 0),
        "length_penalty": read_length_penalty(config),
        "listen_prob_scale": config.number("listen_prob_scale", 0, 100),
        "max_new_speak_tokens_per_chunk": config.integer("max_new_speak_tokens_per_chunk", 1, 200),
        "tts_temperature": config.number("tts_temperature", 0, 10),
    }
    return {key: value for key, value in found.items() if value is not None}


def read_length_penalty(fields: Fields) -> float | None:
    return fields.number("length_penalty", 0.01, 100)


def read_token_limit(fields: Fields, key: str, default: int) -> int | None:
    limit = fields.integer(key, -1)
    if limit is None:
        return default
    return None if limit == -1 else limit


def read_slices(fields: Fields) -> int | None:
    """None leaves it to us: still pictures are sliced, and frames are not."""
    if (wanted := fields.integer("max_slice_nums", -1, MAX_SLICES)) is None or wanted < 0:
        return None
    # Clients mean "no slicing" by 1, for which the engine would read the picture twice.
    return wanted if wanted > 1 else 0


def ignored_names(fields: Fields, *left_out: str) -> list[str]:
    """For a reply's `ignored`. Call it when all has been read."""
    return [*left_out, *fields.unread()][:_MOST_NAMED]


def unless_empty(**fields: object) -> Json:
    """Our additions to an API's replies are left out when they have nothing to say."""
    return {key: value for key, value in fields.items() if value}


def warnings_field(done: Done) -> Json:
    return unless_empty(warnings=write_notices(done.warnings))
