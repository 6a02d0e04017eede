"""The speech thread: a soft tone for as long as the text would take, and the files it leaves."""

import math
import queue
import threading
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from omni_ascend.simulator.control.script import ScriptedSound
from omni_ascend.simulator.model.audio import pcm16_wav, tone
from omni_ascend.simulator.process import log

RATE = 24000
SAMPLES_PER_CHARACTER = 960
_SAMPLES_PER_CODE = RATE // 25
PADDING_SAMPLES = 3 * _SAMPLES_PER_CODE  # what the vocoder makes of an empty reply
_HERTZ = 300
_SHORT_SAMPLES = RATE // 50


@dataclass(frozen=True)
class Phrase:
    samples: int
    sound: ScriptedSound
    folder: Path
    first_number: int  # of the turn's WAV files
    is_last: bool


class SpeechContext:
    """The speech model's positions during one reply. Nothing slides them."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._used = 0

    def fit(self, chunk: int, tokens: int, samples: int) -> int:
        """How many of a chunk's samples are spoken. Its tokens and a start marker go in first."""
        if self._used + tokens + 1 > self._capacity:
            log.plain(
                "prefill_with_emb_tts : failed to eval TTS embeddings. "
                f"pos 0/{tokens + 1} (batch size 2048, n_past {self._used})"
            )
            log.plain("TTS Simplex: prefill_with_emb_tts failed")
            log.plain(f"TTS Local: failed for chunk {chunk}")
            return 0
        self._used += tokens + 1
        codes = samples // _SAMPLES_PER_CODE
        if codes > (room := self._capacity - self._used):
            log.plain(f"TTS Simplex: sample_tts_token failed at step {room}")
            codes = room
        self._used += codes
        return codes * _SAMPLES_PER_CODE


class Speaker:
    """Speaks in pieces of one second, and holds back the rest until a turn's last phrase."""

    def __init__(self, real_time_factor: float, deliver: Callable[[bytes], None]) -> None:
        self._real_time_factor, self._deliver = real_time_factor, deliver
        self._phrases: queue.SimpleQueue[Phrase | None] = queue.SimpleQueue()
        self._stopping = False
        self._held = self._written = 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def say(self, phrase: Phrase) -> None:
        self._phrases.put(phrase)

    def stop(self) -> None:
        """Drop what is queued, and wait for the piece that is being made."""
        self._stopping = True
        self._phrases.put(None)
        self._thread.join()

    def _run(self) -> None:
        while (phrase := self._phrases.get()) and not self._stopping:
            if phrase.sound is ScriptedSound.SHORT:
                self._held = _SHORT_SAMPLES
            elif phrase.sound is not ScriptedSound.NONE:
                self._held += phrase.samples
            while self._held >= (1 if phrase.is_last else RATE + 1) and not self._stopping:
                self._make_piece(phrase, min(self._held, RATE))
            if phrase.is_last and not self._stopping:
                last = phrase.first_number + self._written - 1 if self._written else 0
                flag = phrase.folder / "generation_done.flag"
                leave_file(flag, f"{last}\n".encode())
                log.note(f"T2W线程: 写入结束标记 {flag} (last_wav={last})")
                self._written = 0

    def _make_piece(self, phrase: Phrase, samples: int) -> None:
        time.sleep(samples / RATE * self._real_time_factor)
        piece = _second(phrase.sound)[:samples]
        self._deliver(piece.tobytes())
        name = f"wav_{phrase.first_number + self._written}.wav"
        leave_file(phrase.folder / name, pcm16_wav(piece, RATE))
        self._held -= samples
        self._written += 1


@cache
def _second(sound: ScriptedSound) -> "array[float]":
    if sound in (ScriptedSound.SILENT, ScriptedSound.NAN):
        return array("f", [math.nan if sound is ScriptedSound.NAN else 0]) * RATE
    return tone(_HERTZ, RATE, RATE)


def leave_file(path: Path, content: bytes) -> bool:
    """False if the file could not be written whole. The engine carries on, and logs nothing."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError:
        return False
    return True
