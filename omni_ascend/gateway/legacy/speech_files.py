"""A spoken reply, as the files in which legacy callers look for it."""

from pathlib import Path

from omni_ascend import files
from omni_ascend.media.encode import wav_bytes
from omni_ascend.protocol.speech_files import DONE_FLAG, PIECES, first_piece, piece_name
from omni_ascend.protocol.turn import OUTPUT_RATE


class SpeechFiles:
    def __init__(self, folder: Path, round_number: int) -> None:
        self._folder = folder
        self._next = first_piece(round_number)
        folder.mkdir(parents=True, exist_ok=True)
        for stale in [folder / DONE_FLAG, *folder.glob(PIECES)]:
            stale.unlink(missing_ok=True)

    def add(self, pcm: bytes) -> None:
        with files.replacing(self._folder / piece_name(self._next)) as draft:
            draft.write_bytes(wav_bytes(pcm, OUTPUT_RATE))
        self._next += 1

    def finish(self) -> None:
        files.write_text(self._folder / DONE_FLAG, f"{max(0, self._next - 1)}\n")
