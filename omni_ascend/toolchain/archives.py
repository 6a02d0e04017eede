"""Unpack a source archive without ever writing outside its folder."""

import lzma
import os
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.phrases import phrase
from omni_ascend.toolchain.revisions import is_full_hash

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError)
_AGAIN = "Copy or download it again. Zip and tar (plain, gz, bz2, xz) are understood."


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
        extract = _extract_tar if tarfile.is_tarfile(archive) else _extract_zip
        return extract(archive, root, shown)
    except (*_DAMAGE, RuntimeError) as error:  # zipfile's word for encryption and odd methods
        raise OmniError(
            phrase("{shown} is damaged, or is no archive.", shown=shown), _AGAIN
        ) from error


def _extract_tar(archive: Path, root: Path, shown: str) -> str:
    if not hasattr(tarfile, "data_filter"):
        raise OmniError(
            phrase("Unpacking {shown} safely needs Python 3.11.4 or newer.", shown=shown),
            "Unpack it with `tar -xf`, and pass the folder.",
        )
    with tarfile.open(archive) as tar:
        for entry in tar:
            if _is_wanted(entry.name, shown) and not entry.isdev():
                entry.mtime = time.time()  # so that Ninja sees that the file changed
                try:
                    tar.extract(entry, root, filter="data")
                except tarfile.FilterError as error:
                    raise _escape(shown, entry.name) from error
        return (tar.pax_headers or {}).get("comment", "")


def _extract_zip(archive: Path, root: Path, shown: str) -> str:
    modes = {}
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            entry.filename = entry.filename.replace("\\", "/")  # as some Windows tools write them
            if _is_wanted(entry.filename, shown):
                modes[Path(zipped.extract(entry, root))] = entry.external_attr >> 16
    # zipfile writes a link as a file that holds its target, so nothing was written through one.
    for path, mode in modes.items():
        if stat.S_ISLNK(mode):
            target = os.fsdecode(path.read_bytes())
            path.unlink()
            path.symlink_to(target)
        elif mode & stat.S_IXUSR:
            path.chmod(0o755)
    return zipped.comment.decode(errors="replace")


def _is_wanted(name: str, shown: str) -> bool:
    path = Path(name)
    if path.is_absolute() or ".." in path.parts:  # both libraries would rename some in silence
        raise _escape(shown, name)
    return not path.name.startswith("._")  # macOS metadata, which CMake's globs would compile


def _refuse_escaping_links(project: Path, shown: str) -> None:
    for path in project.rglob("*"):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(project):
            raise _escape(shown, str(path.relative_to(project)))


def _escape(shown: str, name: str) -> OmniError:
    return OmniError(
        phrase(
            "{shown} has an entry that leads outside its folder: {name!r}.", shown=shown, name=name
        ),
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
        phrase("{shown} does not hold one project with a CMakeLists.txt at its top.", shown=shown),
        "Pass an archive of llama.cpp-omni or, for the text engine, of llama.cpp.",
    )
