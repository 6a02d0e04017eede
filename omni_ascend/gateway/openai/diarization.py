"""What `diarized_json` adds to a transcription: its fields, and the search for who spoke."""

import logging
from collections.abc import Generator
from contextlib import aclosing
from functools import partial

from omni_ascend.errors import OmniError, RefusedError
from omni_ascend.gateway.openai.parameters import cannot_honour
from omni_ascend.gateway.openai.uploads import REFERENCES, Upload, stepwise
from omni_ascend.gateway.parsing.fields import Fields
from omni_ascend.gateway.parsing.media_reader import read_base64
from omni_ascend.gateway.state import Visit
from omni_ascend.media.audio import load_audio, stream_audio
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason
from omni_ascend.speakers.grouping import who_spoke
from omni_ascend.speakers.listening import (
    LONGEST_REFERENCE_SECONDS,
    Listened,
    listen,
    reference_vector,
)
from omni_ascend.speakers.models import DiarizationModels, Vector
from omni_ascend.speech.speaker_turns import SpeakerTurns, check_names, count_of
from omni_ascend.support.validation import naming

DIARIZED = "diarized_json"
_NAMES = "known_speaker_names"
_MOST_KNOWN = 16
logger = logging.getLogger(__name__)


def refuse_speaker_fields(form: Fields) -> None:
    for key in (_NAMES, REFERENCES, "speakers"):
        if key in form:
            raise cannot_honour(form, key, "only response_format=diarized_json names speakers")


class Diarization:
    def __init__(self, visit: Visit, form: Fields) -> None:
        with naming("speakers"):
            self._people = count_of(form.text("speakers", "auto"))
        with naming(_NAMES):
            self._names = check_names(form.items(_NAMES, most=_MOST_KNOWN))
        self._references = form.items(REFERENCES)
        if len(self._references) != len(self._names):
            problem = phrase(
                "has {count} items for {names} names.",
                count=len(self._references),
                names=len(self._names),
            )
            raise form.refuse(REFERENCES, problem, "Send one for each of `known_speaker_names`.")
        self._gateway = visit.gateway
        self._in_turn = partial(visit.gateway.speaker_thread.run, visit.caller)

    async def find_turns(self, upload: Upload, track: int | None) -> SpeakerTurns:
        models = await self._in_turn(self._models)
        known = {
            name: await self._in_turn(partial(self._vector, at, models))
            for at, name in enumerate(self._names)
        }
        self._references.clear()
        upload.drop_references()

        def windows() -> Generator[Listened, None, None]:
            # The file's warnings are gathered when it is read again.
            blocks = stream_audio(upload.path, name=upload.name, track=track, warnings=[])
            yield from listen(blocks, models)

        async with aclosing(stepwise(windows(), self._in_turn)) as steps:
            voiceprints = [one async for step in steps for one in step.voiceprints]
        return await self._in_turn(partial(who_spoke, voiceprints, self._people, known))

    def _models(self) -> DiarizationModels:
        try:
            return self._gateway.speaker_models
        except OmniError as error:
            logger.warning("Speakers cannot be told apart: %s", error)
            raise RefusedError(
                "This server cannot tell speakers apart; its log says why.",
                "It needs the extra `speakers`, and `omni-ascend download --speakers`.",
                reason=Reason.SPEAKERS_UNAVAILABLE,
            ) from None

    def _vector(self, at: int, models: DiarizationModels) -> Vector:
        field = f"{REFERENCES}[{at}]"
        data = read_base64(Fields({field: self._references[at]}), field)
        with naming(field):
            clip = load_audio(data, name="The sample", max_seconds=LONGEST_REFERENCE_SECONDS)
            return reference_vector(clip, "The sample", models)
