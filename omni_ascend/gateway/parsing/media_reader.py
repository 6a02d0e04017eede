"""Decode and re-encode a request's media, within one turn's limits.

The engine aborts on bad base64 and long clips, so it never sees a client's own bytes.
"""

import base64
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from omni_ascend.errors import MediaError, RefusedError
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.media import audio, documents, parts
from omni_ascend.media.mixing import Samples
from omni_ascend.media.sources import VideoSpan
from omni_ascend.phrases import phrase
from omni_ascend.protocol.history import too_many_pictures
from omni_ascend.protocol.turn import (
    INPUT_RATE,
    MAX_CLIP_SAMPLES,
    POSITIONS_PER_TILE,
    Clip,
    Notice,
    Part,
    Picture,
    Text,
    size_of,
)
from omni_ascend.reasons import Reason
from omni_ascend.settings import Settings

_LEAST_POSITIONS_PER_CLIP = 4
# Of processor time, for all the pages of a PDF.
_DOCUMENT_SECONDS = 60
_FLAGS = {
    Reason.AUDIO_TOO_LONG: "--max-audio-seconds",
    Reason.IMAGE_TOO_LARGE: "--max-image-pixels",
}


def read_base64(fields: Fields, key: str) -> bytes:
    """Bare base64 or a data URL."""
    text = fields.text(key)
    if text[:5].lower() == "data:":
        text = text.partition(",")[2]
    elif "://" in text[:16]:
        raise fields.refuse(
            key, "is a remote URL, and none is fetched.", "Send a data URL.", Reason.REMOTE_URL
        )
    if not text:
        raise fields.refuse(key, "is missing or empty.")
    unwrapped = "".join(text.split()).rstrip("=")
    try:
        return base64.b64decode(unwrapped + "=" * (-len(unwrapped) % 4), validate=True)
    except ValueError:
        raise fields.refuse(key, "is not valid base64.", reason=Reason.INVALID_BASE64) from None


@contextmanager
def _errors_name_the_flag() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        if not (flag := _FLAGS.get(error.reason)):
            raise
        cause = f"{error.cause.removesuffix('.')} ({flag})."
        raise RefusedError(cause, error.fix, reason=error.reason) from None


@dataclass(frozen=True)
class DecodedMedium:
    parts: tuple[Part, ...]
    # What it counts towards a turn's limits.
    positions: int = 0
    seconds: float = 0
    notices: tuple[Notice, ...] = ()

    @property
    def size(self) -> int:
        """In memory, where a character can take four bytes."""
        return sum(
            sys.getsizeof(part.text) if isinstance(part, Text) else size_of([part])
            for part in self.parts
        )


@dataclass
class MediaReader:
    settings: Settings
    seconds: float = 0
    positions: int = 0
    notices: tuple[Notice, ...] = ()

    @_errors_name_the_flag()
    def pcm(self, data: bytes, name: str) -> list[Clip]:
        limit = self.settings.max_audio_seconds
        return self.clips(audio.from_pcm(data, name=name, max_seconds=limit), name)

    @_errors_name_the_flag()
    def sound_file(self, data: bytes, name: str) -> list[Clip]:
        limit = self.settings.max_audio_seconds
        samples = audio.load_audio(data, name=name, max_seconds=limit)
        self.notices += parts.track_notices(data, name)
        return self.clips(samples, name)

    @_errors_name_the_flag()
    def picture(self, data: bytes, name: str) -> Picture:
        self.count(POSITIONS_PER_TILE, 0, name)
        return parts.image_part(data, name=name, max_pixels=self.settings.max_image_pixels)

    def video(
        self, data: bytes, name: str, span: VideoSpan, *, detail: bool = False
    ) -> Iterator[list[Part]]:
        """Each frame, and the sound until the next."""
        settings, so_far = self.settings, replace(self)
        self.notices += parts.track_notices(data, name)
        with _errors_name_the_flag():
            for frame, sound in parts.video_seconds(
                data,
                name=name,
                max_seconds=settings.max_audio_seconds,
                max_pixels=settings.max_image_pixels,
                detail=detail,
                check_length=lambda frames: so_far.count(
                    frames * POSITIONS_PER_TILE, frames / span.fps, name
                ),
                span=span,
            ):
                # Each frame counts for a second, however little sound it has.
                self.count(
                    POSITIONS_PER_TILE,
                    max(1, len(sound if sound is not None else ()) / INPUT_RATE),
                    name,
                )
                yield [frame] if sound is None else [frame, *parts.audio_parts(sound)]

    def document(self, data: bytes, name: str, filename: str, pages: str) -> DecodedMedium:
        """It is read only as far as the turn still has room, and is not counted yet."""
        room = self.settings.context - self.positions
        read = documents.read_document(
            data,
            name=filename or name,
            pages=pages,
            fits=lambda tokens: tokens <= room,
            total_seconds=_DOCUMENT_SECONDS,
        )
        return DecodedMedium(
            tuple(part for page in read for part in page.parts(filename or "document")),
            sum(page.least_tokens for page in read),
            notices=documents.left_out_notices(read, filename or name),
        )

    @_errors_name_the_flag()
    def add(self, medium: DecodedMedium, name: str) -> list[Part]:
        """Count what was decoded elsewhere."""
        self.count(medium.positions, medium.seconds, name)
        self.notices += medium.notices
        return list(medium.parts)

    def clips(self, samples: Samples, name: str) -> list[Clip]:
        self.count(_LEAST_POSITIONS_PER_CLIP, len(samples) / INPUT_RATE, name)
        return parts.audio_parts(samples)

    def count(self, positions: int, seconds: float, name: str) -> None:
        """Stop decoding as soon as it is plain that the whole cannot be used."""
        settings = self.settings
        self.positions += positions
        self.seconds += seconds
        if self.seconds > settings.max_audio_seconds:
            raise RefusedError(
                phrase(
                    "With {name} the turn holds {seconds:.1f} s of audio; the limit is "
                    "{max_audio_seconds} s.",
                    name=name,
                    seconds=self.seconds,
                    max_audio_seconds=settings.max_audio_seconds,
                ),
                "Send it in several turns, or use `omni-ascend transcribe`.",
                reason=Reason.AUDIO_TOO_LONG,
            )
        if self.positions > settings.context:
            raise too_many_pictures(name, self.positions, settings.context)


def one_clip(clips: list[Clip], name: str) -> Clip:
    """Put together again what counts as one input: a voice sample, or a chunk of a call."""
    whole = Clip.joined(clips)
    if whole.samples > MAX_CLIP_SAMPLES:
        limit = MAX_CLIP_SAMPLES // INPUT_RATE
        raise MediaError(
            phrase(
                "{name} lasts {seconds:.1f} s, and may last at most {limit} s.",
                name=name,
                seconds=whole.seconds,
                limit=limit,
            ),
            reason=Reason.AUDIO_TOO_LONG,
        )
    return whole
