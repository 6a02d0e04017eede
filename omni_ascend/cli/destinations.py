"""Where results go: checked before the work, and never onto an input or onto each other."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import phrase


def check_destination(path: Path, others: Iterable[str | Path | None]) -> None:
    """`others` are the run's inputs, and its other outputs."""
    if _identity(path) in {_identity(Path(other)) for other in others if other}:
        raise UsageError(
            phrase("Writing {path} would overwrite a file of this run.", path=path), "Name another."
        )
    if path.exists() and not path.is_file():
        raise UsageError(
            phrase("Cannot write {path}: it is a folder or a device.", path=path), "Name a file."
        )
    if not path.parent.is_dir():
        raise OmniError(
            phrase(
                "Cannot write {path}: there is no folder {parent}.", path=path, parent=path.parent
            ),
            "Create it.",
        )
    if not os.access(path.parent, os.W_OK):
        raise OmniError(
            phrase("Cannot write {path}: permission denied.", path=path), "Choose another folder."
        )


def names_in_folder(folder: Path, inputs: Sequence[Path], extension: str) -> list[Path]:
    """a.srt for a.wav; a.wav.srt and a.mp3.srt if stems clash; a.wav-2.srt if names do too."""
    stems = Counter(path.stem.casefold() for path in inputs)
    protected = {_identity(path) for path in inputs}
    # Some file systems ignore case.
    taken: set[str] = set()
    outputs = []
    for path in inputs:
        bases = [path.name] if stems[path.stem.casefold()] > 1 else [path.stem, path.name]
        for base in chain(bases, (f"{path.name}-{number}" for number in count(2))):
            output = folder / (base + extension)
            if output.name.casefold() not in taken and _identity(output) not in protected:
                break
        taken.add(output.name.casefold())
        outputs.append(output)
    return outputs


def _identity(path: Path) -> object:
    """Equal for two names of one file."""
    try:
        found = path.stat()
    except OSError:
        return os.path.realpath(path)
    return found.st_dev, found.st_ino
