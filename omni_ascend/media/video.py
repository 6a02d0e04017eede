"""A video as one picture a second, or fewer, each with the sound until the next."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest

import av
import PIL.Image
from av.container import InputContainer

from omni_ascend.errors import MediaError
from omni_ascend.media import containers, sound_tracks
from omni_ascend.media.mixing import Samples, in_blocks
from omni_ascend.media.pictures import encoded, fitted
from omni_ascend.media.sources import (
    MediaInput,
    VideoSpan,
    check_pixels,
    check_seconds,
    check_stated_seconds,
)
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import INPUT_RATE, Picture

# A last second shorter than this is the encoder's padding, and not worth a picture.
_PADDING_SECONDS = 0.1
# These have an index of their key frames. Others are decoded from their start.
_SEEKABLE = ("mov", "matroska")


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
    span: VideoSpan,
) -> Iterator[tuple[Picture, Samples | None]]:
    with ExitStack() as stack:
        container = stack.enter_context(containers.opened(video, "video", max_pixels))
        track = containers.video_track(container)
        if track is None:
            raise MediaError(
                phrase("{name} has no video track.", name=video.name), "Send it as audio."
            )
        stated = containers.stated_seconds(container)
        check_stated_seconds(video.name, stated and span.length_in(stated), max_seconds)
        # Some headers count from zero, although the recording starts later.
        promised = span.length_in((stated or 0) - containers.start_seconds(container))
        check_length(max(0, int((promised - 0.5) * span.fps)))
        sounds: Iterator[Samples] = iter(())
        if container.streams.audio:
            # A reader of its own keeps memory flat however the tracks are interleaved.
            again = stack.enter_context(containers.opened(video, "video", max_pixels, on_cut=None))
            heard = sound_tracks.choose(video, again)
            blocks = _within(span, sound_tracks.blocks(again, heard, video.name))
            sounds = in_blocks(blocks, round(INPUT_RATE / span.fps))
        opening = list(islice(sounds, 1))
        frames = _frames(container, track, video.name, max_pixels, span, has_sound=bool(opening))
        pictures = (_upright(frame, track, frame_pixels, mirrored) for frame, mirrored in frames)
        shown = None
        for index, (picture, sound) in enumerate(zip_longest(pictures, chain(opening, sounds))):
            if picture is None and len(sound) < _PADDING_SECONDS * INPUT_RATE:
                continue
            check_seconds(video.name, index / span.fps + _PADDING_SECONDS, max_seconds, so_far=True)
            # Sound that outlasts the pictures goes with the last of them.
            shown = picture or shown
            assert shown, "_frames yields at least once"
            yield shown, sound


def _within(span: VideoSpan, blocks: Iterator[Samples]) -> Iterator[Samples]:
    first, last = round(span.start * INPUT_RATE), (span.end or math.inf) * INPUT_RATE
    at = 0
    for block in blocks:
        if len(kept := block[max(0, first - at) : round(min(last - at, len(block)))]):
            yield kept
        if (at := at + len(block)) >= last:
            return


def _frames(
    container: InputContainer,
    track: av.VideoStream,
    name: str,
    max_pixels: int,
    span: VideoSpan,
    *,
    has_sound: bool,
) -> Iterator[tuple[av.VideoFrame, bool]]:
    """What is on the screen in the middle of each step, and whether it is to be mirrored."""
    if track.codec_context:
        check_pixels(name, track.codec_context.width, track.codec_context.height, max_pixels)
        track.codec_context.options = containers.decoder_options(max_pixels)
    zero = containers.start_seconds(container)
    if span.start and container.format.name.startswith(_SEEKABLE):
        container.seek(round((zero + min(span.start, 1e9)) * av.time_base))
    gap = 1 / float(track.guessed_rate or 25)
    step, stop = 1 / span.fps, span.end or math.inf
    at, end = span.start, 0.0
    shown: av.VideoFrame | None = None
    mirrored = False

    def is_due(before: float) -> bool:
        return at == span.start or at + _PADDING_SECONDS < before

    for frame in containers.frames(container, track, name):
        check_pixels(name, frame.width, frame.height, max_pixels)
        if shown is None:
            mirrored = _is_mirrored(frame)
        time = end if frame.time is None else frame.time - zero
        while is_due(stop) and (at + min(at + step, stop)) / 2 < time:
            yield shown or frame, mirrored
            at += step
        if not is_due(stop):
            return
        shown = frame
        end = time + (float(frame.duration * (frame.time_base or 0)) or gap)
    if span.start and span.start >= end and not has_sound:
        raise MediaError(
            phrase("{name} ends before {start:g} s.", name=name, start=span.start),
            "Choose an earlier start.",
        )
    if shown is None:
        raise MediaError(phrase("{name} holds no frames.", name=name), "Record it again.")
    while is_due(min(end, stop)):
        yield shown, mirrored
        at += step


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
