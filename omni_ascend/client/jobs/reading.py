"""Text to speech, a turn for each piece, so that others get the engine in between."""

import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from omni_ascend.client.jobs.runner import JobRunner
from omni_ascend.protocol.events import AudioDelta
from omni_ascend.protocol.turn import Notice
from omni_ascend.speech.reading import Passage, ReadAloud
from omni_ascend.speech.subtitles import Segment, join_text
from omni_ascend.speech.text_diff import Difference


@dataclass(frozen=True)
class Reading:
    passages: tuple[Passage, ...]
    # 24 kHz mono, as little-endian float32.
    pcm: bytes = field(repr=False)

    @property
    def said(self) -> str:
        return join_text(Segment(one.start, one.end, one.said) for one in self.passages)

    @property
    def differences(self) -> tuple[Difference, ...]:
        return tuple(one for passage in self.passages for one in passage.differences)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(one for passage in self.passages for one in passage.warnings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the speech, in the format that the extension names."""
        from omni_ascend.media.encode import audio_file

        with audio_file(Path(path)) as file:
            file.write(self.pcm)


def read_aloud(
    runner: JobRunner, reading: ReadAloud
) -> Generator[AudioDelta | Passage, None, None]:
    yield from reading.silence()
    while turn := reading.next_turn():
        with closing(runner.stream(turn, on_retry=reading.start_over)) as events:
            for event in events:
                yield from reading.take(event)
