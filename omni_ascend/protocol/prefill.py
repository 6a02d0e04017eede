"""The body of one call to the engine's prefill route, and the file that it names."""

import struct

from omni_ascend.protocol.turn import INPUT_RATE, SAMPLE_BYTES, Clip, Picture
from omni_ascend.protocol.wire import Json

PREFILL_ROUTE = "/v1/stream/prefill"
# Fails until the models are loaded.
CONFIG_ROUTE = "/v1/stream/update_session_config"
# Time for the engine's reading thread to wake after a prefill; it need not finish.
WAKE_SECONDS = 0.3
_IEEE_FLOAT = 3


def prefill_request(
    segment: str | Clip | Picture | None, path: str, *, header: bool = False, max_slices: int = 0
) -> tuple[Json, bytes | None]:
    """With `header`, the call writes the system turn and `segment` is its voice sample."""
    body: Json = {"audio_path_prefix": "", "cnt": 0 if header else 1}
    if isinstance(segment, Clip):
        return body | {"audio_path_prefix": path}, _float_wav(segment)
    if isinstance(segment, Picture):
        slices = {"max_slice_nums": max_slices} if max_slices else {}
        return body | {"img_path_prefix": path, **slices}, segment.jpeg
    return body | ({"text": segment} if segment else {}), None


def warm_up_requests() -> list[Json]:
    """A prompt with no reply. Without one, a new engine answers before it has read its input."""
    return [prefill_request(None, "", header=True)[0], prefill_request("hi", "")[0]]


def _float_wav(audio: Clip) -> bytes:
    size, byte_rate = len(audio.pcm), INPUT_RATE * SAMPLE_BYTES
    layout = struct.pack("<IHHIIHH", 16, _IEEE_FLOAT, 1, INPUT_RATE, byte_rate, SAMPLE_BYTES, 32)
    header = struct.pack("<4sI4s4s", b"RIFF", 36 + size, b"WAVE", b"fmt ") + layout
    return header + struct.pack("<4sI", b"data", size) + audio.pcm
