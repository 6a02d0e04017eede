"""Keep room on the disk for the engines, which pass media and speech through files."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omni_ascend.errors import UnavailableError
from omni_ascend.phrases import phrase
from omni_ascend.reasons import Reason

# A clip takes 1.5 MB, and the engine writes 1 MB for every 3 s that it speaks.
LEAST_FOR_A_TURN = 16 * 2**20
KEPT_FOR_AN_ENGINE = 128 * 2**20


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def disk_full(folder: Path) -> UnavailableError:
    return UnavailableError(
        phrase("The disk that holds {folder} is full.", folder=folder),
        "Free some space there. A running server then goes on by itself.",
        reason=Reason.DISK_FULL,
    )


def lack_of_room(folder: Path, wanted: int = LEAST_FOR_A_TURN) -> UnavailableError | None:
    import shutil  # it loads three compression libraries

    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return disk_full(folder) if shutil.disk_usage(existing).free < wanted else None


def require_room(folder: Path, wanted: int = LEAST_FOR_A_TURN) -> None:
    if error := lack_of_room(folder, wanted):
        raise error


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """A quota shows only when a write fails."""
    try:
        yield
    except OSError as error:
        if is_full(error):
            raise disk_full(folder) from None
        raise
