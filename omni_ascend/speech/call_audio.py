"""The sound of a call whose client only streams: seconds for the model, and an even flow back.

No I/O and no clock: the caller gives the time, in seconds.
"""

import math

from omni_ascend.protocol.turn import INPUT_RATE, OUTPUT_RATE, SAMPLE_BYTES, Clip

FRAME_SECONDS = 0.1
_CHUNK_BYTES = INPUT_RATE * SAMPLE_BYTES
_OUTPUT_BYTES_A_SECOND = OUTPUT_RATE * SAMPLE_BYTES
_FRAME_BYTES = round(FRAME_SECONDS * OUTPUT_RATE) * SAMPLE_BYTES
# The next sound is awaited for as long as the last one lasted, up to a limit, and a moment more.
_LONGEST_AWAITED_SECONDS = 3
_JITTER_SECONDS = 0.7
# A reply's first sound alone takes a second or two.
_TOLERATED_GAP_SECONDS = 3


class Chunker:
    """The model speaks only as it hears, so silence stands in for a client that stops sending."""

    def __init__(self) -> None:
        self._pcm = bytearray()
        # When `take` will fill up with silence.
        self.silence_due = math.inf

    @property
    def seconds(self) -> float:
        return len(self._pcm) / _CHUNK_BYTES

    def add(self, now: float, pcm: bytes) -> None:
        self._pcm += pcm
        awaited = min(len(pcm) / _CHUNK_BYTES, _LONGEST_AWAITED_SECONDS)
        self.silence_due = now + awaited + _JITTER_SECONDS

    def take(self, now: float) -> Clip | None:
        if len(self._pcm) < _CHUNK_BYTES:
            if now < self.silence_due:
                return None
            self.silence_due = now + 1
        second = bytes(self._pcm[:_CHUNK_BYTES]).ljust(_CHUNK_BYTES, b"\0")
        del self._pcm[:_CHUNK_BYTES]
        return Clip(second)

    def clear(self) -> None:
        self._pcm.clear()


class Playout:
    """Speech is held here until it is due, as a client cannot be told to drop what it has."""

    def __init__(self) -> None:
        self._pcm = bytearray()
        self._frames = 0
        self._text = ""
        # When the last of the text is due, and how many of its characters are due already.
        self._text_until = self._characters_due = 0.0
        self._gap, self._tell_from = 0.0, _TOLERATED_GAP_SECONDS

    @property
    def position(self) -> float:
        """The seconds given out so far."""
        return self._frames * FRAME_SECONDS

    @property
    def unplayed_seconds(self) -> float:
        return len(self._pcm) / _OUTPUT_BYTES_A_SECOND

    def add(self, pcm: bytes) -> None:
        self._pcm += pcm

    def add_text(self, text: str) -> None:
        """Text comes before its speech, which will take the next free second."""
        self._text += text
        self._text_until = self.position + self.unplayed_seconds + 1

    def clear(self) -> None:
        self._pcm.clear()
        self._text, self._characters_due = "", 0.0

    def next_text(self) -> str:
        """The share of the text that goes with the next frame.

        The engine writes once a second, but Pipecat ends a reply after 0.8 s without text.
        """
        frames_left = max(1, round((self._text_until - self.position) / FRAME_SECONDS))
        self._characters_due += (len(self._text) - self._characters_due) / frames_left
        count = round(self._characters_due)
        due, self._text = self._text[:count], self._text[count:]
        self._characters_due -= count
        return due

    def next_frame(self, *, speaking: bool) -> bytes:
        """Silence if there is no speech. That is a gap if the model is `speaking`."""
        frame = bytes(self._pcm[:_FRAME_BYTES])
        del self._pcm[:_FRAME_BYTES]
        self._frames += 1
        if speaking:
            self._gap += (_FRAME_BYTES - len(frame)) / _OUTPUT_BYTES_A_SECOND
        else:
            self._gap, self._tell_from = 0.0, _TOLERATED_GAP_SECONDS
        return frame.ljust(_FRAME_BYTES, b"\0")

    def gap_to_tell(self) -> float:
        """The seconds of gaps in this reply, once they are many and at each doubling; else 0."""
        if self._gap < self._tell_from:
            return 0
        self._tell_from *= 2
        return self._gap
