"""Try settings against the default, and keep those that are faster and answer the same."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from statistics import median

from omni_ascend.client.transports.server import Server
from omni_ascend.errors import EngineError, OmniError
from omni_ascend.evaluation.bench.run import measure_throughput
from omni_ascend.evaluation.check import faults, probes
from omni_ascend.evaluation.check.run import Attempt, OnCase, agreement, attempt
from omni_ascend.evaluation.target import Target
from omni_ascend.evaluation.tune.trials import TEXT_CLIENTS, TEXT_SETTINGS, Trial
from omni_ascend.phrases import joined, phrase
from omni_ascend.protocol.turn import Turn
from omni_ascend.protocol.wire import Json

Choices = Mapping[str, str | int]
# Starts a server at temperature 0 with these choices, within this many seconds.
Start = Callable[[Choices, float], AbstractContextManager[Server]]

# By chance alone, all three starts of one side beat all three of the other once in 20 times.
ROUNDS = 3
LEAST_GAIN = 0.03
# The NZ layout is reported to empty one answer in six, which 30 more answers would show.
_SUMS_FOR_LAYOUT = 30
# Free text and speech vary in length, so their cost is scaled to these.
_TOKENS, _SPEECH_SECONDS = 100, 5
_TURNS_EACH = 2


class _OutOfTimeError(Exception):
    pass


@dataclass
class TrialTimes:
    """Seconds that the workload took on each start, without the trial's setting and with it."""

    baseline: list[float] = field(default_factory=list)
    candidate: list[float] = field(default_factory=list)

    @property
    def gain(self) -> float:
        return 1 - median(self.candidate) / median(self.baseline)

    @property
    def noise(self) -> float:
        spreads = (max(side) - min(side) for side in (self.baseline, self.candidate))
        return max(spreads) / median(self.baseline)

    @property
    def ahead(self) -> bool:
        return max(self.candidate) < min(self.baseline)

    @property
    def faster(self) -> bool:
        complete = min(len(self.baseline), len(self.candidate)) >= ROUNDS
        return complete and self.ahead and self.gain > max(LEAST_GAIN, self.noise)


def tune(start: Start, trials: Sequence[Trial], budget: float, progress: OnCase) -> Json:
    """A kept setting joins the baseline of later trials, so what is saved has run together.

    The `trials` are all for the same kind of engine.
    """
    tuner = _Tuner(start, trials, budget, progress)
    results = [tuner.decide(trial) for trial in trials]
    return {
        "simulated": bool(tuner.described and tuner.described["simulated"]),
        "settings": tuner.kept,
        "trials": results,
        "warnings": tuner.warnings,
        "server": tuner.described,
    }


def tune_both_kinds(
    start: Start,
    start_with_text: Start,
    trials: Sequence[Trial],
    earlier: Choices,
    budget: float,
    progress: OnCase,
) -> Json:
    """A kind for which nothing is settled keeps its `earlier` settings."""
    deadline = time.monotonic() + budget

    def settings(results: Json, *, of_text: bool) -> dict[str, str | int]:
        chosen = results["settings"] if has_settled(results["trials"]) else earlier
        return {name: chosen[name] for name in chosen if (name in TEXT_SETTINGS) == of_text}

    omni = tune(start, [each for each in trials if not each.is_for_text_engine], budget, progress)
    kept = settings(omni, of_text=False)
    try:
        text = tune(
            lambda choices, seconds: start_with_text({**kept, **choices}, seconds),
            [each for each in trials if each.is_for_text_engine],
            deadline - time.monotonic(),
            progress,
        )
    except OmniError as error:
        if not omni["trials"]:
            raise
        text = tune(start_with_text, [], 0, progress)
        text["warnings"].append(phrase("The text engine was not tuned. {error}", error=error))
    return {
        "simulated": omni["simulated"] or text["simulated"],
        "settings": kept | settings(text, of_text=True),
        "trials": omni["trials"] + text["trials"],
        "warnings": omni["warnings"] + text["warnings"],
        "server": omni["server"] or text["server"],
    }


def has_settled(trials: Sequence[Json]) -> bool:
    """A run that has settled nothing must not wipe out an earlier one's result."""
    return any(trial["verdict"] not in ("out of time", "inconclusive") for trial in trials)


class _Tuner:
    def __init__(
        self, start: Start, trials: Sequence[Trial], budget: float, progress: OnCase
    ) -> None:
        self._start, self._progress = start, progress
        self._deadline = time.monotonic() + budget
        self._quickest_start: float | None = None
        tries_layout = any(trial.setting == "weight_layout" for trial in trials)
        self._cases = probes.known_answers() + probes.sums(_SUMS_FOR_LAYOUT if tries_layout else 0)
        self._default_answers: list[Attempt] = []
        self.kept: dict[str, str | int] = {}
        self.warnings: list[str] = []
        self.described: Json | None = None

    def decide(self, trial: Trial) -> Json:
        times = TrialTimes()
        try:
            verdict, detail = self._compare(trial, times)
        except _OutOfTimeError:
            verdict, detail = (
                "out of time",
                phrase("It needs {rounds} rounds. Raise --budget.", rounds=ROUNDS),
            )
        if verdict == "kept":
            self.kept[trial.setting] = trial.value
        return {
            "setting": trial.setting,
            "value": trial.value,
            "verdict": verdict,
            "detail": detail,
            "baseline_seconds": [round(seconds, 3) for seconds in times.baseline],
            "candidate_seconds": [round(seconds, 3) for seconds in times.candidate],
        }

    def _compare(self, trial: Trial, times: TrialTimes) -> tuple[str, str]:
        for number in range(ROUNDS):
            # Swapping the order cancels a drift in the machine's speed.
            for with_setting in (True, False) if number % 2 else (False, True):
                side = "with it" if with_setting else "without it"
                label = phrase(
                    "{setting}={value}, round {number}, {side}",
                    setting=trial.setting,
                    value=trial.value,
                    number=number + 1,
                    side=side,
                )
                choices = self.kept | ({trial.setting: trial.value} if with_setting else {})
                try:
                    seconds = self._time_start(choices, trial, label)
                except OmniError as error:
                    self._time_left()  # the budget may be what cut it short
                    if with_setting:
                        return "harmful", str(error)
                    if not self._default_answers:
                        raise
                    return "inconclusive", phrase("Even without the setting: {error}", error=error)
                (times.candidate if with_setting else times.baseline).append(seconds)
            if not times.ahead:
                break
        change = phrase(
            "{gain:.1%} {detail} time",
            gain=abs(times.gain),
            detail="less" if times.gain > 0 else "more",
        )
        noise = (
            phrase("; the noise is {noise:.1%}", noise=times.noise)
            if len(times.baseline) > 1
            else ""
        )
        return "kept" if times.faster else "not faster", phrase(
            "{change}{noise}.", change=change, noise=noise
        )

    def _time_start(self, choices: Choices, trial: Trial, label: str) -> float:
        """One start of a server, because speed varies more between starts than within one."""
        began = time.monotonic()
        if self._time_left() < (self._quickest_start or 0):
            raise _OutOfTimeError
        self._progress(label)
        with self._start(choices, self._time_left()) as server:
            target = Target.reach(server)
            if trial.is_for_text_engine:
                target = _text_engine_of(target)
            self._attempt(target, probes.WARM_UP)
            self.described = self.described or target.describe()
            seconds = self._answer_cases(target)
            seconds += self._time_free_text(target)
            if trial.times_speech:
                speech = self._faultless_attempt(target, probes.SPEECH).timed
                seconds += _SPEECH_SECONDS * speech.real_time_factor
        took = time.monotonic() - began
        self._quickest_start = min(took, self._quickest_start or took)
        return seconds

    def _time_free_text(self, target: Target) -> float:
        text = self._faultless_attempt(target, probes.FREE_TEXT).timed
        if target.kind != "text":
            return _TOKENS * text.total / text.tokens
        crowd = measure_throughput(target, TEXT_CLIENTS, _TURNS_EACH, self._time_left())
        return TEXT_CLIENTS * _TOKENS / float(crowd["tokens_per_second"])

    def _answer_cases(self, target: Target) -> float:
        if not self._default_answers:
            return self._learn_default(target)
        seconds = 0.0
        for case, default in zip(self._cases, self._default_answers, strict=True):
            tried = self._attempt(target, case.turn)
            if (result := agreement(case, tried, default))["damage"]:
                raise EngineError(
                    phrase(
                        "{name}: {damage}. {detail}",
                        name=case.name,
                        damage=result["damage"],
                        detail=result["detail"],
                    )
                )
            seconds += tried.timed.total
        return seconds

    def _learn_default(self, target: Target) -> float:
        self._cases = [case for case in self._cases if not target.lacks(case.turn)]
        if target.kind == "text":
            self._cases = [case for case in self._cases if not case.turn.needs_omni_engine]
        self._default_answers = [self._faultless_attempt(target, case.turn) for case in self._cases]
        pairs = zip(self._cases, self._default_answers, strict=True)
        if missed := sum(bool(faults.in_answer(case, tried.timed)) for case, tried in pairs):
            self.warnings.append(
                phrase(
                    "The default misses {missed} of {count} known answers. Run `omni-ascend "
                    "check`.",
                    missed=missed,
                    count=len(self._cases),
                )
            )
        return sum(tried.timed.total for tried in self._default_answers)

    def _faultless_attempt(self, target: Target, turn: Turn) -> Attempt:
        tried = self._attempt(target, turn)
        if found := tried.fault:
            raise EngineError(
                phrase(
                    "The server gave a damaged answer ({kind}). {detail}",
                    kind=found.kind,
                    detail=found.detail,
                ),
                "`omni-ascend check` tells more.",
            )
        return tried

    def _attempt(self, target: Target, turn: Turn) -> Attempt:
        target.server = replace(target.server, timeout=self._time_left())
        return attempt(target, turn)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise _OutOfTimeError
        return left


def _text_engine_of(target: Target) -> Target:
    if not target.has_text_engine:
        raise EngineError(joined(" ", (target.status or {}).get("warnings", [])))
    return target.text_engine()
