"""Pick up the speech that the legacy API leaves in files."""

import time
from collections.abc import Iterator
from pathlib import Path

from omni_ascend.errors import EngineError
from omni_ascend.protocol.engine_files import DONE_FLAG, piece_name, round_folder
from omni_ascend.protocol.events import AudioDelta
from omni_ascend.reasons import Reason

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 60


class SpeechFolder:
    def __init__(self, output: Path) -> None:
        self._folder = output / round_folder(0)
        self._next = 0

    def new_pieces(self) -> Iterator[AudioDelta]:
        """A file may be half-written until the next one, or the flag, exists."""
        while True:
            whole = self._exists(DONE_FLAG) or self._exists(piece_name(self._next + 1))
            if not whole or not self._exists(piece_name(self._next)):
                return
            import soundfile

            samples, _ = soundfile.read(self._folder / piece_name(self._next), dtype="float32")
            self._next += 1
            yield AudioDelta(samples.tobytes())

    def remaining_pieces(self, *, expected: bool) -> Iterator[AudioDelta]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            finished = self._exists(DONE_FLAG) or not expected
            for piece in self.new_pieces():
                deadline = time.monotonic() + _PATIENCE_SECONDS
                yield piece
            if finished:
                return
            if time.monotonic() > deadline:
                raise EngineError(
                    "The engine did not finish speaking its reply.",
                    "Check its token2wav-gguf files, and that it shares this disk.",
                    reason=Reason.SPEECH_INCOMPLETE,
                )
            time.sleep(_POLL_SECONDS)

    def _exists(self, name: str) -> bool:
        return (self._folder / name).exists()
