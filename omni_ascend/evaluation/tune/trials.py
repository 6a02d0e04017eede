"""Which settings are worth trying on this machine, and why the others are not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from omni_ascend.phrases import phrase

# What others found best. `serve` gives the vocoder at most half as many.
_VOCODER_THREADS = 16
# The text engine is timed with this many clients, so more slots could show no gain.
TEXT_CLIENTS = 8
TEXT_SETTINGS = ("text_flash_attention", "text_slots")


@dataclass(frozen=True)
class Machine:
    npu: bool
    speech: bool
    # The default, and the most that one engine could have.
    threads: int
    most_threads: int
    # Whether the default keeps the engine off some of the CPUs.
    pinned: bool
    # The settings that the user has fixed, each with its flag or variable.
    fixed: Mapping[str, str]
    has_text_engine: bool = False
    # Why the die has no room for a setting of the text engine.
    no_room: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    setting: str
    value: str | int
    times_speech: bool = False

    @property
    def is_for_text_engine(self) -> bool:
        return self.setting in TEXT_SETTINGS


def plan_trials(machine: Machine) -> tuple[list[Trial], dict[str, str]]:
    """The trials, most promising first, and the reason for each setting that is left out."""
    counts = {machine.threads // 2, min(2 * machine.threads, machine.most_threads)}
    threads = sorted(counts - {0, machine.threads})
    trials = [
        # It is off by default on an NPU, and the engine turns it on elsewhere.
        Trial("flash_attention", "on" if machine.npu else "off"),
        *(Trial("threads", count, machine.speech) for count in threads),
        Trial("numa_pinning", "off", machine.speech),
        Trial("vocoder_device", "cpu", True),
        Trial("vocoder_threads", _VOCODER_THREADS, True),
        Trial("operator_fusion", "on"),
        Trial("weight_layout", "nz"),
    ]
    if machine.has_text_engine:
        trials += [
            Trial("text_flash_attention", "on" if machine.npu else "off"),
            Trial("text_slots", TEXT_CLIENTS),
        ]
    skipped = dict(machine.no_room)
    if not threads:
        skipped["threads"] = "Only one CPU is available."
    if not machine.pinned:
        skipped["numa_pinning"] = "No NUMA node is known to be nearer to the die than the others."
    if machine.most_threads < _VOCODER_THREADS:
        skipped["vocoder_threads"] = "There are too few CPUs to give the vocoder more."
    if not machine.speech:
        skipped["vocoder_device"] = skipped["vocoder_threads"] = "The speech files are missing."
    if not machine.npu:
        skipped |= {
            "numa_pinning": "There is no NPU to be near to.",
            "vocoder_device": "There is no NPU to move the vocoder from.",
            "operator_fusion": "Operators are fused only on an NPU.",
            "weight_layout": "The NZ layout exists only on an NPU.",
        }
    skipped |= {
        name: phrase("You have set it, with {how}.", how=how) for name, how in machine.fixed.items()
    }
    return [trial for trial in trials if trial.setting not in skipped], skipped
