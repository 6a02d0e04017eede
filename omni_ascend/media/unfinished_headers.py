"""AIFF, AU and Wave64 whose recorder never came back to write the sizes, which FFmpeg needs."""

import io
from typing import Any, BinaryIO, cast

_HEADER_BYTES = 65_536
_W64_DATA = b"data" + bytes.fromhex("f3acd3118cd100c04f8edb8a")
_W64_UNKNOWN = 2**62
# Bytes to be read in place of the file's own, by their position.
_Patches = dict[int, bytes]


def with_sizes(file: BinaryIO, kind: str | None) -> BinaryIO:
    """The file as it would be had it been closed."""
    sizes = {"AIFF": _aiff_sizes, "AU": _au_sizes, "W64": _w64_sizes}.get(kind or "")
    if not sizes:
        return file
    length = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(_HEADER_BYTES)
    patches = sizes(head, length)
    return cast(BinaryIO, _PatchedFile(file, patches)) if patches else file


def _aiff_sizes(head: bytes, length: int) -> _Patches:
    at = head.find(b"SSND") + 4
    if at < 4 or int.from_bytes(head[at : at + 4], "big") > 8 or length >= 2**31:
        return {}
    return {4: (length - 8).to_bytes(4, "big"), at: max(0, length - at - 4).to_bytes(4, "big")}


def _au_sizes(head: bytes, length: int) -> _Patches:
    """The format has a mark of its own for an unknown size."""
    return {} if int.from_bytes(head[8:12], "big", signed=True) > 0 else {8: b"\xff" * 4}


def _w64_sizes(head: bytes, length: int) -> _Patches:
    start = head.find(_W64_DATA)
    at = start + len(_W64_DATA)
    if start < 0 or 24 < int.from_bytes(head[at : at + 8], "little") < _W64_UNKNOWN:
        return {}
    return {16: length.to_bytes(8, "little"), at: (length - start).to_bytes(8, "little")}


class _PatchedFile:
    def __init__(self, file: BinaryIO, patches: _Patches) -> None:
        self._file = file
        self._patches = patches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        start = self._file.tell()
        data = bytearray(self._file.read(size))
        for position, patch in self._patches.items():
            for index, byte in enumerate(patch, position - start):
                if 0 <= index < len(data):
                    data[index] = byte
        return bytes(data)
