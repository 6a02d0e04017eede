"""Bring a started engine to the point where it can be trusted, or say why it cannot."""

import asyncio
from dataclasses import dataclass, field

from omni_ascend.diagnosis import DEVICE_RULES, SPEECH_RULES, diagnose
from omni_ascend.engine import warmup
from omni_ascend.engine.driver import Driver
from omni_ascend.engine.launch import Launch
from omni_ascend.engine.placement import CPU, UNKNOWN, read_placement
from omni_ascend.engine.process import EngineProcess
from omni_ascend.errors import EngineError
from omni_ascend.protocol.turn import Mode

CPU_FALLBACK = "cpu_fallback"
_PROBE_CRASHES_ALLOWED = 2


@dataclass(frozen=True)
class Findings:
    placement: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    speech_problem: str = ""


class Readiness:
    """Lives across restarts, to remember that the probe itself crashes this engine."""

    def __init__(self, launch: Launch, patience: float) -> None:
        self._launch = launch
        self._patience = patience
        self._probes_unfinished = 0

    async def establish(self, driver: Driver, process: EngineProcess, mode: Mode) -> Findings:
        usual_patience, driver.link.patience = driver.link.patience, self._patience
        try:
            async with asyncio.timeout(self._patience):
                warnings = await self._warm_up(driver, mode)
        except TimeoutError:
            raise EngineError(
                f"The engine did not load within {self._patience:g} s.",
                "Raise --start-timeout if the disk is slow.",
                reason="engine_stalled",
            ) from None
        driver.link.patience = usual_patience
        log = process.output.text()
        placement = read_placement(log)
        if driver.use_tts and (mute := diagnose(log, SPEECH_RULES)):
            driver.capabilities = driver.capabilities.without_speech(str(mute))
            warnings.append(f"Speech is refused. {mute}")
        if self._launch.needs_npu:
            warnings += _judge_placement(placement, log, self._launch.allow_cpu_fallback)
        if exposed := process.exposed_addresses():
            warnings.append(
                f"The engine ignores --host and listens on {', '.join(exposed)}, where anyone can "
                "reach it without a key. Build the pinned revision, or firewall that port."
            )
        process.output.end_loading()
        return Findings(placement, tuple(warnings), driver.capabilities.speech_problem)

    async def _warm_up(self, driver: Driver, mode: Mode) -> list[str]:
        await warmup.wait_for_port(driver)
        if mode == "full_duplex":
            await warmup.load_for_calls(driver, self._patience)
            return []
        use_prefill = self._probes_unfinished < _PROBE_CRASHES_ALLOWED
        await warmup.load_for_turns(driver, self._patience, use_prefill=use_prefill)
        doubt: str | None = "The probe crashed the engine twice."
        if use_prefill:
            self._probes_unfinished += 1
            doubt = await warmup.disprove_recipe_a(driver)
            self._probes_unfinished = 0
        if doubt:
            driver.recipe = "B"
        await warmup.rehearse(driver, turns=3 if doubt else 1)
        return [f"Using recipe B, in which text comes before media. {doubt}"] if doubt else []


def _judge_placement(placement: dict[str, str], log: str, allow_cpu: bool) -> list[str]:
    if placement["llm"] == CPU and not allow_cpu:
        cause = diagnose(log, DEVICE_RULES) or (
            "Either this build has no CANN backend (run `omni-ascend build`), or the NPU has no "
            "kernels for this variant (use F16)."
        )
        raise EngineError(
            "An NPU was asked for, but the language model sits on the CPU.",
            f"{cause} Pass --allow-cpu-fallback to run it anyway.",
            reason=CPU_FALLBACK,
        )
    warnings = []
    if placement["llm"] == UNKNOWN:
        warnings.append("The log does not show where the language model runs.")
    if slow := [part for part, device in placement.items() if device == CPU]:
        warnings.append(f"These parts run on the CPU, which is slower: {', '.join(slow)}.")
    return warnings
