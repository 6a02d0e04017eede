"""The voice messages of WeChat and QQ, which FFmpeg cannot read."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from omni_ascend.errors import MediaError
from omni_ascend.media.mixing import Samples, to_model_rate
from omni_ascend.media.sources import MediaInput, damaged, truncated

_MARK = b"#!SILK_V3"
_RATE = 24_000
_MOST_PACKET_BYTES = 1024
_MOST_FRAMES_IN_A_PACKET = 5
_END_OF_STREAM = 0xFFFF


def blocks(recording: MediaInput, on_damage: Callable[[MediaError], None]) -> Iterator[Samples]:
    with recording.open() as file:
        yield from to_model_rate(_frames(file, recording.name, on_damage), _RATE)


def _frames(
    file: BinaryIO, name: str, on_damage: Callable[[MediaError], None]
) -> Iterator[Samples]:
    try:
        yield from _decode(_packets(file, name), name)
    except MediaError as error:
        on_damage(error)


def _packets(file: BinaryIO, name: str) -> Iterator[bytes]:
    file.seek(1 if file.read(1) == b"\x02" else 0)  # Tencent's apps add this byte
    if file.read(len(_MARK)) != _MARK:
        raise damaged(name, "its header cannot be read")
    while header := file.read(2):
        size = int.from_bytes(header, "little")
        if size == _END_OF_STREAM:
            return
        if size > _MOST_PACKET_BYTES:
            raise damaged(name, "a packet has an impossible size")
        packet = file.read(size)
        if len(header) < 2 or len(packet) < size:
            raise truncated(name)
        yield packet


def _decode(packets: Iterator[bytes], name: str) -> Iterator[Samples]:
    # pysilk.decode cannot stream, and loses sound where a packet holds several frames.
    from pysilk.backends.cffi._silk import ffi, lib

    size = ffi.new("int32_t *")
    lib.SKP_Silk_SDK_Get_Decoder_Size(size)
    state = ffi.new("char[]", size[0])
    lib.SKP_Silk_SDK_InitDecoder(state)
    control = ffi.new("SKP_SILK_SDK_DecControlStruct *")
    control.API_sampleRate = _RATE
    output, count = ffi.new("int16_t[]", _RATE), ffi.new("int16_t *")
    for packet in packets:
        lost = not packet  # as in a pause; the decoder fills it in
        for _ in range(max(1, control.framesPerPacket) if lost else _MOST_FRAMES_IN_A_PACKET):
            if lib.SKP_Silk_SDK_Decode(state, control, lost, packet, len(packet), output, count):
                raise damaged(name, "a packet cannot be decoded")
            frame = np.frombuffer(ffi.buffer(output), np.int16, count[0])
            yield np.asarray(frame / 2**15, np.float32).reshape(-1, 1)
            if not (lost or control.moreInternalDecoderFrames):
                break
