"""Sets of byte positions, as sorted, disjoint, half-open ranges."""

from collections.abc import Iterable

ByteSpan = tuple[int, int]


def merge(spans: Iterable[ByteSpan]) -> list[ByteSpan]:
    merged: list[ByteSpan] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        elif start < end:
            merged.append((start, end))
    return merged


def clip(spans: Iterable[ByteSpan], start: int, end: int) -> list[ByteSpan]:
    return [(max(a, start), min(b, end)) for a, b in spans if max(a, start) < min(b, end)]


def gaps(spans: Iterable[ByteSpan], size: int) -> list[ByteSpan]:
    """What `spans` leave uncovered of a file of `size` bytes."""
    edges = [0, *(edge for span in merge(spans) for edge in span), size]
    return clip(zip(edges[::2], edges[1::2], strict=True), 0, size)


def length(spans: Iterable[ByteSpan]) -> int:
    return sum(end - start for start, end in spans)
