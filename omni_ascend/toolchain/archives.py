"""Unpack a source archive without ever writing outside its folder."""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from omni_ascend.errors import OmniError
from omni_ascend.toolchain.revisions import is_full_hash

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError)
_AGAIN = "Copy or download it again. Zip and tar (plain, gz, bz2, xz) are understood."


@dataclass(frozen=True)
class _Member:
    name: str
    content: IO[bytes] | None = None
    executable: bool = False
    link: str | None = None


def unpack(archive: Path, destination: Path, shown: str) -> str | None:
    """Put the archive's project at `destination`. Return the commit, if git left it there."""
    draft = destination.with_name(destination.name + ".unpacking")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        comment = _extract(archive, draft.resolve(), shown)
        project = _project(draft, shown)
        _refuse_escaping_links(project.resolve(), shown)
        shutil.rmtree(destination, ignore_errors=True)
        project.rename(destination)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return comment if is_full_hash(comment) else None


def _extract(archive: Path, root: Path, shown: str) -> str:
    try:
        # Tar first: a plain tar that ends with a zip file passes for a zip.
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                _write(_tar_members(tar), root, shown)
                return (tar.pax_headers or {}).get("comment", "")
        with zipfile.ZipFile(archive) as zipped:
            _write(_zip_members(zipped), root, shown)
            return zipped.comment.decode(errors="replace")
    except (*_DAMAGE, RuntimeError) as error:  # zipfile's word for encryption and odd methods
        raise OmniError(f"{shown} is damaged, or is no archive.", _AGAIN) from error


def _tar_members(tar: tarfile.TarFile) -> Iterator[_Member]:
    for entry in tar:
        if entry.issym():
            yield _Member(entry.name, link=entry.linkname)
        elif entry.isfile() or entry.islnk():
            yield _Member(entry.name, tar.extractfile(entry), bool(entry.mode & stat.S_IXUSR))


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[_Member]:
    for entry in zipped.infolist():
        mode = entry.external_attr >> 16
        name = entry.filename.replace("\\", "/")  # as some Windows tools write them
        if stat.S_ISLNK(mode):
            yield _Member(name, link=os.fsdecode(zipped.read(entry)))
        elif not name.endswith("/"):
            yield _Member(name, zipped.open(entry), bool(mode & stat.S_IXUSR))


def _write(members: Iterable[_Member], root: Path, shown: str) -> None:
    """Files get the present time, not the archive's, so that Ninja sees that they changed."""
    for member in members:
        name = PurePosixPath(member.name)
        path = Path(os.path.realpath(root / name))
        if name.is_absolute() or ".." in name.parts or not path.is_relative_to(root):
            raise _escape(shown, member.name)
        if name.name.startswith("._"):  # macOS metadata, which CMake's globs would compile
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.link is not None:
            path.symlink_to(member.link)
        elif member.content:
            with member.content, path.open("wb") as file:
                shutil.copyfileobj(member.content, file)
            if member.executable:
                path.chmod(0o755)


def _refuse_escaping_links(project: Path, shown: str) -> None:
    for path in project.rglob("*"):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(project):
            raise _escape(shown, str(path.relative_to(project)))


def _escape(shown: str, name: str) -> OmniError:
    return OmniError(
        f"{shown} has an entry that leads outside its folder: {name!r}.",
        "Make the archive with `git archive`, or unpack it yourself and pass the folder.",
    )


def _project(root: Path, shown: str) -> Path:
    for pattern in ("CMakeLists.txt", "*/CMakeLists.txt", "*/*/CMakeLists.txt"):
        found = [path.parent for path in root.glob(pattern)]
        if len(found) == 1 and found[0].resolve().is_relative_to(root.resolve()):
            return found[0].resolve()
        if found:
            break
    raise OmniError(
        f"{shown} does not hold one project with a CMakeLists.txt at its top.",
        "Pass an archive of llama.cpp-omni.",
    )
