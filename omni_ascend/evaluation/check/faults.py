"""Name what is wrong with an answer."""

import re
from dataclasses import dataclass

import numpy as np

from omni_ascend.errors import OmniError
from omni_ascend.evaluation.check.probes import Case
from omni_ascend.evaluation.timing import Timed
from omni_ascend.phrases import phrase
from omni_ascend.protocol.degeneration import find_degeneration
from omni_ascend.reasons import Reason
from omni_ascend.speech.error_rates import (
    PASS_MARK,
    ErrorRates,
    unspaced_characters,
    words,
)

_BY_REASON: dict[str, str] = {
    Reason.DEGENERATE_OUTPUT: "looping",
    Reason.ENGINE_CRASHED: "crash",
    Reason.CRASH_LOOP: "crash",
    Reason.INPUT_CRASHES_ENGINE: "crash",
    Reason.CONNECTION_LOST: "crash",
    Reason.ENGINE_STALLED: "stalled",
    Reason.TIMEOUT: "stalled",
    Reason.NO_SPEECH: "no speech",
    Reason.SPEECH_INCOMPLETE: "no speech",
    Reason.SPEECH_UNAVAILABLE: "no speech",
    Reason.VISION_UNAVAILABLE: "blind",
}
# Short answers end long before the gateway's own guard against loops has enough to go by.
_LOOP = re.compile(r"(?s)(.{1,60}?)\1{3,}")
_SHORTEST_LOOP = 24
_SILENT_RMS = 1e-3
# People take about 0.07 s for a letter, and three times that for a Chinese character.
_SECONDS_PER_LETTER = (0.02, 0.25)
_LEAD_IN_SECONDS = 2


@dataclass(frozen=True)
class AnswerFault:
    kind: str
    detail: str


def of_error(error: OmniError) -> AnswerFault:
    return AnswerFault(_BY_REASON.get(error.reason, error.reason.replace("_", " ")), str(error))


def in_text(timed: Timed) -> AnswerFault | None:
    """What can be told without knowing the right answer."""
    text = timed.text
    if (notice := timed.fault) and notice.reason == Reason.DEGENERATE_OUTPUT:
        return AnswerFault("looping", notice.message)
    if fault := find_degeneration(text):
        return AnswerFault("looping", phrase("The answer is {fault}.", fault=fault))
    for loop in _LOOP.finditer(text):
        if len(loop[0]) >= max(_SHORTEST_LOOP, len(text) / 2):
            return AnswerFault(
                "looping", phrase("The answer keeps repeating {loop!r}.", loop=loop[1])
            )
    if not words(text):
        return AnswerFault("empty", "The answer has no words.")
    if "\ufffd" in text.rstrip("\ufffd"):  # a limit can cut the last character in two
        return AnswerFault("garbled", "The answer holds bytes that are not text.")
    return None


def in_answer(case: Case, timed: Timed) -> AnswerFault | None:
    assert case.expected
    if not case.expected.is_met_by(timed.text):
        return AnswerFault(
            case.fault_name,
            phrase(
                "Expected {expected!r}, got {text!r}.",
                expected=case.expected.written,
                text=_brief(timed.text),
            ),
        )
    if timed.done.finish_reason == "length":
        return AnswerFault(
            "runaway",
            phrase(
                "The answer did not end within {max_tokens} tokens.",
                max_tokens=case.turn.max_tokens,
            ),
        )
    return None


def in_agreement(rates: ErrorRates) -> AnswerFault | None:
    if rates.cer <= PASS_MARK or not (first := rates.first_difference):
        return None
    return AnswerFault(
        "differs",
        phrase(
            "At character {position}: {answer!r}; the reference has {reference!r}.",
            position=first.position + 1,
            answer=first.answer,
            reference=first.reference,
        ),
    )


def in_speech(timed: Timed) -> AnswerFault | None:
    samples = np.frombuffer(timed.pcm, "<f4").astype(np.float64)
    if not len(samples):
        return AnswerFault("no speech", "The text came without any audio.")
    if timed.fault:
        return AnswerFault("speech incomplete", timed.fault.message)
    if bad := int(np.count_nonzero(~np.isfinite(samples))):
        return AnswerFault(
            "non-finite speech",
            phrase("{bad} of {count} samples are NaN or infinite.", bad=bad, count=len(samples)),
        )
    # A constant offset cannot be heard, so the level is taken around the mean.
    if (level := float(samples.std())) < _SILENT_RMS:
        return AnswerFault(
            "silent speech",
            phrase(
                "The level is {level:.5f}, below {silent_rms}.", level=level, silent_rms=_SILENT_RMS
            ),
        )
    letters = len(timed.text) + 2 * unspaced_characters(timed.text)
    least, most = (letters * seconds for seconds in _SECONDS_PER_LETTER)
    length = phrase(
        "{audio_seconds:.2f} s for {count} characters.",
        audio_seconds=timed.audio_seconds,
        count=len(timed.text),
    )
    if timed.audio_seconds < least:
        return AnswerFault("speech too short", length)
    if timed.audio_seconds > most + _LEAD_IN_SECONDS:
        return AnswerFault("speech too long", length)
    return None


def _brief(text: str) -> str:
    return text if len(text) <= 80 else text[:79] + "…"
