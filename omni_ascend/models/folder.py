"""A quick look at a model folder before an engine starts, which would not complain itself."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.models.gguf_header import file_fault
from omni_ascend.models.lockfile import Lock, load_lock
from omni_ascend.phrases import joined, phrase


@dataclass(frozen=True)
class ModelSet:
    llm: Path
    vision: bool
    speech: bool
    size_bytes: int
    warnings: tuple[str, ...]
    vision_file: Path | None = None

    @property
    def text_bytes(self) -> int:
        """Of the files that the text engine loads."""
        return sum(path.stat().st_size for path in (self.llm, self.vision_file) if path)


def inspect_folder(
    folder: Path, lock: Lock, variant: str, coming: Collection[str] = ()
) -> ModelSet:
    """Say what `folder` can do, or raise with every file at fault. Digests are not compared.

    The `coming` files are about to be downloaded, so their faults do not count.
    """
    variant, llm = _find_llm(folder, lock, variant)
    # The engine looks for its companions under fixed names, whatever a custom lock leaves out.
    roles = {llm: "llm"} | {f.path: f.role for f in load_lock(None).companions + lock.companions}
    present = [path for path in roles if (folder / path).exists()]
    missing: dict[str, list[str]] = {role: [] for role in roles.values()}
    for path, role in roles.items():
        if path not in present:
            missing[role].append(path)

    command = phrase(
        "`omni-ascend download --variant {variant} --dir {folder}`",
        variant=variant,
        folder=shlex.quote(str(folder)),
    )
    needed = missing["llm"] + missing["audio"]
    faults = [phrase("{path} is missing.", path=path) for path in needed if path not in coming]
    faults += [
        fault for path in present if path not in coming and (fault := file_fault(folder / path))
    ]
    if faults:
        hint = _hint(folder, lock, llm) if missing["llm"] else ""
        raise OmniError(
            joined(
                "\n  ", [phrase("The model folder {folder} is not ready:", folder=folder), *faults]
            ),
            phrase("Run {command}.{hint}", command=command, hint=hint),
        )

    warnings = []
    if missing["vision"]:
        warnings.append(
            phrase(
                "Pictures and video are off: {vision} is missing. Run {command}.",
                vision=", ".join(missing["vision"]),
                command=command,
            )
        )
    if missing["speech"] and any(roles[path] == "speech" for path in present):
        warnings.append(
            phrase(
                "Speech is off for lack of {speech}. Run {command}.",
                speech=", ".join(missing["speech"]),
                command=command,
            )
        )
    return ModelSet(
        llm=folder / llm,
        vision=not missing["vision"],
        speech=not missing["speech"],
        size_bytes=sum((folder / path).stat().st_size for path in present),
        warnings=tuple(warnings),
        vision_file=next((folder / path for path in present if roles[path] == "vision"), None),
    )


def _find_llm(folder: Path, lock: Lock, variant: str) -> tuple[str, str]:
    try:
        file = lock.llm(variant)
    except UsageError:
        for name, path in _variants_in(folder, lock).items():
            if name.upper() == variant.upper():
                return name, path
        raise
    return file.variant or variant, file.path


def _variants_in(folder: Path, lock: Lock) -> dict[str, str]:
    """Pinned variants that are present, and others that a user made or fetched."""
    names = sorted(path.name for path in folder.glob("*.gguf"))
    found = {variant: name for name in names if (variant := lock.variant_at(name))}
    pinned = {variant: lock.llm(variant).path for variant in lock.variants}
    return found | {variant: path for variant, path in pinned.items() if (folder / path).exists()}


def _hint(folder: Path, lock: Lock, llm: str) -> str:
    if others := list(_variants_in(folder, lock)):
        return phrase(
            " Or use what is there ({others}): add --variant {variant}.",
            others=", ".join(others),
            variant=others[0],
        )
    if folder.is_file():
        return phrase(
            " Or give the folder, not a file in it: --model-dir {parent}.", parent=folder.parent
        )
    for nested in folder.glob(f"*/{llm}"):
        return phrase(
            " Or use the copy one level down: --model-dir {parent}.", parent=nested.parent
        )
    return ""
