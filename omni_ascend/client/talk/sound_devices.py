"""The microphone and the loudspeaker, through PortAudio."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Literal

import numpy as np

from omni_ascend.errors import OmniError
from omni_ascend.media.mixing import Samples, in_blocks, in_range, resampled
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE, OUTPUT_RATE
from omni_ascend.reasons import Reason

SoundDevice = str | int | None
_BLOCK_SECONDS = 0.05
_LEAD_SECONDS = 0.2
# A virtual device has no clock, so we keep one. It runs fast, to never hold back a real device.
_CLOCK_SPEED = 1.01
_NAMES = {"input": "microphone", "output": "loudspeaker"}
_WITHOUT = {"input": "give talk a recording", "output": "save the speech with --output"}


class Microphone:
    """Opened at once, so that a missing one is known before an engine is taken."""

    def __init__(self, device: SoundDevice = None) -> None:
        self._stream = _open("input", device, INPUT_RATE)
        self._captured: SimpleQueue[Samples | OmniError | None] = SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._capture, daemon=True)

    def blocks(self) -> Iterator[Samples]:
        """16 kHz mono, from the first read on. Nothing is lost while the reader is held up."""
        self._thread.start()
        yield from resampled(self._received(), self._stream.samplerate, INPUT_RATE)

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self._stream.close()

    def _received(self) -> Iterator[Samples]:
        while (block := self._captured.get()) is not None:
            if isinstance(block, OmniError):
                raise block
            yield block

    def _capture(self) -> None:
        frames, due = int(self._stream.samplerate * _BLOCK_SECONDS), time.monotonic()
        try:
            self._stream.start()
            while not self._closing.wait(max(0, due - time.monotonic())):
                block, _ = self._stream.read(frames)
                self._captured.put(block.mean(axis=1, dtype=np.float32) / np.float32(2**15))
                due += _BLOCK_SECONDS / _CLOCK_SPEED
        except _sounddevice("input").PortAudioError as error:
            self._captured.put(_lost("input", error))
        self._captured.put(None)


class Player:
    """Plays 24 kHz mono float32 without ever holding up its caller."""

    def __init__(self, device: SoundDevice = None) -> None:
        self._stream = _open("output", device, OUTPUT_RATE)
        self._waiting: deque[Samples] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._error: OmniError | None = None
        self._thread = threading.Thread(target=self._play, daemon=True)
        self._thread.start()

    def write(self, pcm: bytes) -> None:
        if self._error:
            raise self._error
        samples = in_range(np.frombuffer(pcm, "<f4"))
        with self._changed:
            self._waiting.extend(in_blocks([samples], int(OUTPUT_RATE * _BLOCK_SECONDS)))
            self._changed.notify_all()

    def drop(self, keep_seconds: float = 0) -> None:
        with self._changed:
            while len(self._waiting) * _BLOCK_SECONDS > keep_seconds:
                self._waiting.pop()

    def wait_until_within(self, seconds: float) -> None:
        """Until no more than this much is left to play."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._error or len(self._waiting) * _BLOCK_SECONDS <= seconds
            )
        if self._error:
            raise self._error

    def close(self) -> None:
        """What the device already has is played out; the rest is dropped."""
        with self._changed:
            self._closing = True
            self._waiting.clear()
            self._changed.notify_all()
        self._thread.join()
        self._stream.stop()
        self._stream.close()

    def _paced(self) -> Iterator[Samples]:
        due = 0.0
        while True:
            time.sleep(max(0, due - _LEAD_SECONDS - time.monotonic()))
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if self._closing:
                    return
                block = self._waiting.popleft()
                self._changed.notify_all()
            due = max(due, time.monotonic()) + len(block) / OUTPUT_RATE / _CLOCK_SPEED
            yield block

    def _play(self) -> None:
        try:
            self._stream.start()
            for block in resampled(self._paced(), OUTPUT_RATE, self._stream.samplerate):
                frames = np.rint(in_range(block) * 32767).astype(np.int16)[:, np.newaxis]
                self._stream.write(frames.repeat(self._stream.channels, axis=1))
        except _sounddevice("output").PortAudioError as error:
            with self._changed:
                self._error = _lost("output", error)
                self._changed.notify_all()


def _sounddevice(kind: str) -> Any:
    try:
        import sounddevice
    except ImportError:
        raise OmniError(
            phrase(
                "Using the {names} needs the extra `mic`, which is not installed.",
                names=_NAMES[kind],
            ),
            phrase("Run `pip install sounddevice`, or {without}.", without=_WITHOUT[kind]),
            reason=Reason.NO_SOUND_LIBRARY,
        ) from None
    except OSError:
        raise OmniError(
            phrase(
                "Using the {names} needs the PortAudio library, which is not installed.",
                names=_NAMES[kind],
            ),
            phrase(
                "Run `apt install libportaudio2` or `yum install portaudio`, or {without}.",
                without=_WITHOUT[kind],
            ),
            reason=Reason.NO_SOUND_LIBRARY,
        ) from None
    return sounddevice


def _open(kind: Literal["input", "output"], device: SoundDevice, rate: int) -> Any:
    """In mono at `rate` if the device can, else as it likes."""
    library = _sounddevice(kind)
    stream_type = library.InputStream if kind == "input" else library.OutputStream
    if isinstance(device, str) and device.isdecimal():
        device = int(device)
    try:
        native = library.query_devices(device, kind)
        with suppress(library.PortAudioError):
            return stream_type(rate, device=device, channels=1, dtype="int16")
        channels = min(2, native[f"max_{kind}_channels"])
        return stream_type(native["default_samplerate"], None, device, channels, "int16")
    except (library.PortAudioError, ValueError) as error:
        usable = [one for one in library.query_devices() if one[f"max_{kind}_channels"]]
        listed = ", ".join(f"{one['index']} ({one['name']})" for one in usable)
        if not usable:
            cause = phrase("This machine has no {names}.", names=_NAMES[kind])
            fix = phrase(
                "Run the command with --url on a machine that has one, or {without}.",
                without=_WITHOUT[kind],
            )
        else:
            cause = phrase(
                "Cannot open the {names}: {args}.", names=_NAMES[kind], args=error.args[0]
            )
            fix = phrase("Choose one with --{kind}-device: {listed}.", kind=kind, listed=listed)
        raise OmniError(cause, fix, reason=Reason.NO_SOUND_DEVICE) from None


def _lost(kind: str, error: Exception) -> OmniError:
    return OmniError(
        phrase("The {names} stopped working: {args}.", names=_NAMES[kind], args=error.args[0]),
        "Check that it is still plugged in.",
        reason=Reason.NO_SOUND_DEVICE,
    )
