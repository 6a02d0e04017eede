"""Sound that a program hands over as it happens, through an iterator or a queue."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Full, Queue, SimpleQueue
from typing import Any

import numpy as np

from omni_ascend.client.cancellation import inheriting
from omni_ascend.client.chat.inputs import Audio
from omni_ascend.errors import UsageError
from omni_ascend.media.audio import from_array
from omni_ascend.media.mixing import Samples, check_layout, resampled
from omni_ascend.protocol.turn import INPUT_RATE

# The model speaks only in answer to sound, so a source that is this late counts as silent.
_STALL_SECONDS = 1.5
_STEP_SECONDS = 0.1


def is_live(source: object) -> bool:
    given = source.source if isinstance(source, Audio) else source
    # An open file is an iterator too.
    return isinstance(given, Iterator | Queue | SimpleQueue) and not hasattr(given, "read")


class LiveSamples:
    def __init__(self, audio: object) -> None:
        if not isinstance(audio, Audio) or not audio.rate:
            raise UsageError("Live samples need their rate.", "Write Audio(blocks, rate=16000).")
        check_layout("The live sound", audio.rate, 1)
        self._source: Any = audio.source
        self._rate = audio.rate
        self._closing = threading.Event()
        self._pulled: Queue[object] = Queue(1)
        self._puller = threading.Thread(target=inheriting(self._pull), daemon=True)

    def blocks(self) -> Iterator[Samples]:
        """16 kHz mono. The source is not touched before the first read."""
        return resampled(self._without_gaps(), self._rate, INPUT_RATE)

    def close(self) -> None:
        self._closing.set()

    def _without_gaps(self) -> Iterator[Samples]:
        arrivals = self._source
        if isinstance(arrivals, Iterator):
            arrivals = self._pulled
            self._puller.start()
        silence = np.zeros(round(self._rate * _STEP_SECONDS), np.float32)
        heard_until, patience = time.monotonic(), _STALL_SECONDS
        while not self._closing.is_set():
            try:
                given = arrivals.get(timeout=max(0, heard_until + patience - time.monotonic()))
            except Empty:
                block, patience = silence, _STEP_SECONDS
            else:
                if given is None:
                    return
                if isinstance(given, Exception):
                    raise given
                block, patience = _mono(given), _STALL_SECONDS
            heard_until += len(block) / self._rate
            yield block

    def _pull(self) -> None:
        """On a thread, since a wait for an iterator cannot be timed."""
        try:
            for block in self._source:
                # Converted now, in case the iterator fills the same array again.
                if not self._hand_over(_mono(block)):
                    return
            self._hand_over(None)
        except Exception as error:
            self._hand_over(error)

    def _hand_over(self, item: object) -> bool:
        while not self._closing.is_set():
            with suppress(Full):
                self._pulled.put(item, timeout=_STEP_SECONDS)
                return True
        return False


def _mono(block: Any) -> Samples:
    if isinstance(block, bytes | bytearray):
        raise UsageError(
            "A block of live sound is bytes, which do not say what kind of samples they hold.",
            'Give an array, such as numpy.frombuffer(block, "<i2").',
        )
    if not np.size(block):
        return np.zeros(0, np.float32)
    # Not resampled here: block by block, that would click at each joint.
    return from_array(block, INPUT_RATE, name="A block of live sound")
