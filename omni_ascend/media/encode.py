"""The model's speech, mono float32 PCM, as files and as streams."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import OmniError, RefusedError, UsageError
from omni_ascend.media.mixing import in_range
from omni_ascend.protocol.turn import OUTPUT_RATE, SAMPLE_BYTES
from omni_ascend.support.files import replacing

CONTENT_TYPES = {
    "mp3": "audio/mpeg",
    "wav": "audio/wav",
    "flac": "audio/flac",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "pcm": "audio/pcm",
}
# Muxer, codec and the muxer's options. An Ogg page would otherwise hold back a whole second.
_COMPRESSED: dict[str, tuple[str, str, dict[str, str]]] = {
    "mp3": ("mp3", "libmp3lame", {}),
    "flac": ("flac", "flac", {}),
    "opus": ("ogg", "libopus", {"page_duration": "100000"}),
    "aac": ("adts", "aac", {}),
}
_BIT_RATE = 64_000
_FILE_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".mp3": "MP3", ".ogg": "OGG"}
_UNKNOWN_SIZE = 0xFFFFFFFF
# libsndfile's Vorbis encoder overflows the stack when it gets minutes at once.
_WRITE_SAMPLES = 65_536


def wav_bytes(pcm: bytes, rate: int) -> bytes:
    data = _Quantiser().samples(pcm).tobytes()
    return _wav_header(rate, len(data)) + data


class AudioEncoder:
    """Encodes speech as it is made. What `feed` and `finish` return, joined, is the file."""

    def __init__(self, format: str, rate: int = OUTPUT_RATE) -> None:
        if format not in CONTENT_TYPES:
            raise RefusedError(
                f"There is no audio format {format!r}.", f"Use one of {', '.join(CONTENT_TYPES)}."
            )
        self._quantiser = _Quantiser()
        self._output = _Sink()
        self._compressor = (
            _Compressor(self._output, format, rate) if format in _COMPRESSED else None
        )
        if format == "wav":
            self._output.write(_wav_header(rate, _UNKNOWN_SIZE))

    def feed(self, pcm: bytes) -> bytes:
        samples = self._quantiser.samples(pcm)
        if self._compressor:
            self._compressor.feed(samples)
        else:
            self._output.write(samples.tobytes())
        return self._output.take()

    def finish(self) -> bytes:
        if self._compressor:
            self._compressor.finish()
            self._compressor = None
        return self._output.take()


class AudioWriter:
    def __init__(self, sound: Any) -> None:
        self._sound = sound
        self._quantiser = _Quantiser()

    def write(self, pcm: bytes) -> None:
        samples = self._quantiser.samples(pcm)
        for start in range(0, len(samples), _WRITE_SAMPLES):
            self._sound.write(samples[start : start + _WRITE_SAMPLES])


@contextmanager
def audio_file(path: Path, rate: int = OUTPUT_RATE) -> Iterator[AudioWriter]:
    """Write the format that the extension names. `path` changes only if the block succeeds."""
    import soundfile

    file_format = _FILE_FORMATS.get(path.suffix.lower())
    if file_format is None:
        raise UsageError(
            f"Cannot tell an audio format from the name {path}.",
            f"End it in one of {', '.join(_FILE_FORMATS)}.",
        )
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises in a folder we may not enter
        raise OmniError(f"Cannot write {path}: it is a folder.", "Name a file.")
    with replacing(path) as draft:
        try:
            with soundfile.SoundFile(os.fsencode(draft), "w", rate, 1, format=file_format) as sound:
                yield AudioWriter(sound)
        except soundfile.LibsndfileError as error:
            raise OmniError(
                f"Cannot write {path}: {error.error_string}", "Check the free space on its disk."
            ) from error


def _wav_header(rate: int, data_bytes: int) -> bytes:
    riff = struct.pack("<4sI4s", b"RIFF", min(36 + data_bytes, _UNKNOWN_SIZE), b"WAVE")
    mono_16_bit = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
    return riff + mono_16_bit + struct.pack("<4sI", b"data", data_bytes)


class _Quantiser:
    """Float32 bytes to 16-bit samples, also when a chunk ends inside a sample."""

    def __init__(self) -> None:
        self._rest = b""

    def samples(self, pcm: bytes) -> NDArray[np.int16]:
        data = self._rest + pcm
        floats = np.frombuffer(data, "<f4", len(data) // SAMPLE_BYTES)
        self._rest = data[floats.nbytes :]
        return np.asarray(np.rint(in_range(floats) * 32767), "<i2")


class _Sink:
    """Has no `seek`, so that a muxer never goes back to bytes that are already sent."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


class _Compressor:
    def __init__(self, output: _Sink, format: str, rate: int) -> None:
        import av

        muxer, codec, options = _COMPRESSED[format]
        self._container = av.open(
            output, "w", format=muxer, container_options={"flush_packets": "1", **options}
        )
        self._track: Any = self._container.add_stream(
            codec, rate=rate, layout="mono", bit_rate=_BIT_RATE
        )
        self._rate = rate
        self._position = 0

    def feed(self, samples: NDArray[np.int16]) -> None:
        import av

        if not len(samples):
            return
        frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="s16", layout="mono")
        frame.sample_rate, frame.pts = self._rate, self._position
        self._position += len(samples)
        self._container.mux(self._track.encode(frame))

    def finish(self) -> None:
        if not self._position:
            # With no frame at all, most of these formats are not a file that a player opens.
            self.feed(np.zeros(self._rate // 10, np.int16))
        self._container.mux(self._track.encode(None))
        self._container.close()
