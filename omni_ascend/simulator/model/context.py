"""The model's context: one cell for each position, filled and slid as the engine does it."""

from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from omni_ascend.simulator.files import TRAINED_CONTEXT
from omni_ascend.simulator.model.audio import HeardClip
from omni_ascend.simulator.model.images import SeenPicture
from omni_ascend.simulator.model.vocabulary import prompt_tokens
from omni_ascend.simulator.process import log

_RESERVE = 1024  # positions that the engine wants free after a turn
_PRESERVED = 2048  # positions of recent rounds that survive a slide
_DUPLEX_LAST_CALL = 512


@dataclass(frozen=True, eq=False)
class Embedding:
    """One encoded input. The same object stands in every position that it takes."""

    source: HeardClip | SeenPicture
    is_slice: bool = False


Cell = bytes | Embedding


class Context:
    def __init__(self, size: int, batch: int, *, duplex: bool) -> None:
        self.cells: list[Cell] = []
        self._size, self._batch, self._duplex = size, max(1, batch), duplex
        # With size 0 the cache is as large as the model's, but sliding still goes by the 0.
        self.capacity = -(-size // 256) * 256 or TRAINED_CONTEXT
        self._kept = 0
        self._round_ends: list[int] = []

    def __len__(self) -> int:
        return len(self.cells)

    def add_text(self, text: str | bytes) -> None:
        tokens = prompt_tokens(text.encode() if isinstance(text, str) else text)
        self.add(list(islice(tokens, self.capacity + self._batch)))

    def add(self, cells: list[Cell]) -> None:
        """Append whole batches while they fit. The rest is lost, with a log line and no error."""
        self._make_room(len(cells))
        for start in range(0, len(cells), self._batch):
            batch = cells[start : start + self._batch]
            if len(self) + len(batch) > self.capacity:
                log.error(
                    f"eval_tokens : failed to eval. token {start}/{len(cells)} "
                    f"(batch size {self._batch}, n_past {len(self)})"
                )
                return
            self.cells += batch

    def keep_all(self) -> None:
        """Protect what is there, the system prompt, from sliding."""
        self._kept = len(self)

    def end_round(self) -> None:
        if self._duplex:
            self._make_room(0, idle=True)
        elif len(self) > self._size - _RESERVE:
            self._make_room(_RESERVE)
        self._round_ends.append(len(self))

    def _make_room(self, needed: int, *, idle: bool = False) -> None:
        margin = (_PRESERVED if idle else _DUPLEX_LAST_CALL) if self._duplex else 0
        if len(self) + needed < self._size - margin:
            return
        before = len(self)
        cut = self._duplex_cut() if self._duplex else self._turn_cut()
        if cut > self._kept:
            del self.cells[self._kept : cut]
            self._round_ends = [end - before + len(self) for end in self._round_ends if end > cut]
            log.note(f"⚠️ KV Cache 滑动窗口完成: n_past {before}→{len(self)}")

    def _turn_cut(self) -> int:
        """Drop old rounds if there are enough of them, else the older half of the positions."""
        if self._round_ends:
            starts = [self._kept, *self._round_ends[:-1]]
            recent = (start for start in starts if self._round_ends[-1] - start <= _PRESERVED)
            if (cut := next(recent, starts[-1])) > self._kept:
                return cut
        return self._kept + (len(self) - self._kept) // 2

    def _duplex_cut(self) -> int:
        earliest = len(self) - max(self._size // 4, _PRESERVED)
        if len(self._round_ends) < 2:
            return earliest
        return next((end for end in self._round_ends[:-1] if end >= earliest), self._round_ends[-2])

    def segments(self) -> list[dict[str, Any]]:
        """The context for the journal: runs of text, and the media between them."""
        return [_segment(key, list(cells)) for key, cells in groupby(self.cells, _embedding)]


def _embedding(cell: Cell) -> Embedding | None:
    return cell if isinstance(cell, Embedding) else None


def _segment(embedding: Embedding | None, cells: list[Cell]) -> dict[str, Any]:
    fields: dict[str, Any]
    if embedding is None:
        text = b"".join(cell for cell in cells if isinstance(cell, bytes))
        fields = {"kind": "text", "text": text.decode(errors="replace")}
    elif isinstance(source := embedding.source, HeardClip):
        fields = {"kind": "audio", "seconds": source.seconds, "hertz": source.hertz}
    else:
        kind = "slice" if embedding.is_slice else "image"
        fields = {"kind": kind, "width": source.width, "height": source.height}
    return fields | {"positions": len(cells)}
