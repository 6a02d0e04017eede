"""The voices in a home folder.

`voices/NAME/voice.json` names an edition, the folder beside it that holds the clip and the cache.
Writing that record is the one step that adds or replaces a voice, so none is ever seen half made.
"""

import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.voices import as_name
from omni_ascend.reasons import Reason
from omni_ascend.support.files import lock_or_refuse, protect_newer, read_record, write_record

VOICE_VERSION = 1
CLIP_NAME = "clip.wav"
_RECORD = "voice.json"
_DRAFT = ".draft"
_NAMES_SHOWN = 20


@dataclass(frozen=True)
class StoredVoice:
    name: str
    folder: Path  # of its edition
    seconds: float
    created: str
    # The simulator's cache is of no use to a real engine.
    simulated: bool

    @property
    def edition(self) -> str:
        """Its folder within the store."""
        return f"{self.name}/{self.folder.name}"

    @property
    def clip(self) -> Path:
        return self.folder / CLIP_NAME


class VoiceStore:
    def __init__(self, home: Path) -> None:
        self.folder = home.absolute() / "voices"

    def names(self) -> list[str]:
        found = (record.parent.name for record in self.folder.glob(f"*/{_RECORD}"))
        return sorted(name for name in found if as_name(name) == name)

    def listing(self) -> tuple[list[StoredVoice], list[OmniError]]:
        """The voices that can be read, and what is wrong with the others."""
        voices, faults = [], []
        for name in self.names():
            try:
                voices.append(self.get(name))
            except OmniError as fault:
                faults.append(fault)
        return voices, faults

    def has(self, text: str) -> bool:
        name = as_name(text)
        return name is not None and self._record(name).is_file()

    def get(self, text: str) -> StoredVoice:
        name = self._known(text)
        record = read_record(self._record(name), VOICE_VERSION, "voice")
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            seconds, created = float(record["seconds"]), str(record["created"])
            usable = math.isfinite(seconds) and created.isprintable()
            if usable and re.fullmatch("[0-9a-f]+", record["edition"]):
                folder = self.folder / name / record["edition"]
                return StoredVoice(name, folder, seconds, created, bool(record["simulated"]))
        raise OmniError(
            phrase("The record of the voice {name} is damaged.", name=name),
            "Add the voice again with --replace.",
        )

    def remove(self, text: str) -> str:
        name = self._known(text)
        self.protect_newer(name)
        self._record(name).unlink()
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return name

    def protect_newer(self, name: str) -> None:
        protect_newer(self._record(name), VOICE_VERSION, "voice")

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """An empty folder to work in, for one command at a time. It is gone afterwards."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        refusal = "Another voice is being added.", "Wait for it to finish."
        with lock_or_refuse(self.folder / ".lock", *refusal):
            self._sweep()
            try:
                (self.folder / _DRAFT).mkdir()
                yield self.folder / _DRAFT
            finally:
                self._sweep()

    def commit(self, name: str, files: Path, seconds: float, *, simulated: bool) -> StoredVoice:
        """Within `drafting`, make the folder `files` the voice `name`."""
        edition = os.urandom(6).hex()
        (self.folder / name).mkdir(exist_ok=True)
        files.rename(self.folder / name / edition)
        fields = {
            "edition": edition,
            "seconds": round(seconds, 2),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "simulated": simulated,
        }
        write_record(self._record(name), VOICE_VERSION, fields)
        return self.get(name)

    def _sweep(self) -> None:
        """Delete what no record names: replaced editions, and what a killed command left."""
        shutil.rmtree(self.folder / _DRAFT, ignore_errors=True)
        for edition in list(self.folder.glob("*/" + "[0-9a-f]" * 12)):
            name = edition.parent.name
            with suppress(OmniError, OSError):  # a record that we cannot read keeps its files
                if as_name(name) == name and not (
                    self.has(name) and self.get(name).folder == edition
                ):
                    shutil.rmtree(edition)
                    edition.parent.rmdir()

    def _record(self, name: str) -> Path:
        return self.folder / name / _RECORD

    def _known(self, text: str) -> str:
        if (name := as_name(text)) and self.has(name):
            return name
        names = ", ".join(self.names()[:_NAMES_SHOWN])
        raise RefusedError(
            phrase("There is no voice named {text!r}.", text=text[:80]),
            phrase("The stored voices are: {names}.", names=names)
            if names
            else "None is stored. The host's operator can run `omni-ascend voices add`.",
            reason=Reason.UNKNOWN_VOICE,
        )
