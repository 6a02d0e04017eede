"""The files that pass between us and one engine."""

import shutil
from pathlib import Path

from omni_ascend.protocol.speech_files import ANY_ROUND, DONE_FLAG, PIECES, SESSIONS


class Scratch:
    def __init__(self, folder: Path) -> None:
        self._sessions = folder / SESSIONS
        self.input_file = folder / "input"

    def finished_speech(self, session_id: str) -> int | None:
        """How many audio deltas a spoken reply had, once it is complete. Told once per reply.

        No event marks the last one; the engine only leaves a flag beside its copies of them.
        """
        for flag in (self._sessions / session_id).glob(f"{ANY_ROUND}/{DONE_FLAG}"):
            flag.unlink()
            return len(list(flag.parent.glob(PIECES)))
        return None

    def clear(self) -> None:
        """Between sessions: the engine leaves each reply's text and sound behind."""
        self.input_file.unlink(missing_ok=True)
        shutil.rmtree(self._sessions, ignore_errors=True)
