"""Files to the cells that they take in the context."""

from pathlib import Path

from omni_ascend.simulator.model import images
from omni_ascend.simulator.model.audio import INPUT_RATE, hear
from omni_ascend.simulator.model.context import Cell, Embedding
from omni_ascend.simulator.process import log
from omni_ascend.simulator.process.crashes import NativeError

_LONGEST_CLIP = 30 * INPUT_RATE


def read_file(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError):
        return b""


def encode_audio(path: str) -> list[Cell]:
    """An unreadable file takes no positions, and is no error."""
    clip = hear(read_file(path))
    if clip is None:
        log.warning(f"stream_prefill: audio encoding failed, skipping audio for this frame: {path}")
        return []
    if clip.samples > _LONGEST_CLIP:
        log.plain("build_whisper: FATAL - Position encoding view would overflow! offset=0")
        raise NativeError(
            "std::runtime_error", "Position encoding buffer overflow - view exceeds bounds"
        )
    return [Embedding(clip)] * clip.positions


def encode_image(path: str, slice_limit: int) -> list[Cell]:
    """The overview and any slices, with their markers; nothing for an unreadable file."""
    picture = images.see(read_file(path))
    if picture is None:
        log.error(f"stream_prefill: failed to create vision embeddings for {path}")
        return []
    cells: list[Cell] = [b"<image>", *[Embedding(picture)] * images.POSITIONS, b"</image>"]
    slices = picture.slices(slice_limit)
    for _ in range(slices):
        cells += [b"<slice>", *[Embedding(picture, is_slice=True)] * images.POSITIONS, b"</slice>"]
    return [*cells, b"\n"] if slices else cells
