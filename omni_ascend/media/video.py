"""A video as one picture a second, each with that second's sound."""

import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import zip_longest

import av
import PIL.Image
from av.container import InputContainer

from omni_ascend.errors import MediaError
from omni_ascend.media import containers, sound_tracks
from omni_ascend.media.mixing import Samples, in_blocks
from omni_ascend.media.pictures import encoded, fitted
from omni_ascend.media.sources import MediaInput, check_pixels, check_seconds, check_stated_seconds
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE, Picture

# A last second shorter than this is the encoder's padding, and not worth a picture.
_PADDING_SECONDS = 0.1


def has_video_track(media: MediaInput) -> bool:
    with suppress(MediaError), containers.opened(media, "video", on_cut=None) as container:
        return containers.video_track(container) is not None
    return False


def seconds(
    video: MediaInput,
    max_seconds: float | None,
    max_pixels: int,
    frame_pixels: int,
    check_length: Callable[[int], object],
) -> Iterator[tuple[Picture, Samples | None]]:
    with ExitStack() as stack:
        container = stack.enter_context(containers.opened(video, "video", max_pixels))
        track = containers.video_track(container)
        if track is None:
            raise MediaError(
                phrase("{name} has no video track.", name=video.name), "Send it as audio."
            )
        stated = containers.stated_seconds(container)
        check_stated_seconds(video.name, stated, max_seconds)
        # Some headers count from zero, although the recording starts later.
        check_length(max(0, int((stated or 0) - containers.start_seconds(container) - 0.5)))
        sounds: Iterator[Samples] = iter(())
        if container.streams.audio:
            # A reader of its own keeps memory flat however the tracks are interleaved.
            again = stack.enter_context(containers.opened(video, "video", max_pixels, on_cut=None))
            heard = sound_tracks.choose(video, again)
            sounds = in_blocks(sound_tracks.blocks(again, heard, video.name), INPUT_RATE)
        pictures = _pictures(container, track, video.name, max_pixels, frame_pixels)
        shown = None
        for second, (picture, sound) in enumerate(zip_longest(pictures, sounds)):
            if picture is None and len(sound) < _PADDING_SECONDS * INPUT_RATE:
                continue
            check_seconds(video.name, second + _PADDING_SECONDS, max_seconds, so_far=True)
            # Sound that outlasts the pictures goes with the last of them.
            shown = picture or shown
            assert shown, "_pictures yields at least once"
            yield shown, sound


def _pictures(
    container: InputContainer, track: av.VideoStream, name: str, max_pixels: int, frame_pixels: int
) -> Iterator[Picture]:
    """What is on the screen in the middle of each second."""
    if track.codec_context:
        check_pixels(name, track.codec_context.width, track.codec_context.height, max_pixels)
        track.codec_context.options = containers.decoder_options(max_pixels)
    start = containers.start_seconds(container)
    step = 1 / float(track.guessed_rate or 25)
    second, end = 0, 0.0
    shown: av.VideoFrame | None = None
    mirrored = False
    for frame in containers.frames(container, track, name):
        check_pixels(name, frame.width, frame.height, max_pixels)
        if shown is None:
            mirrored = _is_mirrored(frame)
        time = end if frame.time is None else frame.time - start
        while second + 0.5 < time:
            yield _upright(shown or frame, track, frame_pixels, mirrored)
            second += 1
        shown = frame
        end = time + (float(frame.duration * (frame.time_base or 0)) or step)
    if shown is None:
        raise MediaError(phrase("{name} holds no frames.", name=name), "Record it again.")
    while second == 0 or second + _PADDING_SECONDS < end:
        yield _upright(shown, track, frame_pixels, mirrored)
        second += 1


def _is_mirrored(frame: av.VideoFrame) -> bool:
    """As a phone's front camera may ask. PyAV's `rotation` takes a mirror for half a turn."""
    with suppress(ValueError):  # side data of a type that PyAV does not know
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            return bool(a * d < b * c)
    return False


def _upright(
    frame: av.VideoFrame, track: av.VideoStream, most_pixels: int, mirrored: bool
) -> Picture:
    pixel_shape = float(track.sample_aspect_ratio or 1)
    width, height = fitted(frame.width * pixel_shape, frame.height, most_pixels)
    see_through = any(component.is_alpha for component in frame.format.components)
    scaled = frame.reformat(width, height, "rgba" if see_through else "rgb24", interpolation="AREA")
    picture = PIL.Image.fromarray(scaled.to_ndarray())
    if mirrored:
        picture = picture.transpose(PIL.Image.Transpose.FLIP_TOP_BOTTOM)
    upright = encoded(picture.rotate(round(frame.rotation / 90) * 90, expand=True))
    return replace(upright, numbered=False)
