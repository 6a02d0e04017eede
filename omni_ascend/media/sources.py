"""A file or bytes from a user: how to open it, what it really is, and how to refuse it."""

import io
import math
import os
import re
import stat
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import BinaryIO, NoReturn

from omni_ascend.errors import MediaError, RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason

MediaSource = Path | bytes
# For what has to be decoded at full size. Phones' sensors of 50 and 64 megapixels fit.
DEFAULT_MAX_PIXELS = 65_000_000
# For a JPEG that is scaled down as it is decoded.
DEFAULT_MAX_JPEG_PIXELS = 210_000_000
# Under Pillow's names. Its other formats are rare, and some of them run a program.
PICTURE_KINDS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "HEIC")
# The first that matches wins: AVIF and HEIC are kinds of MP4.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM....\0\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftypavi[fs]",
    "PPM": rb"P[1-6]\s+[#\d]",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
    "WAV": rb"(RIFF|RIFX|RF64)....WAVE",
    "AVI": rb"RIFF....AVI ",
    "AIFF": rb"FORM....AIF[FC]",
    "AU": rb"\.snd\0",
    "W64": rb"riff\x2e\x91\xcf\x11",
    "WavPack": rb"wvpk",
    "TTA": rb"TTA1[\x01\x02]\0",
    "APE": rb"MAC .\x0f",
    "CAF": rb"caff\0\x01",
    "FLAC": rb"fLaC",
    "OGG": rb"OggS\0",
    "MP4": rb"....(ftyp|moov|mdat|wide)",
    "Matroska": rb"\x1a\x45\xdf\xa3",
    "ASF": rb"\x30\x26\xb2\x75\x8e\x66",
    "FLV": rb"FLV\x01",
    "AMR": rb"#!AMR(-WB)?\n",
    "SILK": rb"\x02?#!SILK",
    "ID3": rb"ID3[\x02-\x04]\0",
}
_HEAD_BYTES = 16
# Lossy encoders pad a recording, and some headers count the padding.
_HEADER_SLACK_SECONDS = 0.5
LEAST_FPS = 0.01


@dataclass(frozen=True)
class VideoSpan:
    """The seconds of a video to read, and how many frames to take from each."""

    start: float = 0
    end: float | None = None
    fps: float = 1

    def __post_init__(self) -> None:
        start, end, fps = self.start, math.inf if self.end is None else self.end, self.fps
        if not (isinstance(start, Real) and isinstance(end, Real) and 0 <= start < end):
            raise RefusedError(
                phrase("From {start!r} to {end!r} is no range of time.", start=start, end=self.end),
                "Give seconds from 0, with the end after the start.",
            )
        if not (isinstance(fps, Real) and LEAST_FPS <= fps <= 1):
            raise RefusedError(
                phrase("The frame rate is {fps!r}.", fps=fps),
                phrase("It must be from {least} to 1 frame a second.", least=LEAST_FPS),
            )

    def length_in(self, seconds: float) -> float:
        """How much of a video of that length it takes."""
        return min(seconds, self.end or math.inf) - self.start


WHOLE_VIDEO = VideoSpan()


@dataclass(frozen=True)
class MediaInput:
    """A source that exists, is not empty and can be read more than once."""

    source: MediaSource = field(repr=False)
    name: str

    def open(self) -> BinaryIO:
        if isinstance(self.source, bytes):
            return io.BytesIO(self.source)
        try:
            # By descriptor, so that no decoder can go by a wrong extension.
            return os.fdopen(os.open(self.source, os.O_RDONLY), "rb")
        except OSError as error:
            raise _unreadable(self.name, error) from error

    @property
    def kind(self) -> str | None:
        with self.open() as file:
            return kind_of(file.read(_HEAD_BYTES))


def checked(source: MediaSource, name: str | None) -> MediaInput:
    if isinstance(source, bytes | bytearray | memoryview):
        name, source = name or "the input", bytes(source)
    else:
        name = name or str(source)
        source = _rereadable(Path(source), name)
    if not (source if isinstance(source, bytes) else source.stat().st_size):
        raise MediaError(phrase("{name} is empty.", name=name), "Record or copy it again.")
    return MediaInput(source, name)


def can_peek(source: MediaSource) -> bool:
    """False for a pipe, where a look at the header would take it from the real reader."""
    return isinstance(source, bytes) or not Path(source).is_fifo()


def kind_of(head: bytes) -> str | None:
    matches = (kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL))
    return next(matches, None)


def _rereadable(path: Path, name: str) -> MediaSource:
    try:
        mode = path.stat().st_mode
        if stat.S_ISFIFO(mode):
            return path.read_bytes()
    except OSError as error:
        raise _unreadable(name, error) from error
    if not stat.S_ISREG(mode):
        what = "folder" if stat.S_ISDIR(mode) else "device"
        raise MediaError(
            phrase("{name} is a {what}, not a file.", name=name, what=what), "Name a file."
        )
    return path


def _unreadable(name: str, error: OSError) -> MediaError:
    if isinstance(error, FileNotFoundError):
        return MediaError(phrase("{name} does not exist.", name=name), "Check the path.")
    return MediaError(
        phrase("Cannot read {name}: {strerror}.", name=name, strerror=error.strerror),
        "Check the path and its rights.",
    )


def truncated(name: str) -> MediaError:
    return MediaError(
        phrase("{name} is truncated: its end is missing.", name=name),
        "Copy or download it again. If its recorder stopped early, transcribe reads what is there.",
    )


def damaged(name: str, detail: object) -> MediaError:
    return MediaError(
        phrase(
            "{name} is damaged or truncated: {detail}.", name=name, detail=str(detail).rstrip(".")
        ),
        "Copy or export it again.",
    )


def refuse(damage: MediaError) -> NoReturn:
    """The `on_damage` of a reader that must have the whole file."""
    raise damage


def no_such_track(name: str, number: int, count: int) -> MediaError:
    return MediaError(
        phrase(
            "{name} has no sound track {number}; it has {count}.",
            name=name,
            number=number,
            count=count,
        ),
        "Tracks are counted from 1.",
    )


def no_samples(name: str) -> MediaError:
    return MediaError(phrase("{name} holds no samples.", name=name), "Record it again.")


def check_seconds(name: str, seconds: float, limit: float | None, *, so_far: bool = False) -> None:
    if limit is not None and seconds > limit:
        length = (
            phrase("{seconds:.1f}", seconds=seconds)
            if round(seconds, 1) > limit
            else phrase("{seconds:.5f}", seconds=seconds)
        )
        raise RefusedError(
            phrase(
                "{name} lasts {detail}{length} s; the limit is {limit:g} s.",
                name=name,
                detail="at least " if so_far else "",
                length=length,
                limit=limit,
            ),
            "Send a shorter part, or use transcribe for a long recording.",
            reason=Reason.AUDIO_TOO_LONG,
        )


def check_stated_seconds(name: str, seconds: float | None, limit: float | None) -> None:
    """Refuse by the header alone where it leaves no doubt."""
    if seconds and limit is not None and seconds > limit + _HEADER_SLACK_SECONDS:
        check_seconds(name, seconds, limit)


def check_pixels(name: str, width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise RefusedError(
            phrase(
                "{name} has {pixels} pixels ({width}x{height}); the limit is {limit}.",
                name=name,
                pixels=width * height,
                width=width,
                height=height,
                limit=limit,
            ),
            "Scale it down, or raise the setting max_image_pixels.",
            reason=Reason.IMAGE_TOO_LARGE,
        )
