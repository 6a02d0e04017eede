"""Judge a server by known answers, or by its agreement with another."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from omni_ascend.errors import OmniError
from omni_ascend.evaluation.check import faults, probes, tool_cases
from omni_ascend.evaluation.check.faults import AnswerFault
from omni_ascend.evaluation.check.probes import Case
from omni_ascend.evaluation.target import Target
from omni_ascend.evaluation.timing import PassedOnError, Timed, ask
from omni_ascend.host.npu.chips import family_of
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.wire import Json
from omni_ascend.speech.error_rates import PASS_MARK, error_rates

OnCase = Callable[[str], None]
# A 910 is reported at about 50 tokens a second. CPUs and the 310P are slow when healthy.
_LEAST_SPEED, _LEAST_SPEED_ON_SLOW_CHIPS = 10.0, 1.0
_LEAST_LONG_REPLY = 96  # tokens
_PASSED_ON = "passed on"


@dataclass(frozen=True)
class Attempt:
    timed: Timed = field(default_factory=Timed)
    fault: AnswerFault | None = None


def attempt(target: Target, turn: Turn) -> Attempt:
    """Ask, and note any fault that shows without knowing the right answer."""
    before = target.failures()
    try:
        timed = ask(target, turn)
    except PassedOnError as error:
        is_well = target.text_engine_is_up() and target.failures() == before
        return Attempt(fault=AnswerFault(_PASSED_ON if is_well else "crash", error.cause))
    except OmniError as error:
        return Attempt(fault=faults.of_error(error))
    if before and (after := target.failures()) and after[0] > before[0]:
        return Attempt(
            timed,
            AnswerFault(
                "crash", phrase("The answer came only after a restart. {after}", after=after[1])
            ),
        )
    in_speech = faults.in_speech(timed) if turn.speak else None
    return Attempt(timed, faults.in_text(timed) or in_speech)


def check(
    target: Target, cases: Sequence[Case] | None, least_speed: float | None, progress: OnCase
) -> Json:
    """Without `cases`, the built-in probes."""
    least = _least_speed(target) if least_speed is None else least_speed

    def probe(each: Target, progress: OnCase) -> list[Json]:
        found = _judge_each(cases, lambda case: _known(each, case), progress, each)
        if not cases:
            progress("speed")
            found.append(_speed(each, least))
        return found

    results = probe(target, progress)
    if not cases:
        progress("speech")
        results.append(_speech(target, "speech", probes.SPEECH))
        progress("long-speech")
        results.append(_speech(target, "long-speech", probes.LONG_SPEECH, _LEAST_LONG_REPLY))
    written = _on_text_engines(partial(probe, progress=of_text_engine(progress)), cases, target)
    outcome = outcome_of(results + written, [], target)
    if written:
        outcome["kinds"] = _compare_kinds(results, written)
    # On a damaged server a rate would say nothing, and each question could cost a reload.
    if outcome["passed"] and not cases:
        outcome["tools_and_json"] = tool_cases.measure(target, progress)
        if written:
            text = replace(target, kind="text")
            outcome["text_tools_and_json"] = tool_cases.measure(text, of_text_engine(progress))
    return outcome


def check_against(
    target: Target, reference: Target, cases: Sequence[Case] | None, progress: OnCase
) -> Json:
    """Only agreement counts here: the two may well agree on a wrong answer."""

    def compare(ours: Target, theirs: Target, progress: OnCase) -> list[Json]:
        def judge(case: Case) -> Json:
            return agreement(case, attempt(ours, case.turn), attempt(theirs, case.turn))

        return _judge_each(cases, judge, progress, ours, theirs)

    results = compare(target, reference, progress)
    written = partial(compare, progress=of_text_engine(progress))
    results += _on_text_engines(written, cases, target, reference)
    outcome = outcome_of(results, comparison_warnings(target, reference), target, reference)
    return outcome | {"reference": reference.describe(), "pass_mark": PASS_MARK}


def of_text_engine(progress: OnCase) -> OnCase:
    return lambda step: progress(phrase("text engine: {step}", step=step))


def _on_text_engines(
    judge: Callable[..., list[Json]], own_cases: Sequence[Case] | None, *targets: Target
) -> list[Json]:
    """`judge` gets the text engine of each target. Empty unless they all have one."""
    if not all(target.has_text_engine for target in targets):
        return []
    try:
        engines = [target.text_engine() for target in targets]
    except OmniError as error:
        results = [case_result("start", Timed(), AnswerFault("down", str(error)))]
    else:
        results = judge(*engines)
    # A user's case may rightly go to the omni engine, as one with many large pictures does.
    results = [
        skipped(each["name"], each["detail"])
        if own_cases and each["damage"] == _PASSED_ON
        else each
        for each in results
    ]
    return [each | {"engine": "text"} for each in results]


def _compare_kinds(omni: list[Json], text: list[Json]) -> list[Json]:
    """A difference fails nothing: two programs may word a right answer differently."""
    answers = {each["name"]: each["answer"] for each in omni if each.get("expected")}
    compared = []
    for each in text:
        if (theirs := answers.get(each["name"])) and each["answer"]:
            alike = not faults.in_agreement(error_rates(theirs, each["answer"]))
            pair = {"omni": theirs, "text": each["answer"]}
            compared.append({"name": each["name"], "alike": alike, **pair})
    return compared


def agreement(case: Case, ours: Attempt, theirs: Attempt) -> Json:
    found = ours.fault
    facts: Json = {"reference_answer": theirs.timed.text}
    if found and theirs.fault:
        found = AnswerFault(
            found.kind,
            phrase(
                "{detail} The reference failed too: {kind}.",
                detail=found.detail,
                kind=theirs.fault.kind,
            ),
        )
    elif theirs.fault:
        found = AnswerFault(
            "bad reference",
            phrase("{kind}: {detail}", kind=theirs.fault.kind, detail=theirs.fault.detail),
        )
    else:
        rates = error_rates(theirs.timed.text, ours.timed.text)
        facts |= asdict(rates)
        found = found or faults.in_agreement(rates)
    return case_result(case.name, ours.timed, found, **facts)


def comparison_warnings(target: Target, reference: Target) -> list[str]:
    """Why a difference, or the lack of one, may not mean what it seems to."""
    found = [
        phrase(
            "{url} is not known to run at temperature 0, so its answers may differ by chance. "
            "Start it with `omni-ascend serve -- --temp 0`, or a bare engine with `--temp 0`.",
            url=each.url,
        )
        for each in (target, reference)
        if each.environment.get("temperature") != 0
    ]
    if target.url == reference.url:
        found.append("The reference is the server itself, so this shows only that it repeats.")
    for fact in ("model_bytes", "model_sha256"):
        ours, theirs = target.environment.get(fact), reference.environment.get(fact)
        if ours and theirs and ours != theirs:
            return [*found, "The two servers run different weights."]
    return found


def _judge_each(
    cases: Sequence[Case] | None, judge: Callable[[Case], Json], progress: OnCase, *targets: Target
) -> list[Json]:
    """The user's `cases`, or else those built-in ones that every server can be asked."""
    for target in targets:
        # A bare engine's first turn can lose its input, which is no fault of the model.
        if target.bare:
            attempt(target, probes.WARM_UP)
    results = []
    for case in cases or probes.known_answers() + probes.hard_listening():
        if targets[0].kind == "text" and case.turn.needs_omni_engine:
            continue
        progress(case.name)
        lack = next(filter(None, (target.lacks(case.turn) for target in targets)), None)
        results.append(skipped(case.name, lack) if lack and not cases else judge(case))
    return results


def _known(target: Target, case: Case) -> Json:
    tried = attempt(target, case.turn)
    found = tried.fault or faults.in_answer(case, tried.timed)
    expected = case.expected and case.expected.written
    return case_result(case.name, tried.timed, found, expected=expected)


def _speed(target: Target, least: float) -> Json:
    tried = attempt(target, probes.FREE_TEXT)
    if tried.fault:
        return case_result("speed", tried.timed, tried.fault)
    # A reply too short to have a pace is taken as a whole.
    rate = tried.timed.tokens_per_second or tried.timed.tokens / tried.timed.total
    detail = phrase("{rate:.1f} tokens a second; --min-speed is {least:g}.", rate=rate, least=least)
    found = AnswerFault("slow", detail) if rate < least else None
    return case_result("speed", tried.timed, found, detail=detail, tokens_per_second=round(rate, 2))


def _speech(target: Target, name: str, turn: Turn, least_tokens: int = 0) -> Json:
    if lack := target.lacks(turn):
        return skipped(name, lack)
    tried = attempt(target, turn)
    if tried.fault:
        return case_result(name, tried.timed, tried.fault)
    if tried.timed.tokens < least_tokens:
        detail = phrase(
            "The reply had only {tokens} tokens, too few to tell.", tokens=tried.timed.tokens
        )
        return case_result(name, tried.timed, None, status="skipped", detail=detail)
    detail = phrase("{audio_seconds:.1f} s of sound.", audio_seconds=tried.timed.audio_seconds)
    return case_result(name, tried.timed, None, detail=detail)


def _least_speed(target: Target) -> float:
    chip = target.environment.get("chip", "")
    slow = chip == "cpu" or family_of(chip) == "310P"
    return _LEAST_SPEED_ON_SLOW_CHIPS if slow else _LEAST_SPEED


def skipped(name: str, why: str) -> Json:
    return case_result(name, Timed(), None, status="skipped", detail=why)


def case_result(name: str, timed: Timed, found: AnswerFault | None, **facts: Any) -> Json:
    return {
        "name": name,
        "status": "failed" if found else "passed",
        "damage": found and found.kind,
        "detail": found.detail if found else "",
        "answer": timed.text,
        "seconds": round(timed.total, 3),
        "prompt_tokens": timed.done.prompt_tokens or None,
        **facts,
    }


def outcome_of(results: list[Json], warnings: list[str], *targets: Target) -> Json:
    return {
        "simulated": any(target.simulated for target in targets),
        "passed": all(result["status"] != "failed" for result in results),
        "warnings": warnings,
        "cases": results,
        "server": targets[0].describe(),
    }
