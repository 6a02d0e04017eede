"""Speech in the form that a client asked for. Encoding runs off the event loop."""

import asyncio
import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from omni_ascend.media.encode import AudioEncoder
from omni_ascend.protocol.turn import OUTPUT_RATE

# Whole 16-bit samples, and whole groups of base64, so that pieces join before or after decoding.
_PIECE_UNIT = 6


class SpeechEncoder:
    """An `AudioEncoder` that can change the speed.

    FLAC is never streamed, because libsndfile cannot read one without a length.
    """

    def __init__(self, format: str, *, streamed: bool, speed: float = 1) -> None:
        self._format = "pcm" if format == "pcm16" else format
        self._streamed = streamed and format != "flac"
        self._speed = speed
        self._held = bytearray()

    async def feed(self, pcm: bytes) -> bytes:
        await asyncio.to_thread(self._encode, pcm)
        ready = len(self._held) // _PIECE_UNIT * _PIECE_UNIT
        piece = bytes(self._held[:ready])
        del self._held[:ready]
        return piece

    async def finish(self) -> bytes:
        await asyncio.to_thread(self._encode, None)
        return bytes(self._held)

    def _encode(self, pcm: bytes | None) -> None:
        """None ends the sound."""
        paced = (pcm or b"") if self._speed == 1 else self._tempo.change(pcm)
        self._held += self._encoder.feed(paced)
        if pcm is None:
            self._held += self._encoder.finish()

    @cached_property
    def _encoder(self) -> AudioEncoder:
        return AudioEncoder(self._format, streamed=self._streamed)

    @cached_property
    def _tempo(self) -> "Tempo":
        return Tempo(self._speed)


class Tempo:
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
