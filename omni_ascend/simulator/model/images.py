"""The size of an image, and the slices that the engine cuts it into."""

import math
import struct
from dataclasses import dataclass

POSITIONS = 64  # of the overview, and of each slice
_TILE = 448
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)


@dataclass(frozen=True)
class SeenPicture:
    width: int
    height: int

    def slices(self, limit: int) -> int:
        """How many tiles follow the overview under `max_slice_nums`."""
        if limit < 1 or max(self.width, self.height) <= _TILE:
            return 0
        wanted = min(math.ceil(self.width * self.height / _TILE**2), limit)
        grids = [
            (columns, count // columns)
            for count in range(max(2, wanted - 1), min(limit, wanted + 1) + 1)
            for columns in range(1, count + 1)
            if count % columns == 0
        ]
        shape = math.log(self.width / self.height)
        best = min(grids, key=lambda grid: abs(shape - math.log(grid[0] / grid[1])), default=(1, 1))
        return math.prod(best)


def see(data: bytes) -> SeenPicture | None:
    """Read the header of a JPEG, PNG, GIF or BMP file; None for anything else."""
    try:
        width, height = _size(data)
    except struct.error:
        return None
    return SeenPicture(width, abs(height)) if width > 0 and height else None


def _size(data: bytes) -> tuple[int, ...]:
    if data.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND" in data:
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"BM"):
        return struct.unpack_from("<ii", data, 18)
    offset = 2
    while data.startswith(b"\xff\xd8"):
        marker, length = struct.unpack_from(">xBH", data, offset)
        if marker in _JPEG_FRAMES:
            return struct.unpack_from(">HH", data, offset + 5)[::-1]
        offset += 2 + length
    return 0, 0
