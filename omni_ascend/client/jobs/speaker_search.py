"""Find who speaks when in a recording, on this machine, before it is cut into pieces."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Literal

from omni_ascend.client.chat.inputs import Audio, File, as_audio, to_recording
from omni_ascend.client.jobs.journal import Journal
from omni_ascend.client.jobs.recordings import Recording
from omni_ascend.media.audio import load_audio
from omni_ascend.media.mixing import Samples
from omni_ascend.models.download.progress import Progress, format_size
from omni_ascend.phrases import phrase
from omni_ascend.settings import load_settings
from omni_ascend.speakers.grouping import who_spoke
from omni_ascend.speakers.listening import LONGEST_REFERENCE_SECONDS, listen, reference_vector
from omni_ascend.speakers.models import DiarizationModels, fetch_unless_given, folder_of
from omni_ascend.speech.speaker_turns import SpeakerTurn, SpeakerTurns, check_names, count_of
from omni_ascend.support.validation import FieldError, validate


class SpeakerSearch:
    def __init__(
        self,
        speakers: int | Literal["auto"] | None,
        known: Mapping[str, Audio | File],
        folder: str | os.PathLike[str] | None,
        tell: Callable[[str], None],
    ) -> None:
        self._people = None if speakers is None else count_of(speakers)
        clips = dict(zip(check_names(list(known)), map(_clip, known.values()), strict=True))
        settings = load_settings({"speaker_models": folder and os.fspath(folder)})
        fetch_unless_given(settings, _DownloadNotes(tell))
        self._models = DiarizationModels(settings)
        self._known = {
            name: reference_vector(clip, phrase("The sample of {name}", name=name), self._models)
            for name, clip in clips.items()
        }
        voices = [(name, vector.tobytes()) for name, vector in self._known.items()]
        asked = repr((self._people, voices, str(folder_of(settings).resolve())))
        self._journal_key = "speakers " + hashlib.sha256(asked.encode()).hexdigest()

    def run(self, recording: Recording, journal: Journal) -> Iterator[float | SpeakerTurns]:
        """The seconds that it has listened to, now and then, and at last the turns."""
        turns = []
        with suppress(KeyError, FieldError):
            stored = journal.earlier[self._journal_key]["turns"]
            turns = [SpeakerTurn(*one) for one in validate(list[tuple[float, float, str]], stored)]
        if not turns:
            voiceprints = []
            # The file's warnings are gathered when it is read again.
            for found, seconds in listen(recording.blocks([]), self._models):
                voiceprints += found
                yield seconds
            turns = list(who_spoke(voiceprints, self._people, self._known).turns)
            journal.add(self._journal_key, {"turns": turns})
        yield SpeakerTurns(turns)


class _DownloadNotes(Progress):
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell

    def begin(self, action: str, sizes: dict[str, int], done: dict[str, int]) -> None:
        for name, size in sizes.items():
            self._tell(
                phrase("{action} {name} ({size})", action=action, name=name, size=format_size(size))
            )

    def notice(self, message: str) -> None:
        self._tell(message)


def _clip(given: Audio | File) -> Samples:
    sound = as_audio(given)
    content = to_recording(sound)
    if isinstance(content, os.PathLike | bytes):
        return load_audio(content, max_seconds=LONGEST_REFERENCE_SECONDS, track=sound.track)
    return content
