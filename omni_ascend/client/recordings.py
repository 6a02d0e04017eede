"""A caller's recording of any length, as blocks of 16 kHz mono."""

import hashlib
import os
from collections.abc import Iterator

import numpy as np

from omni_ascend.client.inputs import Audio, File, as_source
from omni_ascend.errors import UsageError
from omni_ascend.media import audio
from omni_ascend.media.mixing import Samples
from omni_ascend.media.sources import Input, checked


def as_audio(given: Audio | File) -> Audio:
    return given if isinstance(given, Audio) else Audio(given)


class Recording:
    """Can be read more than once, even if it came through a pipe."""

    def __init__(self, given: Audio | File) -> None:
        item = as_audio(given)
        self._content: Input | Samples
        if item.rate is not None and not isinstance(item.source, str | os.PathLike | bytes):
            self._content = audio.from_array(item.source, item.rate)
        elif isinstance(item.source, np.ndarray | list) or item.rate is not None:
            raise UsageError(
                "An array of samples needs a rate, and a file states its own.",
                "Write Audio(samples, rate=16000) or Audio(path).",
            )
        else:
            self._content = checked(as_source(item.source), None)

    def blocks(self) -> Iterator[Samples]:
        if isinstance(self._content, Input):
            return audio.stream_audio(self._content.source, name=self._content.name)
        return iter([self._content])

    def digest(self) -> str:
        if not isinstance(self._content, Input):
            return hashlib.sha256(self._content.tobytes()).hexdigest()
        digest = hashlib.sha256()
        with self._content.open() as file:
            while block := file.read(2**20):
                digest.update(block)
        return digest.hexdigest()
