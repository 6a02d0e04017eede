"""The settings that `tune` has saved, and which of them `serve` may use."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from omni_ascend.engine.launch import flag_value
from omni_ascend.errors import OmniError
from omni_ascend.host.limits import read_limits
from omni_ascend.host.npu.chips import Device
from omni_ascend.phrases import phrase
from omni_ascend.service.installation import Installation
from omni_ascend.settings import Settings
from omni_ascend.support import files
from omni_ascend.support.validation import FieldError, validate

_FORMAT = 1
_VARIABLES = {
    "vocoder_device": "OMNI_VOC_DEVICE",
    "vocoder_threads": "OMNI_T2W_THREADS",
    "operator_fusion": "GGML_CANN_OPERATOR_FUSION",
    "weight_layout": "GGML_CANN_WEIGHT_NZ",
}
_FLAGS = {"flash_attention": ("-fa", "--flash-attn"), "threads": ("-t", "--threads")}


@dataclass(frozen=True)
class Key:
    """What a tuning holds for. The weights count too: the answers were compared with them."""

    chip: str
    build: str
    model: str


class _Choices(BaseModel, strict=True):
    flash_attention: Literal["on", "off"] | None = None
    numa_pinning: Literal["off"] | None = None
    vocoder_device: Literal["cpu"] | None = None
    vocoder_threads: int | None = Field(None, ge=1)
    operator_fusion: Literal["on"] | None = None
    weight_layout: Literal["nz"] | None = None
    threads: int | None = Field(None, ge=1)
    text_flash_attention: Literal["on", "off"] | None = None
    text_slots: int | None = Field(None, ge=1)


class _Entry(BaseModel):
    key: Key
    settings: _Choices


@dataclass(frozen=True)
class Tuning:
    applied: dict[str, Any] = field(default_factory=dict)
    # For each saved setting that is not applied, the user's flag or variable that wins.
    overridden: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return {
            _VARIABLES[name]: "on" if value == "nz" else str(value)
            for name, value in self.applied.items()
            if name in _VARIABLES
        }


def key_of(installation: Installation, dies: Sequence[Device]) -> Key:
    llm = installation.models.llm
    chip = " + ".join(die.name for die in dies) or f"{read_limits().cpus} {platform.machine()} CPUs"
    return Key(
        chip,
        _build_of(installation),
        phrase("{name}, {size} bytes", name=llm.name, size=llm.stat().st_size),
    )


def _build_of(installation: Installation) -> str:
    if installation.simulated:
        return "simulator"
    if installation.build and installation.build.fingerprint:
        identity = installation.build.fingerprint
    else:
        binary = Path(installation.program[0]).resolve()
        parts = [binary, *(path for path in binary.parent.glob("lib*.so*") if path.is_file())]
        identity = phrase("{count} bytes", count=sum(path.stat().st_size for path in parts))
    cann = installation.toolkit_version and f"CANN {installation.toolkit_version}"
    return ", ".join(filter(None, (installation.version_line, identity, cann)))


def set_by_user(
    settings: Settings, installation: Installation, flags: Sequence[str]
) -> dict[str, str]:
    """The tunable settings that the user has fixed, each with its flag or variable."""
    variables = _VARIABLES | {"flash_attention": "LLAMA_ARG_FLASH_ATTN"}
    fixed = {name: word for name, word in variables.items() if word in installation.environment}
    fixed |= {name: words[0] for name, words in _FLAGS.items() if flag_value(flags, *words)}
    fixed |= {"text_slots": "--text-slots"} if settings.text_slots else {}
    return fixed | ({"threads": "--threads"} if settings.threads else {})


def find_tuning(home: Path, key: Key, fixed: Mapping[str, str]) -> Tuning:
    """A record that cannot be used costs speed, never the start."""
    try:
        entries = {e.key: e.settings.model_dump(exclude_none=True) for e, _ in _read(home)}
    except OmniError as error:
        return Tuning(warnings=(phrase("The saved tuning is not used. {error}", error=error),))
    if key not in entries:
        stale = "The saved tuning is for another build or model. Run `omni-ascend tune` again."
        tuned_here = any(other.chip == key.chip and entries[other] for other in entries)
        return Tuning(warnings=(stale,) if tuned_here else ())
    saved = entries[key]
    return Tuning(
        {name: value for name, value in saved.items() if name not in fixed},
        {name: fixed[name] for name in saved if name in fixed},
    )


def save_tuning(home: Path, key: Key, chosen: Mapping[str, Any]) -> Path:
    """Replace the entry for `key`, and keep those of other chips and builds."""
    try:
        others = [stored for entry, stored in _read(home) if entry.key != key]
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


def _read(home: Path) -> list[tuple[_Entry, Any]]:
    """Each entry, and its stored form with any fields that a later release added."""
    if not _path(home).exists():
        return []
    stored: Any = files.read_record(_path(home), _FORMAT, "tuning record").get("entries")
    try:
        return list(zip(validate(list[_Entry], stored, "entries"), stored, strict=True))
    except FieldError as error:
        raise OmniError(
            phrase("{home} is damaged: {error}", home=_path(home), error=error),
            "Delete it, or run `omni-ascend tune` again.",
        ) from error
