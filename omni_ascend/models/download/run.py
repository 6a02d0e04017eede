"""Bring a folder in line with the lock. The network is touched only for what is missing."""

import errno
import os
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.models.download.partial import PartialFile, partial_path
from omni_ascend.models.download.progress import Progress, format_size
from omni_ascend.models.lockfile import STATE_FOLDER, Lock, LockedFile
from omni_ascend.models.stamps import known_digest, measure_digest
from omni_ascend.phrases import joined, phrase
from omni_ascend.settings import Settings
from omni_ascend.support.disk import is_full
from omni_ascend.support.files import lock_or_refuse

_MAKE_ROOM = (
    "Free some space, or choose another --dir, a smaller --variant or --no-speech. "
    "What has arrived is kept."
)


def find_faults(
    folder: Path, files: list[LockedFile], progress: Progress, *, reread: bool = False
) -> dict[LockedFile, str]:
    """Say what is wrong with each file that is not as pinned. `reread` trusts no earlier check."""
    faults = {file: fault for file in files if (fault := size_fault(folder, file))}
    sized = [file for file in files if file not in faults]
    digests = {file: None if reread else known_digest(folder, file.path) for file in sized}
    if unread := {file.path: file.size for file in sized if not digests[file]}:
        progress.begin("Checking", unread, {})
    for file in sized:
        try:
            digest = digests[file] or measure_digest(folder, file.path, progress)
        except OSError as error:
            faults[file] = phrase("cannot be read: {strerror}", strerror=error.strerror)
            continue
        if digest != file.sha256:
            faults[file] = phrase(
                "has SHA-256 {digest}, and the lock pins {sha256}",
                digest=digest,
                sha256=file.sha256,
            )
    return {file: faults[file] for file in files if file in faults}


def size_fault(folder: Path, file: LockedFile) -> str | None:
    path = folder / file.path
    if not path.is_file():
        return "is not a file" if path.exists() else "is missing"
    size = path.stat().st_size
    return (
        None
        if size == file.size
        else phrase(
            "has {size:,} bytes, and the lock pins {pinned_size:,}",
            size=size,
            pinned_size=file.size,
        )
    )


def download(
    folder: Path, files: list[LockedFile], lock: Lock, settings: Settings, progress: Progress
) -> list[LockedFile]:
    """Return the files that had to be fetched. A wrong file stays until a right one replaces it."""
    if _is_settled(folder, files, progress):
        return []
    for file in files:
        if (folder / file.path).is_dir():
            raise OmniError(
                phrase("{path} is a folder, not a file.", path=folder / file.path), "Move it away."
            )
    try:
        with exclusive(folder):
            _adopt_misplaced(folder, files, progress)
            wanted = find_faults(folder, files, progress)
            for file in files:
                if file not in wanted and partial_path(folder, file).exists():
                    PartialFile(folder, file).discard()  # the user has since fetched it by hand
            for file, fault in wanted.items():
                _check_inside(folder, file)
                if (folder / file.path).exists():
                    progress.notice(
                        phrase(
                            "{path} {fault}. It stays until a good copy is here.",
                            path=file.path,
                            fault=fault,
                        )
                    )
            if wanted:
                _fetch(folder, list(wanted), lock, settings, progress)
            return list(wanted)
    except OSError as error:
        if is_full(error) or error.errno == errno.EFBIG:
            raise OmniError(
                phrase(
                    "The disk has no space left for {folder}: {strerror}.",
                    folder=folder,
                    strerror=error.strerror,
                ),
                _MAKE_ROOM,
            ) from error
        raise OmniError(
            phrase(
                "Cannot write to {filename}: {strerror}.",
                filename=error.filename or folder,
                strerror=error.strerror,
            ),
            "Choose a folder that you can write to with --dir.",
        ) from error


def _is_settled(folder: Path, files: list[LockedFile], progress: Progress) -> bool:
    """Needs no lock on the folder, so a complete folder may be read-only."""
    leftovers = any(partial_path(folder, file).exists() for file in files)
    must_tidy = leftovers and os.access(folder, os.W_OK)
    if must_tidy or any(size_fault(folder, file) for file in files):
        return False
    return not find_faults(folder, files, progress)


def _fetch(
    folder: Path, files: list[LockedFile], lock: Lock, settings: Settings, progress: Progress
) -> None:
    from omni_ascend.models.download.hubs import open_hub
    from omni_ascend.models.download.transfer import Transfer

    partials = [PartialFile(folder, file) for file in files]
    needed = sum(partial.file.size - partial.done for partial in partials)
    if needed > (free := shutil.disk_usage(folder).free):
        raise OmniError(
            phrase(
                "Not enough disk space in {folder}: {needed} needed, {free} free.",
                folder=folder,
                needed=format_size(needed),
                free=format_size(free),
            ),
            _MAKE_ROOM,
        )
    hub = open_hub(settings.hub, settings.endpoint, lock)
    done = {partial.file.path: partial.done for partial in partials}
    progress.begin("Downloading", {file.path: file.size for file in files}, done)
    if faults := Transfer(hub, partials, settings.download_jobs, progress).run():
        paths: dict[str, list[str]] = {}
        for path, fault in faults.items():
            paths.setdefault(fault.cause, []).append(path)
        lines = [
            phrase("{names}: {cause}", names=", ".join(names), cause=cause)
            for cause, names in paths.items()
        ]
        raise OmniError(
            joined(
                "\n  ",
                [
                    phrase(
                        "{count} of {total} files could not be fetched:",
                        count=len(faults),
                        total=len(files),
                    ),
                    *lines,
                ],
            ),
            joined("\n", dict.fromkeys(fault.fix for fault in faults.values())),
        )


def exclusive(folder: Path) -> AbstractContextManager[object]:
    return lock_or_refuse(
        folder / STATE_FOLDER / "download.lock",
        phrase(
            "Another download is already running in {folder} and holds its lock.", folder=folder
        ),
        "Wait for it to finish, or stop it and run again to resume.",
    )


def _is_inside(folder: Path, file: LockedFile) -> bool:
    return (folder / file.path).parent.resolve().is_relative_to(folder.resolve())


def _check_inside(folder: Path, file: LockedFile) -> None:
    if not _is_inside(folder, file):
        raise OmniError(
            phrase(
                "The path {path} leaves the model folder {folder} through a link.",
                path=file.path,
                folder=folder,
            ),
            "Replace the link with a folder, or put the file there yourself.",
        )


def _adopt_misplaced(folder: Path, files: list[LockedFile], progress: Progress) -> None:
    """A browser saves every file at the top of the folder; link such files into place."""
    for file in files:
        target = folder / file.path
        loose = LockedFile(target.name, file.size, file.sha256, file.role)
        if target.exists() or not _is_inside(folder, file):
            continue
        if not find_faults(folder, [loose], progress):
            with suppress(OSError):  # no hard links here: the file is fetched instead
                target.parent.mkdir(parents=True, exist_ok=True)
                os.link((folder / loose.path).resolve(), target)
