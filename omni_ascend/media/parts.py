"""Sound, pictures and video as the parts of a turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from omni_ascend.errors import MediaError
from omni_ascend.media.mixing import Samples
from omni_ascend.media.pauses import cut_at_pauses
from omni_ascend.media.sources import (
    DEFAULT_MAX_PIXELS,
    WHOLE_VIDEO,
    MediaSource,
    VideoSpan,
    can_peek,
    checked,
)
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import (
    INPUT_RATE,
    SAFE_CLIP_SAMPLES,
    SAMPLE_BYTES,
    Clip,
    Notice,
    Part,
    Picture,
)
from omni_ascend.reasons import Reason

_SHORTEST_CLIP_BYTES = INPUT_RATE // 5 * SAMPLE_BYTES


def audio_parts(samples: Samples) -> list[Clip]:
    """16 kHz mono as one clip, or as several that meet in pauses if it is over 24 s long."""
    clips = [samples] if len(samples) <= SAFE_CLIP_SAMPLES else cut_at_pauses([samples])
    padded = (
        np.asarray(clip, "<f4").tobytes().ljust(_SHORTEST_CLIP_BYTES, b"\0") for clip in clips
    )
    return [Clip(pcm) for pcm in padded]


def track_notices(source: MediaSource, name: str | None = None) -> tuple[Notice, ...]:
    """Empty unless the file has several sound tracks. Reading a bad file will give the reason."""
    with suppress(MediaError):
        if can_peek(source) and (media := checked(source, name)).kind not in ("WAV", "SILK"):
            from omni_ascend.media import containers

            with containers.opened(media, "video", on_cut=None) as container:
                count = len(container.streams.audio)
            if count > 1:
                message = phrase(
                    "The model heard only one of the {count} sound tracks of {name}. To have "
                    "another heard, send it as a file of its own.",
                    count=count,
                    name=media.name,
                )
                return (Notice(Reason.SOUND_TRACK_LEFT_OUT, message),)
    return ()


def image_part(
    source: MediaSource, *, name: str | None = None, max_pixels: int | None = None
) -> Picture:
    from omni_ascend.media.pictures import load_picture

    return load_picture(checked(source, name), max_pixels)


def contact_sheet(frames: Sequence[Picture]) -> Picture:
    """The frames as one picture, two to a row in reading order."""
    if len(frames) == 1:
        return frames[0]
    from omni_ascend.media.pictures import tiled

    return tiled(frames)


def video_seconds(
    source: MediaSource,
    *,
    name: str | None = None,
    max_seconds: float | None = None,
    max_pixels: int | None = None,
    detail: bool = False,
    check_length: Callable[[int], object] = lambda _: None,
    span: VideoSpan = WHOLE_VIDEO,
) -> Iterator[tuple[Picture, Samples | None]]:
    """Each frame, and the sound until the next, if there is any. The last sound may be short.

    Before any is decoded, `check_length` gets the least number of frames that the header promises.
    """
    from omni_ascend.media import pictures, video

    frame_pixels = pictures.DETAIL_PIXELS if detail else pictures.TILE_PIXELS
    yield from video.seconds(
        checked(source, name),
        max_seconds,
        max_pixels or DEFAULT_MAX_PIXELS,
        frame_pixels,
        check_length,
        span,
    )


def video_parts(
    source: MediaSource,
    *,
    name: str | None = None,
    max_seconds: float | None = None,
    max_pixels: int | None = None,
    detail: bool = False,
    check_length: Callable[[int], object] = lambda _: None,
    span: VideoSpan = WHOLE_VIDEO,
) -> list[Part]:
    """Frame, sound, frame, sound."""
    parts: list[Part] = []
    for frame, sound in video_seconds(
        source,
        name=name,
        max_seconds=max_seconds,
        max_pixels=max_pixels,
        detail=detail,
        check_length=check_length,
        span=span,
    ):
        parts += [frame] if sound is None else [frame, *audio_parts(sound)]
    return parts


def check_is_medium(source: MediaSource, name: str) -> None:
    """For a file of unstated kind. The reader of sound would advise WAV for a damaged picture."""
    if not (media := checked(source, name)).kind:
        from omni_ascend.media import containers

        with containers.opened(media, "any", on_cut=None):
            pass


def has_video(source: MediaSource) -> bool:
    """False for cover art, and for a file that is bad: reading it will give the reason."""
    with suppress(MediaError):
        if can_peek(source) and (media := checked(source, None)).kind != "WAV":
            from omni_ascend.media.video import has_video_track

            return has_video_track(media)
    return False
