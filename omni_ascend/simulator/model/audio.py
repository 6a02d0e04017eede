"""WAV files, and what the simulator can tell about a sound without numpy."""

import cmath
import math
import struct
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

INPUT_RATE = 16000
SAMPLES_PER_POSITION = 1600
_LOUD_PEAK = 0.014  # of a tone at the level that the stand-in model takes for talking
_SILENT_PEAK = 0.001
_WINDOW = 1024
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE


@dataclass(frozen=True)
class HeardClip:
    samples: int  # at 16 kHz
    hertz: int | None  # of the loudest moment; None for silence
    ends_loud: bool

    @property
    def seconds(self) -> float:
        return self.samples / INPUT_RATE

    @property
    def positions(self) -> int:
        return math.ceil(self.samples / SAMPLES_PER_POSITION)


def tone(hertz: int, samples: int, rate: int) -> "array[float]":
    period = rate // math.gcd(rate, hertz)
    cycle = array("f", (0.1 * math.sin(math.tau * hertz * n / rate) for n in range(period)))
    return (cycle * (samples // period + 1))[:samples]


def float_wav(data: bytes) -> bytes:
    return _wav(_FLOAT, 4, INPUT_RATE, data)


def pcm16_wav(samples: Sequence[float], rate: int) -> bytes:
    levels = {value: round(value * 32767) for value in set(samples) if math.isfinite(value)}
    return _wav(_PCM, 2, rate, array("h", [levels.get(value, 0) for value in samples]).tobytes())


def _wav(encoding: int, width: int, rate: int, data: bytes) -> bytes:
    layout = struct.pack("<IHHIIHH", 16, encoding, 1, rate, rate * width, width, 8 * width)
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(data))
    return b"RIFF" + struct.pack("<I", len(body) + len(data)) + body + data


def hear(wav: bytes) -> HeardClip | None:
    """Describe a WAV file of any rate, width and channel count; None if it cannot be read."""
    try:
        samples, rate = _decode(wav)
    except (KeyError, ValueError, ZeroDivisionError, struct.error):
        return None
    if not samples or not rate:
        return None
    starts = range(0, max(1, len(samples) - _WINDOW + 1), _WINDOW)
    # An odd stride keeps a long clip cheap and does not lock on to a round frequency.
    loudest = max(starts, key=lambda start: _peak(samples[start : start + _WINDOW : 31]))
    window = [value if math.isfinite(value) else 0 for value in samples[loudest:][:_WINDOW]]
    count = math.ceil(len(samples) * INPUT_RATE / rate)
    # The engine pads the last position with silence.
    last_position = (count - 1) // SAMPLES_PER_POSITION * SAMPLES_PER_POSITION
    return HeardClip(
        samples=count,
        hertz=round(_strongest_bin(window) * rate / _WINDOW)
        if _peak(window) > _SILENT_PEAK
        else None,
        ends_loud=_peak(samples[last_position * rate // INPUT_RATE :]) > _LOUD_PEAK,
    )


def _peak(samples: Sequence[float]) -> float:
    return max(0.0, 0.0, *map(abs, samples))


def _decode(wav: bytes) -> tuple[Sequence[float], int]:
    if wav[:4] != b"RIFF" or wav[8:12] != b"WAVE":
        raise ValueError("not a WAV file")
    chunks, offset = {}, 12
    while offset + 8 <= len(wav):
        name, size = struct.unpack_from("<4sI", wav, offset)
        chunks[name] = wav[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunks[b"fmt "])
    if encoding == _EXTENSIBLE:
        (encoding,) = struct.unpack_from("<H", chunks[b"fmt "], 24)
    width, data = bits // 8, chunks[b"data"]
    data = data[: len(data) - len(data) % (width * channels)]
    samples: Sequence[float]
    if encoding == _FLOAT:
        samples = memoryview(data).cast("d") if width == 8 else memoryview(data).cast("f")
    elif width == 1:
        samples = [(byte - 128) / 128 for byte in data]
    else:
        top = bytearray(len(data) // width * 2)
        top[0::2], top[1::2] = data[width - 2 :: width], data[width - 1 :: width]
        samples = [value / 32768 for value in array("h", top)]
    if channels > 1:
        tracks = (samples[channel::channels] for channel in range(channels))
        samples = [sum(frame) / channels for frame in zip(*tracks, strict=True)]
    return samples, rate


def _strongest_bin(window: Sequence[float]) -> float:
    """The peak of the spectrum, placed between bins by its two neighbours."""
    tapered = [value * math.sin(math.pi * n / len(window)) ** 2 for n, value in enumerate(window)]
    spectrum = _fourier([*tapered, *[0] * (_WINDOW - len(window))])
    levels = [math.log(abs(value) + 1e-12) for value in spectrum[: _WINDOW // 2]]
    best = max(range(1, len(levels) - 1), key=levels.__getitem__)
    before, peak, after = levels[best - 1 : best + 2]
    if peak <= max(before, after):
        return best
    return best + (before - after) / (before - 2 * peak + after) / 2


def _fourier(values: list[complex]) -> list[complex]:
    if len(values) == 1:
        return values
    even, odd = _fourier(values[0::2]), _fourier(values[1::2])
    turned = [value * cmath.rect(1, -math.pi * n / len(odd)) for n, value in enumerate(odd)]
    pairs = list(zip(even, turned, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]
