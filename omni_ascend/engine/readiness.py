"""Bring a started engine to the point where it can be trusted, or say why it cannot."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace

from omni_ascend.engine import warmup
from omni_ascend.engine.diagnosis import DEVICE_RULES, SPEECH_RULES, diagnose
from omni_ascend.engine.driver import Driver
from omni_ascend.engine.launch import Launch, flag_value
from omni_ascend.engine.link import Link
from omni_ascend.engine.placement import CPU, UNKNOWN, read_placement
from omni_ascend.engine.process import EngineProcess
from omni_ascend.errors import EngineError, UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.reply import CacheTotals
from omni_ascend.protocol.turn import Mode
from omni_ascend.reasons import Reason

_CRASHES_ALLOWED = 2
_NOT_SHOWN = "The log does not show where the language model runs."
_SPEECH_CRASHES = (
    "The engine failed twice when it was asked to speak a word. See `omni-ascend logs`, check the "
    "engine's revision with `omni-ascend doctor`, then restart the server."
)


@dataclass(frozen=True)
class Findings:
    placement: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    speech_problem: str = ""


class _RiskyStep:
    """A step of the warm-up that is left out once it has failed twice in a row."""

    def __init__(self) -> None:
        self._unfinished = 0
        self.under_way = False

    @property
    def given_up(self) -> bool:
        return self._unfinished >= _CRASHES_ALLOWED

    @contextmanager
    def trying(self) -> Iterator[None]:
        self._unfinished += 1
        self.under_way = True
        try:
            yield
        except UnavailableError:
            self.excuse()  # a full disk says nothing about the step
            raise
        self._unfinished, self.under_way = 0, False

    def excuse(self) -> None:
        self._unfinished -= self.under_way
        self.under_way = False


class Readiness:
    """Lives across restarts, to remember which steps of the warm-up crash this engine."""

    def __init__(self, launch: Launch, start_timeout: float) -> None:
        self._launch = launch
        self._start_timeout = start_timeout
        self._probe = _RiskyStep()
        self._speech_test = _RiskyStep()
        self._skip_test = _RiskyStep()
        self._steps = (self._probe, self._speech_test, self._skip_test)

    def excuse(self) -> None:
        """The latest warm-up ended early, through no fault of the step that it was at."""
        for step in self._steps:
            step.excuse()

    async def warm_up(self, driver: Driver, process: EngineProcess, mode: Mode) -> Findings:
        for step in self._steps:
            step.under_way = False
        if self._speech_test.given_up:
            driver.capabilities = driver.capabilities.without_speech(_SPEECH_CRASHES)
            driver.use_tts = False
        async with time_to_load(driver.link, self._start_timeout):
            warnings = await self._load(driver, mode)
        log = process.output.text()
        placement = read_placement(log)
        warnings += judge_placement(self._launch, placement, log)
        if driver.use_tts and (mute := diagnose(log, SPEECH_RULES)):
            driver.capabilities = driver.capabilities.without_speech(str(mute))
        if mode == "turn_based":
            await driver.ask_test_question(likely_cause(self._launch))
            if driver.capabilities.speech:
                await self._test_speech(driver)
        if speech_problem := driver.capabilities.speech_problem:
            warnings.append(f"Speech is refused. {speech_problem}")
        if exposed := await asyncio.to_thread(process.exposed_addresses):
            warnings.append(
                phrase(
                    "The engine ignores --host and listens on {exposed}, where anyone can "
                    "reach it without a key. Build the pinned revision, or firewall that port.",
                    exposed=", ".join(exposed),
                )
            )
        process.output.end_loading()
        driver.cache_totals = CacheTotals()  # the warm-up's turns are no user's
        return Findings(placement, tuple(warnings), speech_problem)

    async def _load(self, driver: Driver, mode: Mode) -> list[str]:
        await driver.link.wait_for_port()
        if mode == "full_duplex":
            await warmup.load_for_calls(driver)
            return []
        use_prefill = not self._probe.given_up
        await warmup.load_for_turns(driver, use_prefill=use_prefill)
        doubt: str | None = "The probe crashed the engine twice."
        if use_prefill:
            with self._probe.trying():
                doubt = await warmup.probe_recipe_a(driver)
        if not doubt:
            return []
        driver.capabilities = replace(driver.capabilities, recipe="B")
        await warmup.answer_throwaway_turns(driver)
        return [f"Using recipe B, in which text comes before media. {doubt}"]

    async def _test_speech(self, driver: Driver) -> None:
        # Under recipe B a lingering thread would delete the next session's input files.
        tries_skip = driver.capabilities.recipe == "A" and not self._skip_test.given_up
        with self._speech_test.trying():
            await warmup.speak_a_word(driver)
            if not tries_skip:
                await driver.reset()
        if tries_skip:
            with self._skip_test.trying():
                driver.skips_speech_wait = await warmup.can_skip_speech_wait(driver)


@asynccontextmanager
async def time_to_load(link: Link, start_timeout: float) -> AsyncIterator[None]:
    stall_timeout, link.stall_timeout = link.stall_timeout, start_timeout
    try:
        async with asyncio.timeout(start_timeout):
            yield
    except TimeoutError:
        raise EngineError(
            phrase(
                "The engine did not load within {start_timeout:g} s.", start_timeout=start_timeout
            ),
            "Raise --start-timeout if the disk is slow.",
            reason=Reason.ENGINE_STALLED,
        ) from None
    link.stall_timeout = stall_timeout


def likely_cause(launch: Launch) -> str:
    """Of an engine that loads and then gives damaged answers."""
    if launch.variables()["GGML_CANN_WEIGHT_NZ"].lower() not in ("off", "0", "no", "false"):
        return "The likely cause is GGML_CANN_WEIGHT_NZ: set it to off."
    if launch.needs_npu and flag_value(launch.flags, "-fa", "--flash-attn") != "off":
        return "The likely cause is flash attention: start with `-- -fa off`."
    return (
        "The likely cause is damaged weights, or a variant that this build computes wrongly. Run "
        "`omni-ascend download --verify`, and use F16 with the pinned engine."
    )


def judge_placement(
    launch: Launch, placement: dict[str, str], log: str, *, needs_proof: bool = False
) -> list[str]:
    """Returns warnings. An engine that we can do without `needs_proof` of being on the NPU."""
    if not launch.needs_npu:
        return []
    if placement["llm"] == UNKNOWN and needs_proof and not launch.allow_cpu_fallback:
        fix = "Pass --allow-cpu-fallback to run it anyway."
        raise EngineError(_NOT_SHOWN, fix, reason=Reason.CPU_FALLBACK)
    if placement["llm"] == CPU and not launch.allow_cpu_fallback:
        cause = diagnose(log, DEVICE_RULES) or (
            "Either this build has no CANN backend (run `omni-ascend build`), or the NPU has no "
            "kernels for this variant (use F16)."
        )
        raise EngineError(
            "An NPU was asked for, but the language model sits on the CPU.",
            f"{cause} Pass --allow-cpu-fallback to run it anyway.",
            reason=Reason.CPU_FALLBACK,
        )
    warnings = []
    if placement["llm"] == UNKNOWN:
        warnings.append(_NOT_SHOWN)
    if slow := [part for part, device in placement.items() if device == CPU]:
        warnings.append(
            phrase("These parts run on the CPU, which is slower: {slow}.", slow=", ".join(slow))
        )
    return warnings
