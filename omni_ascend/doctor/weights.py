"""The model's files, and whether the NPU can run and hold them."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from omni_ascend.doctor.facts import Facts
from omni_ascend.doctor.findings import Finding, error_if
from omni_ascend.models.download.progress import format_size
from omni_ascend.models.folder import inspect_folder
from omni_ascend.models.gguf_header import file_fault, read_header
from omni_ascend.models.lockfile import LockedFile
from omni_ascend.models.stamps import known_digest
from omni_ascend.phrases import joined, phrase
from omni_ascend.service.assignment import WORKING_MB, engine_megabytes
from omni_ascend.settings import Settings

# The quantised types that the NPU can multiply, although a 310P cannot.
_NPU_QUANTS = {"Q8_0": "slower than F16", "Q4_0": "slower than F16, and its output is unusable"}
# The token embeddings stay in host memory.
_LEAST_SHARE_ON_DIE = 0.9


def check_files(facts: Facts) -> Iterator[Finding]:
    settings, folder = facts.settings, facts.settings.models
    size = format_size(facts.model_bytes)
    ready = Finding(
        "models",
        "ok",
        phrase(
            "{variant}, {size}, in {folder}.", variant=settings.variant, size=size, folder=folder
        ),
    )
    if facts.has_own_weights:
        yield ready
        return
    # Raises for what would stop `serve` even after the download.
    inspect_folder(folder, facts.lock, settings.variant, [f.path for f in facts.pinned])
    download = phrase("Run `{settings}`.", settings=_download_command(settings))
    present = [file for file in facts.pinned if (folder / file.path).exists()]
    if faults := [fault for file in present if (fault := _fault_of(folder, file))]:
        status = "next" if facts.will_download else error_if(not facts.models)
        yield Finding("models", status, joined("\n", faults), download)
    elif odd := [file.path for file in facts.to_fetch if file in present]:
        message = phrase("Not the size that the lock pins: {odd}.", odd=", ".join(odd))
        yield Finding("models", "warning", message, download)
    elif not facts.to_fetch:
        yield ready
    if missing := [file for file in facts.pinned if file not in present]:
        size = format_size(sum(file.size for file in missing))
        names = ", ".join(file.path for file in missing) if present else settings.variant
        message = phrase(
            "Not downloaded yet: {names} ({size}), into {folder}.",
            names=names,
            size=size,
            folder=folder,
        )
        yield Finding("models", "next", message, download)


def _download_command(settings: Settings) -> str:
    words = ["omni-ascend", "download"]
    if settings.variant != Settings.variant:
        words += ["--variant", settings.variant]
    for flag, path in (("--dir", settings.model_dir), ("--lock", settings.lock)):
        words += [flag, str(path)] if path else []
    return shlex.join(words)


def _fault_of(folder: Path, file: LockedFile) -> str | None:
    if fault := file_fault(folder / file.path):
        return fault
    if known_digest(folder, file.path) not in (None, file.sha256):
        return phrase("{path} does not have the checksum that the lock pins.", path=file.path)
    return None


def check_variant(facts: Facts) -> Iterator[Finding]:
    if not facts.wants_npu:
        return
    kind = _weight_type(facts)
    if not re.match(r"[IT]?Q\d", kind):
        yield Finding(
            "variant", "ok", phrase("{kind} is not quantised, so the NPU can run it.", kind=kind)
        )
    elif kind in _NPU_QUANTS and facts.survey.family != "310P":
        message = phrase(
            "{kind} runs on the NPU, but others found it {npu_quants}.",
            kind=kind,
            npu_quants=_NPU_QUANTS[kind],
        )
        if _fitting_variant(facts) == "F16":
            yield Finding("variant", "warning", message, "Use --variant F16.")
        elif kind == "Q8_0":
            yield Finding("variant", "ok", joined(" ", [message, "F16 would not fit."]))
        else:
            yield Finding("variant", "warning", message, _way_out(facts))
    else:
        yield Finding(
            "variant",
            error_if(not facts.settings.allow_cpu_fallback),
            phrase(
                "This NPU has no kernels for {kind}, so the model would fall to the CPU.", kind=kind
            ),
            joined(" ", [_way_out(facts), "Or pass --allow-cpu-fallback."]),
        )


def _fitting_variant(facts: Facts) -> str | None:
    """The best that this NPU can both run and hold. All advice on variants goes by it."""
    room, lock = _room(facts), facts.lock
    if not room:
        return "F16"
    companions = sum(file.size for file in facts.pinned if file.role != "llm")
    for variant in ("F16",) if facts.survey.family == "310P" else ("F16", "Q8_0"):
        if (
            variant in lock.variants
            and _needed(facts, lock.llm(variant).size + companions) <= room[0]
        ):
            return variant
    return None


def _way_out(facts: Facts) -> str:
    if (variant := _fitting_variant(facts)) and variant != facts.settings.variant.upper():
        return phrase("Use --variant {variant}.", variant=variant)
    return "Choose a die with more free memory with --devices."


def _weight_type(facts: Facts) -> str:
    """By the file's header if it tells, for a file can be renamed."""
    named = facts.settings.variant.upper()
    if not facts.models:
        facts.lock.llm(named)  # an unknown variant is refused, not judged
        return named
    from gguf.constants import LlamaFileType

    names = {int(kind): kind.name.partition("_")[2] for kind in LlamaFileType}
    stated = read_header(facts.models.llm).metadata.get("general.file_type", -1)
    return names.get(stated) or named


def _room(facts: Facts) -> tuple[int, str] | None:
    """The free MB where the model would be tightest, and that place. None if it is unknown."""
    dies = [die for die in facts.assignment.dies if die.memory_total_mb]
    if not dies:
        return None
    if facts.settings.split_mode:
        return sum(die.memory_free_mb for die in dies), "the dies together"
    tightest = min(dies, key=lambda die: die.memory_free_mb)
    return tightest.memory_free_mb, phrase("die {logical_id}", logical_id=tightest.logical_id)


def _needed(facts: Facts, model_bytes: int) -> int:
    count = facts.settings.engines_per_device or 1
    return count * engine_megabytes(model_bytes, facts.settings.context)


def check_hbm(facts: Facts) -> Iterator[Finding]:
    settings = facts.settings
    if not (room := _room(facts)) or any(map(facts.is_ours, facts.assignment.dies)):
        return
    free, place = room
    needed = _needed(facts, facts.model_bytes)
    message = phrase(
        "The model needs about {needed} MB; {free} MB is free on {place}.",
        needed=needed,
        free=free,
        place=place,
    )
    if free >= needed:
        yield Finding("hbm", "ok", message)
        return
    several = (settings.engines_per_device or 1) > 1
    lower = "Or lower --engines-per-device or --context." if several else "Or lower --context."
    on_die = int(_LEAST_SHARE_ON_DIE * facts.model_bytes)
    least = engine_megabytes(on_die, settings.context) - WORKING_MB
    fix = joined(" ", [_way_out(facts), lower])
    yield Finding("hbm", error_if(several or free < least), message, fix)
