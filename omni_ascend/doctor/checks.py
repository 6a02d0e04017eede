"""Run every check. One that cannot be carried out is a finding itself."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from omni_ascend.doctor import engine, hardware, resources, text_engine, tools, weights
from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding, from_error
from omni_ascend.errors import OmniError
from omni_ascend.host.npu.chips import Device
from omni_ascend.host.npu.survey import Survey
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings

JSON_VERSION = 1
_CHECKS: dict[str, Callable[[Facts], Iterator[Finding]]] = {
    "driver": hardware.check_driver,
    "nodes": hardware.check_nodes,
    "npu": hardware.check_dies,
    "placement": hardware.check_placement,
    "toolkit": tools.check_toolkit,
    "compiler": tools.check_compiler,
    "source": tools.check_source,
    "engine": engine.check_engine,
    "offloading": engine.check_offloading,
    "build": engine.check_build,
    "models": weights.check_files,
    "variant": weights.check_variant,
    "hbm": weights.check_hbm,
    "text source": text_engine.check_source,
    "text engine": text_engine.check_program,
    "text memory": text_engine.check_memory,
    "disk": resources.check_disk,
    "memory": resources.check_memory,
    "cpus": resources.check_cpus,
    "processes": resources.check_processes,
    "port": resources.check_port,
    "tls": resources.check_tls,
}


@dataclass(frozen=True)
class Checkup:
    findings: list[Finding]
    survey: Survey
    settings: Settings | None  # None if they cannot be read

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "error"]

    def as_json(self) -> dict[str, Any]:
        return {
            "version": JSON_VERSION,
            "ok": not self.errors,
            "findings": [asdict(finding) for finding in self.findings],
            "devices": list(map(_device, self.survey.devices)),
            "hidden_devices": list(map(_device, self.survey.hidden)),
        }


def _device(device: Device) -> dict[str, Any]:
    return asdict(device) | {"family": device.family, "supported": device.supported}


def run_checks(facts: Facts) -> Checkup:
    findings: list[Finding] = []
    for name, check in _CHECKS.items():
        try:
            for finding in check(facts):
                findings.append(finding)
        except (OmniError, OSError) as error:
            failure = _failure(name, error)
            # Several checks need the lock or the toolkit, and would fail alike.
            if all(finding.message != failure.message for finding in findings):
                findings.append(failure)
    return Checkup(findings, facts.survey, facts.settings)


def without_settings(problem: OmniError | OSError, survey: Survey) -> Checkup:
    """What the other checks would judge is unknown, so they are not run."""
    findings = [_failure("settings", problem)]
    if survey.problem:
        findings.append(from_error("npu", survey.problem, "warning"))
    return Checkup(findings, survey, None)


def _failure(check: str, error: OmniError | OSError) -> Finding:
    if isinstance(error, OmniError):
        return Finding(check, "error", error.cause, error.fix or "Correct it and run again.")
    return Finding(
        check, "error", phrase("{error}.", error=error), "Check the path and its permissions."
    )
