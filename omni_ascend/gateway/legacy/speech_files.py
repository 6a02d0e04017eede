"""Speech, as the files in which legacy callers look for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.media.encode import wav_bytes
from omni_ascend.phrases import phrase
from omni_ascend.protocol.engine_files import DONE_FLAG, PIECES, first_piece, piece_name
from omni_ascend.protocol.turn import OUTPUT_RATE
from omni_ascend.reasons import Reason
from omni_ascend.support import files


class SpeechFiles:
    def __init__(self, folder: Path, round_number: int = 0) -> None:
        self._folder = folder
        self._next = first_piece(round_number)
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for stale in [folder / DONE_FLAG, *folder.glob(PIECES)]:
                stale.unlink(missing_ok=True)

    def add(self, pcm: bytes, round_number: int = 0) -> None:
        """In a call, each chunk is a round. The numbers never go back."""
        number = max(self._next, first_piece(round_number))
        self._write(piece_name(number), wav_bytes(pcm, OUTPUT_RATE))
        self._next = number + 1

    def finish(self) -> None:
        self._write(DONE_FLAG, b"%d\n" % max(0, self._next - 1))

    def _write(self, name: str, data: bytes) -> None:
        path = self._folder / name
        with _writing(path), files.replacing(path) as draft:
            draft.write_bytes(data)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, OmniError) as error:
        failure = error if isinstance(error, OSError) else error.__cause__
        raise OmniError(
            phrase(
                "Cannot write the speech to {path}: {failure}.",
                path=path,
                failure=getattr(failure, "strerror", error),
            ),
            "Make room there, or give omni_init another `output_dir`.",
            reason=Reason.SPEECH_NOT_SAVED,
        ) from None
