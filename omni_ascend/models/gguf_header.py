"""The facts at the head of a GGUF file.

`gguf.GGUFReader` makes two numpy arrays for every string, which costs seconds and hundreds of
megabytes on a vocabulary of 150,000 tokens, so the header is walked here.
"""

import math
import mmap
import struct
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_FETCH_AGAIN = "Run `omni-ascend download` to replace it."


@dataclass(frozen=True)
class GgufHeader:
    # Arrays are None unless they were asked for.
    metadata: dict[str, Any]
    # The least size of a file that holds all the tensors.
    whole_size: int


class _Cursor:
    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.offset = 4

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{count}{code}", self.data, self.skip(code, count))

    def number(self, code: str) -> Any:
        return self.numbers(code)[0]

    def skip(self, code: str, count: int) -> int:
        start = self.offset
        self.offset += struct.calcsize(code) * count
        if self.offset > len(self.data):
            raise EOFError
        return start

    def string(self) -> str:
        start = self.skip("B", self.number("Q"))
        return self.data[start : self.offset].decode(errors="replace")

    def value(self, kind: int, keep_array: bool) -> Any:
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self.number(_SCALARS[kind])
        item, count = self.number("I"), self.number("Q")
        if item == _STRING:
            strings = [self.string() for _ in range(count)]
            return strings if keep_array else None
        if keep_array:
            return self.numbers(_SCALARS[item], count)
        self.skip(_SCALARS[item], count)
        return None


def read_header(path: Path, arrays: Container[str] = ()) -> GgufHeader:
    try:
        with path.open("rb") as file:
            if not (start := file.read(64)).startswith(b"GGUF"):
                raise OmniError(
                    phrase("{path} {start}.", path=path, start=_not_gguf(start)), _FETCH_AGAIN
                )
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _parse(_Cursor(data), arrays)
    except OSError as error:
        raise OmniError(
            phrase("{path} cannot be read: {strerror}.", path=path, strerror=error.strerror),
            "Check the path.",
        ) from error
    except (EOFError, KeyError, TypeError, ZeroDivisionError) as error:
        raise OmniError(
            phrase("{path} is truncated or damaged in its header.", path=path), _FETCH_AGAIN
        ) from error


def file_fault(path: Path) -> str | None:
    """What shows without hashing, which takes a minute; `download --verify` does that."""
    try:
        needed, size = read_header(path).whole_size, path.stat().st_size
    except OmniError as error:
        return error.cause
    return (
        phrase(
            "{path} is truncated: {size:,} of {needed:,} bytes.",
            path=path,
            size=size,
            needed=needed,
        )
        if size < needed
        else None
    )


def _not_gguf(start: bytes) -> str:
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not a GGUF file"
    return "is not a GGUF file" if start else "is empty"


def _parse(cursor: _Cursor, arrays: Container[str]) -> GgufHeader:
    from gguf.constants import GGML_QUANT_SIZES

    sizes = {int(kind): size for kind, size in GGML_QUANT_SIZES.items()}
    cursor.skip("I", 1)
    tensor_count, key_count = cursor.numbers("Q", 2)
    metadata = {}
    for _ in range(key_count):
        key = cursor.string()
        metadata[key] = cursor.value(cursor.number("I"), key in arrays)
    data_size = 0
    for _ in range(tensor_count):
        cursor.string()
        elements = math.prod(cursor.numbers("Q", cursor.number("I")))
        # A type newer than the library is no sign of damage.
        block_length, block_bytes = sizes.get(cursor.number("I"), (1, 0))
        data_size = max(data_size, cursor.number("Q") + elements // block_length * block_bytes)
    padding = -cursor.offset % metadata.get("general.alignment", 32) if data_size else 0
    return GgufHeader(metadata, cursor.offset + padding + data_size)
