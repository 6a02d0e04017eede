"""A caller's recording of any length, as blocks of 16 kHz mono."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from omni_ascend.client.chat.inputs import Audio, File, as_audio, to_recording
from omni_ascend.media import audio
from omni_ascend.media.mixing import Samples
from omni_ascend.media.sources import MediaInput, checked
from omni_ascend.phrases import phrase


class Recording:
    """Can be read more than once, even if it came through a pipe."""

    def __init__(self, given: Audio | File) -> None:
        sound = as_audio(given)
        content = to_recording(sound)
        self._track = sound.track
        self._content = checked(content, None) if isinstance(content, Path | bytes) else content

    def blocks(self, warnings: list[str] | None = None) -> Iterator[Samples]:
        """With a list for `warnings`, a damaged file gives its readable part."""
        if isinstance(self._content, MediaInput):
            source, name = self._content.source, self._content.name
            return audio.stream_audio(source, name=name, track=self._track, warnings=warnings)
        return iter([self._content])

    def digest(self) -> str:
        if not isinstance(self._content, MediaInput):
            return hashlib.sha256(self._content.tobytes()).hexdigest()
        digest = hashlib.sha256()
        with self._content.open() as file:
            while block := file.read(2**20):
                digest.update(block)
        return digest.hexdigest() + (
            phrase(" track {track}", track=self._track) if self._track else ""
        )
