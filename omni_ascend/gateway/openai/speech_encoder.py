"""Speech in the form that a client asked for. Encoding runs off the event loop."""

import asyncio
import math
import struct
from contextlib import suppress
from functools import cached_property

import numpy as np

from omni_ascend.media.encode import AudioEncoder
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES

_WAV_HEADER_BYTES = 44
# The low 32 bits of the count of samples, in the block that starts every FLAC file.
_FLAC_LENGTH_AT = 22
# Whole 16-bit samples, and whole groups of base64, so that pieces join before or after decoding.
_PIECE_UNIT = 6


class SpeechEncoder:
    """What `feed` and `finish` return, joined, is the file.

    A file that is not `streamed` comes whole from `finish`, with its length in its header. FLAC is
    never streamed, because libsndfile cannot read one without a length.
    """

    def __init__(self, format: str, *, streamed: bool, speed: float = 1) -> None:
        self._format = "pcm" if format == "pcm16" else format
        self._streamed = streamed and format != "flac"
        self._speed = speed
        self._held = bytearray()
        self._samples = 0

    async def feed(self, pcm: bytes) -> bytes:
        await asyncio.to_thread(self._encode, pcm)
        ready = len(self._held) // _PIECE_UNIT * _PIECE_UNIT if self._streamed else 0
        piece = bytes(self._held[:ready])
        del self._held[:ready]
        return piece

    async def finish(self) -> bytes:
        await asyncio.to_thread(self._encode, None)
        data = self._held
        if self._format == "flac":
            struct.pack_into(">I", data, _FLAC_LENGTH_AT, self._samples)
        elif self._format == "wav" and not self._streamed:
            struct.pack_into("<I", data, 4, len(data) - 8)
            struct.pack_into("<I", data, _WAV_HEADER_BYTES - 4, len(data) - _WAV_HEADER_BYTES)
        return bytes(data)

    def _encode(self, pcm: bytes | None) -> None:
        """None ends the sound."""
        paced = (pcm or b"") if self._speed == 1 else self._tempo.change(pcm)
        self._samples += len(paced) // SAMPLE_BYTES
        self._held += self._encoder.feed(paced)
        if pcm is None:
            self._held += self._encoder.finish()

    @cached_property
    def _encoder(self) -> AudioEncoder:
        return AudioEncoder(self._format)

    @cached_property
    def _tempo(self) -> "_Tempo":
        return _Tempo(self._speed)


class _Tempo:
    """Faster or slower at the same pitch."""

    def __init__(self, speed: float) -> None:
        import av.filter

        self._graph = graph = av.filter.Graph()
        # One filter does well only between half and double speed.
        steps = [speed] if 0.5 <= speed <= 2 else [math.sqrt(speed)] * 2
        graph.link_nodes(
            graph.add_abuffer(sample_rate=OUTPUT_RATE, format="flt", layout="mono"),
            *(graph.add("atempo", str(step)) for step in steps),
            graph.add("abuffersink"),
        ).configure()

    def change(self, pcm: bytes | None) -> bytes:
        import av

        if pcm is None:
            self._graph.push(None)
        elif pcm:
            samples = np.frombuffer(pcm, "<f4")[np.newaxis]
            frame = av.AudioFrame.from_ndarray(samples, format="flt", layout="mono")
            frame.sample_rate = OUTPUT_RATE
            self._graph.push(frame)
        changed = bytearray()
        with suppress(BlockingIOError, EOFError):
            while True:
                changed += self._graph.pull().to_ndarray().tobytes()
        return bytes(changed)
