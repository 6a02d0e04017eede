"""The files that pass between us and one engine."""

import shutil
from pathlib import Path

from omni_ascend.protocol.engine_files import ANY_ROUND, DONE_FLAG, PIECES, SESSIONS
from omni_ascend.support import disk


class Scratch:
    def __init__(self, folder: Path) -> None:
        self._sessions = folder / SESSIONS
        self.folder = folder
        self.input_file = folder / "input"

    def require_room(self) -> None:
        """The engine drops, in silence, a clip or picture that it cannot write."""
        disk.require_room(self.folder)

    def write_input(self, content: bytes) -> None:
        with disk.writing_in(self.folder):
            self.input_file.write_bytes(content)

    def finished_speech(self, session_id: str) -> int | None:
        """How many audio deltas a spoken reply had, once it is complete. Told once per reply.

        No event marks the last one; the engine only leaves a flag beside its copies of them.
        """
        for flag in (self._sessions / session_id).glob(f"{ANY_ROUND}/{DONE_FLAG}"):
            flag.unlink()
            return len(list(flag.parent.glob(PIECES)))
        return None

    def clear_files(self) -> None:
        """Within a session, whose folders stay: the engine makes some of them only once."""
        self.input_file.unlink(missing_ok=True)
        for entry in list(self._sessions.rglob("*")):
            if not entry.is_dir():
                entry.unlink(missing_ok=True)

    def clear(self) -> None:
        """Between sessions: the engine leaves each reply's text and sound behind."""
        self.input_file.unlink(missing_ok=True)
        # The folder itself stays: on a full disk the engine could not make it again.
        for entry in self._sessions.glob("*"):
            if entry.is_dir():
                shutil.rmtree(entry, ignore_errors=True)
            else:
                entry.unlink(missing_ok=True)
