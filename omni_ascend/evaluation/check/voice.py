"""Whether speech in a stored voice sounds like its clip, and more so than the default voice."""

from omni_ascend.client.transports.choice import transport_of
from omni_ascend.errors import OmniError
from omni_ascend.evaluation.check import faults
from omni_ascend.evaluation.check.faults import AnswerFault
from omni_ascend.evaluation.check.run import OnCase, case_result, outcome_of, skipped
from omni_ascend.evaluation.target import Target
from omni_ascend.evaluation.timing import Timed, ask
from omni_ascend.media.audio import from_array, load_audio
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import OUTPUT_RATE, NamedVoice
from omni_ascend.protocol.wire import Json
from omni_ascend.speech.prompts import reading_turn
from omni_ascend.voices.extractors import SpeakerModel
from omni_ascend.voices.store import StoredVoice

_SENTENCE = "The train to the coast leaves at nine, so we still have time for a cup of tea."
# Without a margin, a voice that changed nothing would pass half of the time.
_LEAST_LEAD = 0.1


def check_voice(target: Target, voice: StoredVoice, model: SpeakerModel, progress: OnCase) -> Json:
    clip = load_audio(voice.clip)
    transport_of(target.server).check_voice(NamedVoice(voice.name))

    def measure(case: str, asked: NamedVoice | None) -> Json:
        progress(case)
        try:
            timed = ask(target, reading_turn(_SENTENCE, asked))
        except OmniError as error:
            return case_result(case, Timed(), faults.of_error(error))
        if found := faults.in_speech(timed):
            return case_result(case, timed, found)
        speech = from_array(memoryview(timed.pcm).cast("f"), OUTPUT_RATE)
        similarity = round(model.similarity(clip, speech), 3)
        detail = phrase("Speaker similarity to the clip: {similarity:.3f}.", similarity=similarity)
        return case_result(case, timed, None, detail=detail, similarity=similarity)

    # The default comes last, so that the engine is left as most requests want it.
    cases = [
        measure(phrase("voice {name}", name=voice.name), NamedVoice(voice.name)),
        measure("default", None),
    ]
    own, default = (case.get("similarity") for case in cases)
    if own is not None and default is not None:
        cases.append(likeness(own, default, _why_not_compared(target, voice)))
    summary = {"name": voice.name, "similarity": own, "default_similarity": default}
    return outcome_of(cases, [], target) | {"voice": summary}


def likeness(own: float, default: float, why_not_compared: str = "") -> Json:
    if why_not_compared:
        return skipped("likeness", why_not_compared)
    detail = phrase(
        "The voice leads the default by {own:.3f}; {least_lead:g} passes.",
        own=own - default,
        least_lead=_LEAST_LEAD,
    )
    found = AnswerFault("unlike the clip", detail) if own - default < _LEAST_LEAD else None
    return case_result("likeness", Timed(), found, detail=detail)


def _why_not_compared(target: Target, voice: StoredVoice) -> str:
    if target.simulated:
        return "The simulator speaks a tone in every voice."
    if target.status and target.status["default_voice"] == voice.name:
        return "This voice is the server's default, so there is no other to compare it with."
    return ""
