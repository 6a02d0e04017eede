"""The kinds of `--source`. Naming one reads the disk at most; `prepare` does the work."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.phrases import joined, phrase
from omni_ascend.settings import Settings
from omni_ascend.support import files
from omni_ascend.toolchain import git, revisions
from omni_ascend.toolchain.projects import OMNI_ENGINE, Project
from omni_ascend.toolchain.record import build_folder, read_stamp, write_stamp
from omni_ascend.toolchain.reporter import Reporter
from omni_ascend.toolchain.revisions import Revision

_ARCHIVE_URL = re.compile(
    r"https?://[^?#]*(\.(zip|tar|tgz|tar\.\w+)([?#]|$)|/(zip|tar\.gz)/)", re.I
)
_GIT_URL = re.compile(r"(https?|git|ssh|file)://|\w[\w.-]*@[\w.-]+:", re.I)
_OFFLINE = "Or fetch the source on another machine, copy it here and pass it as --source."


@dataclass(frozen=True)
class Folder:
    """The user's own folder, built as it stands."""

    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    def prepare(self, reporter: Reporter) -> Revision:
        return git.describe(self.folder)


@dataclass(frozen=True)
class GitRepository:
    folder: Path
    address: str
    ref: str
    project: Project
    mirrors: tuple[str, ...] = ()

    def __str__(self) -> str:
        return phrase(
            "{address} at {ref}", address=git.without_credentials(self.address), ref=self.ref
        )

    @property
    def usable_mirrors(self) -> tuple[str, ...]:
        """Only a full hash can be checked afterwards."""
        return self.mirrors if revisions.is_full_hash(self.ref) else ()

    def prepare(self, reporter: Reporter) -> Revision:
        if not shutil.which("git"):
            raise OmniError(
                "git is not installed.", phrase("Install it. {offline}", offline=_OFFLINE)
            )
        local = Path(self.address)
        ref = (local.is_dir() and git.resolve(local, self.ref)) or self.ref
        try:
            git.check_out(self.folder, (self.address, *self.usable_mirrors), ref, reporter)
        except git.FetchError as error:
            if self.address.startswith(("http://", "https://")):
                from omni_ascend.support.proxy_variables import check_proxy

                # Only now, since git's own settings can send it another way.
                check_proxy(self.address)
            raise OmniError(error.cause, self._advice()) from error
        return git.describe(self.folder)

    def _advice(self) -> str:
        if self.ref == self.project.pinned_commit:
            step = phrase(
                "Name a copy of the repository with --mirror URL. If the commit itself is gone, "
                "try --ref {pinned_ref}. {other_revisions}",
                pinned_ref=self.project.pinned_ref,
                other_revisions=self.project.other_revisions,
            )
        elif revisions.is_full_hash(self.ref):
            step = "Check --ref, or name a copy of the repository with --mirror URL."
        else:
            step = "Check --ref. Mirrors are tried only for a full 40-digit commit hash."
        return joined(" ", [step, _OFFLINE])


@dataclass(frozen=True)
class Archive:
    folder: Path
    location: Path | str  # a file or a URL

    def __str__(self) -> str:
        if isinstance(self.location, Path):
            return str(self.location)
        return git.without_credentials(self.location).partition("?")[0]

    def prepare(self, reporter: Reporter) -> Revision:
        from omni_ascend.toolchain.archives import unpack

        stamp_path = self.folder.with_suffix(".json")
        stamp = read_stamp(stamp_path) if self.folder.is_dir() else {}
        if isinstance(self.location, Path):
            archive, status = self.location, self.location.stat()
            fresh: dict[str, Any] = {"content": [status.st_size, status.st_ctime_ns]}
        else:
            archive = self.folder.with_suffix(".download")
            fresh = self._download(self.location, archive, stamp, reporter)
        if fresh["content"] != stamp.get("content"):
            reporter.note(phrase("Unpacking {source}", source=self))
            stamp_path.unlink(missing_ok=True)
            stamp["commit"] = unpack(archive, self.folder, str(self))
        write_stamp(stamp_path, stamp | fresh)
        return Revision(stamp["commit"]) if stamp["commit"] else git.describe(self.folder)

    def _download(
        self, url: str, path: Path, stamp: dict[str, Any], reporter: Reporter
    ) -> dict[str, Any]:
        import requests

        from omni_ascend.support.proxy_variables import check_proxy, proxy_failure

        check_proxy(url)
        path.parent.mkdir(parents=True, exist_ok=True)
        headers = {"If-None-Match": stamp["etag"]} if stamp.get("etag") else {}
        timeouts = (git.ANSWER_SECONDS, git.STALL_SECONDS)
        digest = hashlib.sha256()
        try:
            with requests.get(url, headers=headers, stream=True, timeout=timeouts) as reply:
                if reply.status_code == 304 and stamp:
                    return stamp
                if reply.status_code != 200:
                    raise OmniError(
                        phrase(
                            "{source} answered HTTP {status_code}.",
                            source=self,
                            status_code=reply.status_code,
                        ),
                        phrase("Check the URL. {offline}", offline=_OFFLINE),
                    )
                reporter.note(phrase("Downloading {source}", source=self))
                size = reply.headers.get("Content-Length", "")
                with files.replacing(path) as draft, draft.open("wb") as file:
                    for chunk in reply.iter_content(1 << 20):
                        digest.update(chunk)
                        file.write(chunk)
                        if size.isdigit():
                            reporter.progress("Downloading", file.tell(), int(size))
                return {"content": digest.hexdigest(), "etag": reply.headers.get("ETag")}
        except requests.RequestException as error:
            raise OmniError(
                proxy_failure(error, url)
                or phrase(
                    "Cannot download {source} ({error_type}).",
                    source=self,
                    error_type=type(error).__name__,
                ),
                phrase("Try again. {offline}", offline=_OFFLINE),
            ) from error


EngineSource = Folder | GitRepository | Archive


def short_key(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def name_source(settings: Settings, project: Project = OMNI_ENGINE) -> EngineSource:
    text = settings.source or project.upstream
    ref = settings.ref
    if ref and not re.fullmatch(r"[^-+:*\s][^:*\s]*", ref):
        raise UsageError(
            phrase("--ref is {ref!r}.", ref=ref), "It must be a commit, a branch or a tag."
        )
    if _ARCHIVE_URL.match(text):
        return _archive(settings, text)
    if _GIT_URL.match(text) and not text.startswith("file://"):
        return _repository(settings, text, project)
    path = _local_path(text)
    if path.is_file():
        bundle = path.suffix == ".bundle"
        return _repository(settings, str(path), project) if bundle else _archive(settings, path)
    if text.startswith("file://") or (path / "HEAD").is_file():
        return _repository(settings, str(path), project)
    return _folder(settings, path, project)


def _local_path(text: str) -> Path:
    if text.startswith("file://"):
        text = unquote(urlsplit(text).path)
    return Path(text).expanduser().resolve()


def _folder(settings: Settings, path: Path, project: Project) -> EngineSource:
    if settings.ref and ((path / ".git").exists() or (settings.mirror and not path.exists())):
        return _repository(settings, str(path), project)
    if not path.exists():
        raise OmniError(
            phrase(
                "The source {source} does not exist.",
                source=git.without_credentials(settings.source or ""),
            ),
            "Give --source a folder, an archive or a URL.",
        )
    if settings.ref:
        raise UsageError(
            phrase("{path} is no git checkout, so --ref cannot apply.", path=path),
            "Leave out --ref.",
        )
    if not (path / "CMakeLists.txt").is_file():
        raise OmniError(
            phrase("{path} has no CMakeLists.txt.", path=path),
            phrase("Give --source the top folder of {project}.", project=project.name),
        )
    return Folder(path)


def _own_folder(settings: Settings, origin: str) -> Path:
    return build_folder(settings.home) / "sources" / short_key(git.without_credentials(origin))


def _archive(settings: Settings, location: Path | str) -> Archive:
    if settings.ref:
        raise UsageError(
            "An archive holds one revision, so --ref cannot apply.", "Leave out --ref."
        )
    return Archive(_own_folder(settings, str(location)), location)


def _repository(settings: Settings, address: str, project: Project) -> GitRepository:
    # The public mirrors serve upstream only, and never hear of another address.
    public = project.mirrors if address == project.upstream else ()
    mirrors = [form for mirror in settings.mirror for form in _mirror_forms(mirror, address)]
    ref = settings.ref or project.pinned_commit
    return GitRepository(
        _own_folder(settings, address), address, ref, project, tuple(mirrors) or public
    )


def _mirror_forms(mirror: str, address: str) -> list[str]:
    """A mirror is a repository, or a proxy that takes the source's URL as its path."""
    if not _GIT_URL.match(mirror):
        return [str(_local_path(mirror))]
    if address.startswith("http") and re.fullmatch(r"https?://([^/]+|.*/)", mirror):
        return [f"{mirror.rstrip('/')}/{git.without_credentials(address)}", mirror]
    return [mirror]
