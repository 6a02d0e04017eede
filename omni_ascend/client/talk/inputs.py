"""The caller's side of a live conversation, one second at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from omni_ascend.client.chat.inputs import Audio, File, Video, as_source, pixel_limit
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.errors import UsageError
from omni_ascend.media.mixing import Samples, in_blocks
from omni_ascend.media.parts import has_video, video_seconds
from omni_ascend.protocol import turn
from omni_ascend.protocol.duplex import Chunk

_CHUNK_BYTES = turn.INPUT_RATE * turn.SAMPLE_BYTES
# -40 dBFS: above the noise of a quiet room, below a voice.
_VOICE_POWER = 1e-4
SILENCE = Chunk(turn.SILENT_SECOND)


def file_chunks(source: Audio | Video | File) -> Iterator[Chunk]:
    """The first is read at once, so that a bad file is refused before an engine is taken."""
    if not isinstance(source, Audio | Video) and has_video(as_source(source)):
        source = Video(source)
    chunks: Iterator[Chunk]
    if isinstance(source, Video):
        if source.fps != 1:
            raise UsageError("A call takes one frame a second.", "Leave `fps` out.")
        file = as_source(source.source)
        seconds = video_seconds(file, max_pixels=pixel_limit(), span=source.span)
        chunks = (_chunk(sound, frame) for frame, sound in seconds)
    else:
        chunks = sound_chunks(Recording(source).blocks())
    return chain([next(chunks)], chunks)


def sound_chunks(blocks: Iterable[Samples]) -> Iterator[Chunk]:
    return map(_chunk, in_blocks(blocks, turn.INPUT_RATE))


def has_voice(chunk: Chunk) -> bool:
    tenths = np.frombuffer(chunk.audio.pcm, "<f4").reshape(10, -1)
    return bool(tenths.var(axis=1).max() > _VOICE_POWER)


def _chunk(sound: Samples | None, frame: turn.Picture | None = None) -> Chunk:
    pcm = b"" if sound is None else np.asarray(sound, "<f4").tobytes()
    return Chunk(turn.Clip(pcm.ljust(_CHUNK_BYTES, b"\0")), frame)
