"""Everything that FFmpeg reads, confined to the one file that it was given."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NoReturn

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from omni_ascend.errors import MediaError
from omni_ascend.media import wav
from omni_ascend.media.mixing import Samples, check_layout, to_model_rate
from omni_ascend.media.sources import (
    DEFAULT_MAX_PIXELS,
    PICTURE_KINDS,
    MediaInput,
    damaged,
    truncated,
)
from omni_ascend.media.truncation import is_truncated

# No playlist, script or image sequence is among these: each holds its own data.
_DEMUXERS = "wav,aiff,caf,flac,ogg,mp3,aac,amr,mov,matroska,avi,asf,flv,mpegts,mpeg,gif"
# These estimate their length from the bitrate or, like AVI from a pipe, may hold a placeholder.
_UNSURE_OF_LENGTH = ("mp3", "aac", "amr", "mpeg", "mpegts", "wav", "avi")
# Tags in mid-stream and recordings that start between key frames give a few bad packets.
_BAD_PACKETS_ALLOWED = {"mp3": 8, "aac": 8, "mpeg": 64, "mpegts": 64, "avi": 8}
_GAP_SECONDS = 0.1


@contextmanager
def opened(
    media: MediaInput, wanted: str, max_pixels: int = DEFAULT_MAX_PIXELS, *, whole: bool = True
) -> Iterator[InputContainer]:
    """`wanted` is "audio" or "video". With `whole`, a truncated file is refused at once."""
    kind = media.kind
    _refuse_other_kinds(media.name, kind, wanted)
    with media.open() as file:
        if whole and is_truncated(file, kind):
            raise truncated(media.name)
        options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
        if kind == "WAV" and wav.is_unfinished(file, media.name):
            options["ignore_length"] = "1"
        file.seek(0)
        try:
            container = av.open(
                file,
                "r",
                container_options=options,
                options=decoder_options(max_pixels),
                metadata_errors="replace",
                io_open=_refuse_nested_open,
            )
        except (av.FFmpegError, OSError, ValueError) as error:
            if kind:
                raise damaged(media.name, "its header cannot be read") from error
            raise _unknown_format(media.name, wanted) from error
        with container:
            try:
                yield container
            except (av.FFmpegError, OSError) as error:
                raise damaged(media.name, error.strerror) from error


def decoder_options(max_pixels: int) -> dict[str, str]:
    """A backstop for frames larger than their header says, with room for the decoder's padding."""
    return {"max_pixels": str(min(2 * max(max_pixels, DEFAULT_MAX_PIXELS), 2**31 - 1))}


def _refuse_nested_open(url: str, flags: int, options: dict[str, str]) -> NoReturn:
    raise PermissionError(13, "it refers to another file")


def _refuse_other_kinds(name: str, kind: str | None, wanted: str) -> None:
    if kind in (*PICTURE_KINDS, "HEIC") and (kind, wanted) != ("GIF", "video"):
        raise MediaError(f"{name} is a {kind} picture, not {wanted}.", "Send it as an image.")
    if kind == "SILK":
        raise MediaError(f"{name} is a SILK voice message from WeChat or QQ.", "Convert it to WAV.")


def _unknown_format(name: str, wanted: str) -> MediaError:
    examples = "WAV, FLAC, MP3, M4A or OGG" if wanted == "audio" else "MP4, MOV, WebM or MKV"
    return MediaError(f"{name} is not {wanted} in a supported format.", f"Use {examples}.")


def video_track(container: InputContainer) -> av.VideoStream | None:
    tracks = container.streams.video
    return next((one for one in tracks if not one.disposition & Disposition.attached_pic), None)


def sound_track(container: InputContainer) -> av.AudioStream | None:
    """The track that a player would choose, among those that can be decoded."""
    return max(
        container.streams.audio,
        key=lambda one: (bool(one.codec_context), bool(one.disposition & Disposition.default)),
        default=None,
    )


def stated_seconds(container: InputContainer, *, guess: bool = False) -> float | None:
    """The length in the header; with `guess`, also one that may be wrong."""
    if container.format.name in _UNSURE_OF_LENGTH and not guess:
        return None
    if container.format.name == "wav":  # its header may be unfinished, so count
        return float(sum((one.duration or 0) * (one.time_base or 0) for one in container.demux()))
    return max(container.duration or 0, 0) / av.time_base or None


def start_seconds(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def frames(
    container: InputContainer, track: av.AudioStream | av.VideoStream, name: str
) -> Iterator[Any]:
    if not track.codec_context:
        raise MediaError(f"{name} has {track.type} in an unknown codec.", "Convert it.")
    allowed = _BAD_PACKETS_ALLOWED.get(container.format.name, 0)
    for packet in container.demux(track):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if (allowed := allowed - 1) < 0:
                raise


def sound(container: InputContainer, name: str, *, in_sync: bool = False) -> Iterator[Samples]:
    """16 kHz mono. With `in_sync`, silence stands in for a late start and for gaps."""
    track = sound_track(container)
    if track is None:
        raise MediaError(f"{name} has no sound track.", "Choose a file with sound.")
    clock = _Clock(start_seconds(container), in_sync)
    # Recordings that were joined end to end may change their layout on the way.
    for (rate, channels, *_), run in groupby(frames(container, track, name), _layout):
        check_layout(name, rate, channels)
        yield from to_model_rate(clock.samples(run, rate, channels), rate)
    # FLAC's framing does not show a cut, but its header counts the samples.
    if container.format.name == "flac" and clock.seconds < (stated_seconds(container) or 0) - 1e-3:
        raise truncated(name)


def _layout(frame: av.AudioFrame) -> tuple[int, int, str, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.layout.name, frame.format.name


class _Clock:
    """Counts the time that the decoded sound has covered."""

    def __init__(self, start: float, fill_gaps: bool) -> None:
        self.seconds = 0.0
        self._start = start
        self._fill_gaps = fill_gaps

    def samples(self, run: Iterator[av.AudioFrame], rate: int, channels: int) -> Iterator[Samples]:
        interleaver = av.AudioResampler(format="flt")
        for frame in run:
            gap = 0.0 if frame.time is None else frame.time - self._start - self.seconds
            if self._fill_gaps and gap > _GAP_SECONDS:
                for left in range(round(gap * rate), 0, -rate):
                    yield np.zeros((min(left, rate), channels), np.float32)
                self.seconds += gap
            self.seconds += frame.samples / rate
            for packed in interleaver.resample(frame):
                yield np.asarray(packed.to_ndarray(), np.float32).reshape(-1, channels)
