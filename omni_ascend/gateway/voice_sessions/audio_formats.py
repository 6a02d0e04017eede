"""Headerless mono sound as voice clients stream it, PCM16 or G.711, to and from the model's."""

import io
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.media.mixing import Samples, in_range
from omni_ascend.protocol.turn import INPUT_RATE, OUTPUT_RATE
from omni_ascend.protocol.wire import Json
from omni_ascend.reasons import Reason

_PCM = "audio/pcm"
# With libsndfile's name for each.
_G711 = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
_G711_RATE = 8000
_FULL_SCALE = 2**15
_NO_SAMPLES: Samples = np.zeros(0, np.float32)


@dataclass(frozen=True)
class AudioFormat:
    type: str = _PCM
    rate: int = 24_000

    @property
    def sample_bytes(self) -> int:
        return 2 if self.type == _PCM else 1

    def seconds(self, size: int) -> float:
        """How long `size` bytes last."""
        return size / self.sample_bytes / self.rate

    def size(self, milliseconds: float) -> int:
        """The bytes of the whole samples that last so long."""
        return round(milliseconds * self.rate / 1000) * self.sample_bytes

    def describe(self) -> Json:
        return {"type": self.type, "rate": self.rate} if self.type == _PCM else {"type": self.type}


def read_format(fields: Fields, pcm_rates: Collection[int] = (24_000,)) -> AudioFormat:
    """`fields` is an object such as `{"type": "audio/pcm", "rate": 24000}`."""
    kind = fields.choice("type", (_PCM, *_G711), _PCM)
    rates, usual = (pcm_rates, AudioFormat.rate) if kind == _PCM else ((_G711_RATE,), _G711_RATE)
    rate = fields.integer("rate", 1) or usual
    if rate not in rates:
        fix = f"{kind} is taken at {' or '.join(map(str, rates))} Hz."
        raise fields.refuse("rate", f"is {rate}.", fix, Reason.UNSUPPORTED_VALUE)
    return AudioFormat(kind, rate)


class AudioInput:
    """A client's stream as 16 kHz float32. A piece may end inside a sample.

    Good resampling holds back up to 40 ms, or 120 ms of G.711. `rough` holds back nothing, and is
    good enough to detect speech in.
    """

    def __init__(self, format: AudioFormat, *, rough: bool = False) -> None:
        self.format = format
        self._resampler = _Resampler(format.rate, INPUT_RATE, "QQ" if rough else "HQ")
        self._rest = b""

    def feed(self, data: bytes) -> Samples:
        if self.format.type in _G711:
            integers = _expansion(self.format.type)[np.frombuffer(data, np.uint8)]
        else:
            data = self._rest + data
            integers = np.frombuffer(data, "<i2", len(data) // 2)
            self._rest = data[integers.nbytes :]
        return self._resampler.feed((integers / _FULL_SCALE).astype(np.float32))

    def finish(self) -> Samples:
        """What the resampler still holds. A new stream may follow."""
        self._rest = b""
        return self._resampler.feed(_NO_SAMPLES, last=True)


class AudioOutput:
    """Sound as float32, by default at the rate of the model's speech, in a client's format."""

    def __init__(self, format: AudioFormat, source_rate: int = OUTPUT_RATE) -> None:
        self.format = format
        self._resampler = _Resampler(source_rate, format.rate)

    def feed(self, pcm: bytes) -> bytes:
        return self._encoded(self._resampler.feed(in_range(np.frombuffer(pcm, "<f4"))))

    def finish(self) -> bytes:
        """What the resampler still holds. A new stream may follow."""
        return self._encoded(self._resampler.feed(_NO_SAMPLES, last=True))

    def _encoded(self, samples: Samples) -> bytes:
        integers: NDArray[np.int16] = np.rint(samples * (_FULL_SCALE - 1)).astype("<i2")
        if self.format.type in _G711:
            return bytes(_compression(self.format.type)[integers.view("<u2")])
        return integers.tobytes()


class _Resampler:
    def __init__(self, rate: int, new_rate: int, quality: str = "HQ") -> None:
        import soxr

        self._stream: Any = None
        if rate != new_rate:
            self._stream = soxr.ResampleStream(rate, new_rate, 1, quality=quality)

    def feed(self, samples: Samples, *, last: bool = False) -> Samples:
        if not self._stream:
            return samples
        resampled = in_range(self._stream.resample_chunk(samples, last=last))
        if last:
            self._stream.clear()
        return resampled


@cache
def _expansion(kind: str) -> NDArray[np.int16]:
    """The sample for each of G.711's 256 codes."""
    import soundfile

    layout = {"samplerate": _G711_RATE, "channels": 1, "format": "RAW", "subtype": _G711[kind]}
    return np.asarray(soundfile.read(io.BytesIO(bytes(range(256))), dtype="int16", **layout)[0])


@cache
def _compression(kind: str) -> NDArray[np.uint8]:
    """G.711's code for each 16-bit sample, read as unsigned."""
    import soundfile

    file, every_sample = io.BytesIO(), np.arange(2**16, dtype=np.uint16).view(np.int16)
    soundfile.write(file, every_sample, _G711_RATE, format="RAW", subtype=_G711[kind])
    return np.frombuffer(file.getvalue(), np.uint8)
