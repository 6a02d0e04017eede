"""The settings that `tune` has saved, and which of them `serve` may use."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from omni_ascend.engine.launch import flag_value
from omni_ascend.errors import OmniError
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu.survey import Device
from omni_ascend.service.installation import Installation
from omni_ascend.settings import Settings
from omni_ascend.support import files

_FORMAT = 1
_CHOICES = {
    "flash_attention": ("on", "off"),
    "numa_pinning": ("off",),
    "vocoder_device": ("cpu",),
    "weight_layout": ("nz",),
}
_VARIABLES = {
    "vocoder_device": ("OMNI_VOC_DEVICE", "cpu"),
    "weight_layout": ("GGML_CANN_WEIGHT_NZ", "on"),
}
_FLAGS = {"flash_attention": ("-fa", "--flash-attn"), "threads": ("-t", "--threads")}


@dataclass(frozen=True)
class Key:
    """What a tuning holds for. The weights count too: the answers were compared with them."""

    chip: str
    build: str
    model: str


@dataclass(frozen=True)
class Tuning:
    applied: dict[str, Any] = field(default_factory=dict)
    # For each saved setting that is not applied, the user's flag or variable that wins.
    overridden: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return dict(_VARIABLES[name] for name in self.applied.keys() & _VARIABLES.keys())


def key_of(installation: Installation, dies: Sequence[Device]) -> Key:
    llm = installation.models.llm
    chip = " + ".join(die.name for die in dies) or f"{read_limits().cpus} {platform.machine()} CPUs"
    return Key(chip, _build_of(installation), f"{llm.name}, {llm.stat().st_size} bytes")


def _build_of(installation: Installation) -> str:
    if installation.simulated:
        return "simulator"
    if installation.build and installation.build.fingerprint:
        identity = installation.build.fingerprint
    else:
        binary = Path(installation.program[0]).resolve()
        parts = [binary, *(path for path in binary.parent.glob("lib*.so*") if path.is_file())]
        identity = f"{sum(path.stat().st_size for path in parts)} bytes"
    cann = installation.toolkit_version and f"CANN {installation.toolkit_version}"
    return ", ".join(filter(None, (installation.version_line, identity, cann)))


def set_by_user(
    settings: Settings, installation: Installation, flags: Sequence[str]
) -> dict[str, str]:
    """The tunable settings that the user has fixed, each with its flag or variable."""
    variables = {name: variable for name, (variable, _) in _VARIABLES.items()}
    variables["flash_attention"] = "LLAMA_ARG_FLASH_ATTN"
    fixed = {name: word for name, word in variables.items() if word in installation.environment}
    fixed |= {name: words[0] for name, words in _FLAGS.items() if flag_value(flags, *words)}
    return fixed | ({"threads": "--threads"} if settings.threads else {})


def find_tuning(home: Path, key: Key, fixed: Mapping[str, str]) -> Tuning:
    """A record that cannot be used costs speed, never the start."""
    try:
        entries = dict(map(_understood, _read(home)))
    except OmniError as error:
        return Tuning(warnings=(f"The saved tuning is not used. {error}",))
    if key not in entries:
        stale = "The saved tuning is for another build or model. Run `omni-ascend tune` again."
        tuned_here = any(other.chip == key.chip and entries[other] for other in entries)
        return Tuning(warnings=(stale,) * tuned_here)
    saved = entries[key]
    return Tuning(
        {name: value for name, value in saved.items() if name not in fixed},
        {name: fixed[name] for name in saved if name in fixed},
    )


def save_tuning(home: Path, key: Key, chosen: Mapping[str, Any]) -> Path:
    """Replace the entry for `key`, and keep those of other chips and builds."""
    try:
        others = [entry for entry in _read(home) if entry["key"] != asdict(key)]
    except OmniError:
        others = []
    listed = [*others, {"key": asdict(key), "settings": dict(chosen)}]
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write_record(_path(home), _FORMAT, {"entries": listed})
    return _path(home)


def protect_newer_tuning(home: Path) -> None:
    files.protect_newer(_path(home), _FORMAT, "tuning record")


def _path(home: Path) -> Path:
    return home / "tuning.json"


def _read(home: Path) -> list[dict[str, Any]]:
    """The entries as stored, with any fields that a later release added."""
    if not _path(home).exists():
        return []
    record = files.read_record(_path(home), _FORMAT, "tuning record")
    try:
        dict(map(_understood, record["entries"]))
        return list(record["entries"])
    except (KeyError, TypeError, ValueError) as error:
        raise OmniError(
            f"{_path(home)} is damaged: {error}.", "Delete it, or run `omni-ascend tune` again."
        ) from error


def _understood(entry: Any) -> tuple[Key, dict[str, Any]]:
    stored = dict(entry["settings"])
    saved = {name: value for name, value in stored.items() if name in (*_CHOICES, "threads")}
    for name, value in saved.items():
        is_count = type(value) is int and value > 0
        if not (is_count if name == "threads" else value in _CHOICES[name]):
            raise ValueError(f"{name} cannot be {value!r}")
    return Key(**files.known_fields(Key, entry["key"])), saved
