"""Everything that FFmpeg reads, confined to the one file that it was given."""

import mimetypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import av
from av.container import InputContainer
from av.stream import Disposition

from omni_ascend.errors import MediaError
from omni_ascend.media import wav
from omni_ascend.media.sources import (
    DEFAULT_MAX_PIXELS,
    PICTURE_KINDS,
    MediaInput,
    damaged,
    refuse,
    truncated,
)
from omni_ascend.media.truncation import has_mp4_index, is_truncated, tags_size
from omni_ascend.media.unfinished_headers import with_sizes
from omni_ascend.phrases import phrase

# These estimate their length from the bitrate or, like AVI from a pipe, may hold a placeholder.
_UNSURE_OF_LENGTH = (
    *("wav", "w64", "au", "voc", "sox", "ircam", "nistsphere", "mp3", "aac", "loas", "ac3", "eac3"),
    *("dts", "truehd", "mlp", "amr", "gsm", "ilbc", "qcp", "dss", "oma", "shn", "rm"),
    *("mpeg", "mpegts", "avi"),
)
# No playlist, script or image sequence is among these: each holds its own data.
_DEMUXERS = (
    *_UNSURE_OF_LENGTH,
    *("aiff", "caf", "flac", "ogg", "wv", "tta", "ape", "tak", "dsf", "mpc", "mpc8", "xwma"),
    *("mov", "matroska", "asf", "flv", "gif"),
)
# Recordings that start between frames or key frames give a few bad packets.
_BAD_PACKETS_ALLOWED = {"mp3": 8, "aac": 8, "mpeg": 64, "mpegts": 64, "avi": 8}
# From this frame type on, AMR only says that nobody speaks. FFmpeg cannot decode those.
_FIRST_SILENT_FRAME_TYPE = {"amrnb": 8, "amrwb": 9}


@contextmanager
def opened(
    media: MediaInput,
    wanted: str,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    *,
    on_cut: Callable[[MediaError], None] | None = refuse,
) -> Iterator[InputContainer]:
    """`wanted` is "audio", "video" or "any". Without `on_cut`, nothing looks for a missing end."""
    kind = media.kind
    _refuse_other_kinds(media.name, kind, wanted)
    with media.open() as stored:
        file = with_sizes(stored, kind)
        if on_cut and is_truncated(file, kind):
            if kind == "MP4" and not has_mp4_index(file):
                raise _no_index(media.name)
            on_cut(truncated(media.name))
        options = {"format_whitelist": ",".join(_DEMUXERS), "protocol_whitelist": "none"}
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
            if kind == "MP4" and not has_mp4_index(file):
                raise _no_index(media.name) from error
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
    if kind in PICTURE_KINDS and (kind, wanted) != ("GIF", "video"):
        raise MediaError(
            phrase(
                "{name} is a {kind} picture, not {wanted}.", name=name, kind=kind, wanted=wanted
            ),
            "Send it as an image.",
        )
    if kind == "SILK":
        raise MediaError(
            phrase("{name} is a SILK voice message, not {wanted}.", name=name, wanted=wanted),
            "Send it as audio.",
        )


def _no_index(name: str) -> MediaError:
    return MediaError(
        phrase(
            "{name} is truncated: it lacks the index, which an MP4 or M4A recorder writes last.",
            name=name,
        ),
        "Copy it again, or let the app that recorded it repair it.",
    )


def _unknown_format(name: str, wanted: str) -> MediaError:
    if wanted == "any" or (mimetypes.guess_type(name)[0] or "").startswith("image"):
        return MediaError(
            phrase("{name} is not a picture, sound or video in a supported format.", name=name),
            "Its start may be damaged. Copy it again, or export it as JPEG, MP3 or MP4.",
        )
    examples = "WAV, FLAC, MP3, M4A or OGG" if wanted == "audio" else "MP4, MOV, WebM or MKV"
    return MediaError(
        phrase("{name} is not {wanted} in a supported format.", name=name, wanted=wanted),
        phrase("Use {examples}.", examples=examples),
    )


def video_track(container: InputContainer) -> av.VideoStream | None:
    tracks = container.streams.video
    return next((one for one in tracks if not one.disposition & Disposition.attached_pic), None)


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
    container: InputContainer,
    track: av.AudioStream | av.VideoStream,
    name: str,
    on_damage: Callable[[MediaError], None] = refuse,
) -> Iterator[Any]:
    """If `on_damage` returns, what can still be decoded follows."""
    if not track.codec_context:
        raise MediaError(
            phrase("{name} has {type} in an unknown codec.", name=name, type=track.type),
            "Convert it.",
        )
    allowed = _BAD_PACKETS_ALLOWED.get(container.format.name, 0)
    packets: Iterator[Any] = container.demux(track)
    if container.format.name == "mp3":
        packets = _without_tags(packets)
    try:
        for packet in packets:
            try:
                yield from _amr_silence(packet, track.codec_context) or packet.decode()
            except av.FFmpegError as error:
                if (allowed := allowed - 1) < 0:
                    on_damage(damaged(name, error.strerror))
    except (av.FFmpegError, OSError) as error:
        on_damage(damaged(name, error.strerror))


def _without_tags(packets: Iterator[Any]) -> Iterator[Any]:
    """Joined MP3 files have tags between their frames, and a cover in one can pass for sound."""
    tags_end = 0
    for packet in packets:
        if packet.size and (size := tags_size(bytes(packet))):
            tags_end = max(tags_end, (packet.pos or 0) + size)
        elif packet.pos is None or packet.pos >= tags_end:
            yield packet


def _amr_silence(packet: Any, decoder: Any) -> list[av.AudioFrame]:
    first_silent = _FIRST_SILENT_FRAME_TYPE.get(decoder.name)
    if not (first_silent and packet.size) or bytes(packet)[0] >> 3 & 15 < first_silent:
        return []
    frame = av.AudioFrame(decoder.format, decoder.layout, decoder.sample_rate // 50)
    frame.sample_rate = decoder.sample_rate
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return [frame]
