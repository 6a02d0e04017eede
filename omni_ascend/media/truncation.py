"""Tell from a file's framing that its end is missing, where FFmpeg may stop there in silence.

AMR and FLAC are not here, because their decoders fail on a cut frame.
"""

import io
from collections.abc import Callable
from typing import BinaryIO

# The size of the box, page or frame that starts with these bytes; None if it is none of those.
_UnitSize = Callable[[bytes], int | None]

_PEEK_BYTES = 27 + 255  # the longest header, Ogg's
_MOST_UNITS = 500_000
_MPEG1_KBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_MPEG1_RATES = (44_100, 48_000, 32_000, 0)
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"mfra", b"sidx", b"styp")
_MP4_FILLERS = (b"free", b"skip", b"wide", b"uuid", b"meta")
_TS_PACKET_BYTES = 188
_ID3V1_BYTES = 128
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_HEADER_BYTES = 65_536


def is_truncated(file: BinaryIO, kind: str | None) -> bool:
    length = file.seek(0, io.SEEK_END)
    head = _peek(file, 0)
    match kind:
        case "MP4":
            return _overruns(file, 0, length, _mp4_box)
        case "Matroska":
            return _overruns(file, 0, length, _matroska_element)
        case "OGG":
            return _overruns(file, 0, length, _ogg_page)
        case "AVI" | "AIFF":
            size = int.from_bytes(head[4:8], "little" if kind == "AVI" else "big")
            return length < size + 7 < 0xFFFFFFFF
        case "AU":
            start, size = int.from_bytes(head[4:8], "big"), int.from_bytes(head[8:12], "big")
            return size != 0xFFFFFFFF and length < start + size
        case "W64":
            return length < int.from_bytes(head[16:24], "little") - 7 < 2**62
        case "ASF":
            return _asf_size(file) > length
        case "CAF":
            return _overruns(file, 8, length, _caf_chunk)
        case "FLV":
            return _overruns(file, 13, length, _flv_tag)
        case "ID3" | None:
            return _stream_is_truncated(file, head, length)
    return False


def has_mp4_index(file: BinaryIO) -> bool:
    position, length = 0, file.seek(0, io.SEEK_END)
    for _ in range(_MOST_UNITS):
        if position >= length or not (size := _mp4_box(head := _peek(file, position))):
            break
        if head[4:8] == b"moov":
            return True
        position += size
    return False


def tags_size(data: bytes) -> int:
    """Of the tags at the start: the one that ends an MP3 file, and the one that begins the next."""
    closing = _ID3V1_BYTES if data.startswith(b"TAG") else 0
    return closing + (_id3_tag(data[closing:]) or 0)


def _stream_is_truncated(file: BinaryIO, head: bytes, length: int) -> bool:
    """MP3, AAC and MPEG-TS: runs of frames with no container round them."""
    if head[:1] == head[_TS_PACKET_BYTES : _TS_PACKET_BYTES + 1] == b"G":
        return _overruns(file, 0, length, lambda at: _TS_PACKET_BYTES if at[:1] == b"G" else None)
    start = _id3_tag(head) or 0
    first = _peek(file, start)
    if not (start or _audio_frame(first)) or head.startswith(b"\xff\xfe"):  # UTF-16 text
        return False
    mark = max(first.find(word, 0, 44) for word in (b"Xing", b"Info"))
    if mark > 0 and len(first) >= mark + 16 and first[mark + 7] & 3 == 3:
        # Some encoders count a tag that has since been removed.
        promised = int.from_bytes(first[mark + 12 : mark + 16], "big")
        if promised * 0.97 > length:
            return True
    return _overruns(file, 0, length, lambda at: tags_size(at) or _audio_frame(at))


def _peek(file: BinaryIO, position: int) -> bytes:
    file.seek(position)
    return file.read(_PEEK_BYTES)


def _overruns(file: BinaryIO, position: int, length: int, unit_size: _UnitSize) -> bool:
    for _ in range(_MOST_UNITS):
        if position >= length or not (size := unit_size(_peek(file, position))):
            break
        position += size
    return position > length


def _mp4_box(head: bytes) -> int | None:
    # Phones append trailers of their own, which are no boxes.
    if head[4:8] not in _MP4_BOXES + _MP4_FILLERS:
        return None
    size = int.from_bytes(head[:4], "big")
    return int.from_bytes(head[8:16], "big") if size == 1 else size


def _matroska_element(head: bytes) -> int | None:
    id_bytes = 9 - head[0].bit_length()
    # A browser's recording may stop just after the next element's id.
    if id_bytes > 4 or len(head) <= id_bytes or not head[id_bytes]:
        return None
    size_bytes = 9 - head[id_bytes].bit_length()
    header = id_bytes + size_bytes
    unknown = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(head[id_bytes:header], "big") & unknown
    if size == unknown:
        return header  # written live: go on with its children
    is_segment = head.startswith(b"\x18\x53\x80\x67")
    return None if is_segment and not size else header + size


def _ogg_page(head: bytes) -> int | None:
    if not head.startswith(b"OggS"):
        return None
    segments = head[26] if len(head) > 26 else 0
    return 27 + segments + sum(head[27 : 27 + segments])


def _asf_size(file: BinaryIO) -> int:
    file.seek(0)
    _, _, properties = file.read(_ASF_HEADER_BYTES).partition(_ASF_FILE_PROPERTIES)
    return int.from_bytes(properties[24:32], "little")


def _caf_chunk(head: bytes) -> int | None:
    size = int.from_bytes(head[4:12], "big", signed=True)
    return 12 + size if size >= 0 and head[:4].isalpha() else None


def _flv_tag(head: bytes) -> int | None:
    return 15 + int.from_bytes(head[1:4], "big") if head[0] in (8, 9, 18) else None


def _id3_tag(head: bytes) -> int | None:
    if not head.startswith(b"ID3"):
        return None
    return 10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))


def _audio_frame(head: bytes) -> int | None:
    if len(head) < 6 or head[0] != 0xFF:
        return None
    if head[1] & 0xF6 == 0xF0:  # AAC
        return int.from_bytes(head[3:6], "big") >> 5 & 0x1FFF
    if head[1] & 0xE6 != 0xE2:  # anything but MPEG layer III
        return None
    version = head[1] >> 3 & 3
    rate = _MPEG1_RATES[head[2] >> 2 & 3] >> {3: 0, 2: 1}.get(version, 2)
    kbits = (_MPEG1_KBITS if version == 3 else _MPEG2_KBITS)[head[2] >> 4]
    if not rate or not kbits:
        return None
    return (144_000 if version == 3 else 72_000) * kbits // rate + (head[2] >> 1 & 1)
