"""The model's speech, mono float32 PCM, as files and as streams."""

import io
import os
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omni_ascend.errors import OmniError, RefusedError, UsageError
from omni_ascend.media.mixing import in_range
from omni_ascend.phrases import phrase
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
# Muxer, codec and the muxer's options.
_ENCODERS: dict[str, tuple[str, str, dict[str, str]]] = {
    "mp3": ("mp3", "libmp3lame", {}),
    # Without the encoder's name, the header has the 44 bytes that simple players skip.
    "wav": ("wav", "pcm_s16le", {"fflags": "+bitexact"}),
    "flac": ("flac", "flac", {}),
    # An Ogg page would otherwise hold back a whole second.
    "opus": ("ogg", "libopus", {"page_duration": "100000"}),
    "aac": ("adts", "aac", {}),
    "pcm": ("s16le", "pcm_s16le", {}),
}
_BIT_RATE = 64_000
_FILE_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".mp3": "MP3", ".ogg": "OGG"}
# libsndfile's Vorbis encoder overflows the stack when it gets minutes at once.
_WRITE_SAMPLES = 65_536


def wav_bytes(pcm: bytes, rate: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(_Quantiser().samples(pcm).tobytes())
    return file.getvalue()


class AudioEncoder:
    """Encodes speech as it is made. What `feed` and `finish` return, joined, is the file.

    A file that is not `streamed` comes whole from `finish`, with its length in its header.
    """

    def __init__(self, format: str, *, streamed: bool = True) -> None:
        import av

        if format not in _ENCODERS:
            raise RefusedError(
                phrase("There is no audio format {format!r}.", format=format),
                phrase("Use one of {encoders}.", encoders=", ".join(_ENCODERS)),
            )
        muxer, codec, options = _ENCODERS[format]
        self._streamed = streamed
        self._buffer = io.BytesIO()
        # Without `seek`, a muxer never goes back to bytes that are already sent.
        output: Any = SimpleNamespace(write=self._buffer.write) if streamed else self._buffer
        self._container = av.open(
            output, "w", format=muxer, container_options={"flush_packets": "1", **options}
        )
        self._track: Any = self._container.add_stream(
            codec, rate=OUTPUT_RATE, layout="mono", bit_rate=_BIT_RATE
        )
        self._container.start_encoding()
        self._quantiser = _Quantiser()
        self._position = 0

    def feed(self, pcm: bytes) -> bytes:
        self._encode(self._quantiser.samples(pcm))
        return self._take() if self._streamed else b""

    def finish(self) -> bytes:
        if not self._position and self._track.codec_context.name != "pcm_s16le":
            # With no frame at all, a compressed file is not one that a player opens.
            self._encode(np.zeros(OUTPUT_RATE // 10, np.int16))
        self._container.mux(self._track.encode(None))
        self._container.close()
        return self._take()

    def _encode(self, samples: NDArray[np.int16]) -> None:
        import av

        if len(samples):
            frame = av.AudioFrame.from_ndarray(samples[np.newaxis], format="s16", layout="mono")
            frame.sample_rate, frame.pts = OUTPUT_RATE, self._position
            self._position += len(samples)
            self._container.mux(self._track.encode(frame))

    def _take(self) -> bytes:
        data = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        return data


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
            phrase("Cannot tell an audio format from the name {path}.", path=path),
            phrase("End it in one of {file_formats}.", file_formats=", ".join(_FILE_FORMATS)),
        )
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises in a folder we may not enter
        raise OmniError(phrase("Cannot write {path}: it is a folder.", path=path), "Name a file.")
    with replacing(path) as draft:
        try:
            with soundfile.SoundFile(os.fsencode(draft), "w", rate, 1, format=file_format) as sound:
                yield AudioWriter(sound)
        except soundfile.LibsndfileError as error:
            raise OmniError(
                phrase(
                    "Cannot write {path}: {error_string}",
                    path=path,
                    error_string=error.error_string,
                ),
                "Check the free space on its disk.",
            ) from error


class _Quantiser:
    """Float32 bytes to 16-bit samples, also when a chunk ends inside a sample."""

    def __init__(self) -> None:
        self._rest = b""

    def samples(self, pcm: bytes) -> NDArray[np.int16]:
        data = self._rest + pcm
        floats = np.frombuffer(data, "<f4", len(data) // SAMPLE_BYTES)
        self._rest = data[floats.nbytes :]
        return np.asarray(np.rint(in_range(floats) * 32767), "<i2")
