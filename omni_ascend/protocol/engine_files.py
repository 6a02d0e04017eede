"""What passes between us and an engine as files: the input of a prefill, and spoken replies."""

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
    segment: str | Clip | Picture | None, path: str, *, header: bool = False
) -> tuple[Json, bytes | None]:
    """With `header`, the call writes the system turn and `segment` is its voice sample."""
    body: Json = {"audio_path_prefix": "", "cnt": 0 if header else 1}
    if isinstance(segment, Clip):
        return body | {"audio_path_prefix": path}, _float_wav(segment)
    if isinstance(segment, Picture):
        slices = {"max_slice_nums": segment.max_slices} if segment.slices else {}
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


DONE_FLAG = "generation_done.flag"
PIECES = "wav_*.wav"
# A full-duplex call has no folders for its rounds.
CALL_FOLDER = "tts_wav"
ANY_ROUND = "round_*/tts_wav"
# Under the engine's TMPDIR, with a folder for each WebSocket session.
SESSIONS = "omni_ws"


def round_folder(round_number: int) -> str:
    return f"round_{round_number:03d}/tts_wav"


def first_piece(round_number: int) -> int:
    return 1000 * round_number


def piece_name(number: int) -> str:
    return f"wav_{number}.wav"
