"""The input audio buffer, and the speech that is found in it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from omni_ascend.errors import RefusedError
from omni_ascend.gateway.voice_sessions.audio_formats import AudioFormat, AudioInput
from omni_ascend.media.mixing import Samples
from omni_ascend.media.vad import VoiceDetector
from omni_ascend.protocol.turn import INPUT_RATE, SAMPLE_BYTES
from omni_ascend.reasons import Reason
from omni_ascend.speech.turn_detection import Detection, DetectionRules, TurnDetector

Result = TypeVar("Result")
# One thread for all sessions. Each gives it a little at a time, so none waits long for it.
_DETECTING = ThreadPoolExecutor(1, thread_name_prefix="voice-detector")
_SLICE_SECONDS = 0.5
# While nobody speaks, this much is kept: for the padding, and for a commit by hand.
_KEPT_SAMPLES = 31 * INPUT_RATE


class InputBuffer:
    """Positions count the session's samples at 16 kHz."""

    def __init__(self, most_seconds: int) -> None:
        self._most_seconds = most_seconds
        self._sound = AudioInput(AudioFormat())
        self._rough = AudioInput(AudioFormat(), rough=True)
        # Decoded only when it is needed, since each call costs more than 20 ms of sound do.
        self._undecoded = bytearray()
        self._buffer = bytearray()
        self._buffer_start = 0
        self._voices: VoiceDetector | None = None
        self._turns: TurnDetector | None = None
        self._unjudged: list[Samples] = []
        self._rough_end = 0
        self._is_new_stream = True

    def size_with(self, appended: int = 0) -> int:
        """The bytes that it holds once `appended` more have come and all are decoded."""
        seconds = self._sound.format.seconds(len(self._undecoded) + appended)
        return len(self._buffer) + int(seconds * INPUT_RATE) * SAMPLE_BYTES

    @property
    def hears_speech(self) -> bool:
        return bool(self._turns and self._turns.start is not None)

    @property
    def _end(self) -> int:
        return self._buffer_start + len(self._buffer) // SAMPLE_BYTES

    @property
    def _received(self) -> int:
        """While turns are detected. `_end` lags it by what the resampler holds."""
        return self._rough_end + int(self._sound.format.seconds(len(self._undecoded)) * INPUT_RATE)

    async def configure(self, audio_format: AudioFormat, rules: DetectionRules | None) -> None:
        """Without `rules`, only the client ends a turn. What is in the buffer stays."""
        if rules and not self._voices:
            self._voices = await _on_detector_thread(VoiceDetector)
        if audio_format != self._sound.format:
            self._flush()
            self._sound = AudioInput(audio_format)
            self._rough = AudioInput(audio_format, rough=True)
        if rules and self._turns:
            self._turns.rules = rules
        else:
            self._restart(rules)

    def check_room(self, appended: int) -> None:
        seconds = self.size_with(appended) / SAMPLE_BYTES / INPUT_RATE
        if not self._turns and seconds > self._most_seconds:
            raise RefusedError(
                f"The buffer would hold {seconds:.1f} s of sound; the limit is "
                f"{self._most_seconds} s (--max-audio-seconds).",
                "Commit it or clear it.",
                reason=Reason.AUDIO_TOO_LONG,
            )

    async def append(self, data: bytes) -> AsyncIterator[Detection]:
        """After `check_room`. `take` the sound of each turn as it is reported."""
        audio_format = self._sound.format
        size = round(audio_format.rate * _SLICE_SECONDS) * audio_format.sample_bytes
        for start in range(0, len(data), size):
            if start:
                await asyncio.sleep(0)
            self._undecoded += data[start : start + size]
            if len(self._undecoded) >= size:
                self._decode()
            if self._turns and self._received >= self._turns.next_decision:
                for found in self._turns.feed(await self._judge()):
                    yield found
                if self._turns.start is None:
                    self._drop_before(self._turns.position - _KEPT_SAMPLES)

    def take(self, start: int, end: int) -> Samples:
        self._drop_before(start)
        taken = self._buffer[: max(end - self._buffer_start, 0) * SAMPLE_BYTES]
        self._drop_before(end)
        return np.frombuffer(taken, np.float32)

    def take_all(self) -> Samples:
        """From the start of the speech, if some is going on."""
        self._flush()
        samples = self.take((self._turns.start or 0) if self._turns else 0, self._end)
        self._restart(self._turns.rules if self._turns else None)
        return samples

    def expect_speech_in(self, seconds: float | None) -> None:
        """The idle timeout runs from then. None stops it."""
        if self._turns:
            position = None if seconds is None else self._received + round(seconds * INPUT_RATE)
            self._turns.expect_speech_from(position)

    def _restart(self, rules: DetectionRules | None) -> None:
        self._flush()
        self._rough.finish()
        longest = self._most_seconds * INPUT_RATE
        self._turns = TurnDetector(rules, self._end, longest) if rules else None
        self._unjudged, self._rough_end, self._is_new_stream = [], self._end, True

    def _decode(self) -> None:
        data, self._undecoded = bytes(self._undecoded), bytearray()
        self._buffer += self._sound.feed(data).tobytes()
        if self._turns:
            self._unjudged.append(samples := self._rough.feed(data))
            self._rough_end += len(samples)

    def _flush(self) -> None:
        self._decode()
        self._buffer += self._sound.finish().tobytes()

    async def _judge(self) -> list[float]:
        self._decode()
        samples, self._unjudged = np.concatenate(self._unjudged), []
        is_new, self._is_new_stream = self._is_new_stream, False
        return await _on_detector_thread(partial(self._probabilities, samples, is_new))

    def _probabilities(self, samples: Samples, is_new_stream: bool) -> list[float]:
        assert self._voices
        if is_new_stream:
            self._voices.reset()
        return list(self._voices.feed(samples).tolist())

    def _drop_before(self, position: int) -> None:
        count = max(min(position, self._end) - self._buffer_start, 0)
        del self._buffer[: count * SAMPLE_BYTES]
        self._buffer_start += count


async def _on_detector_thread(work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_DETECTING, work)
