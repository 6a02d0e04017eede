"""What in the home takes room and is not used."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from omni_ascend.errors import OmniError
from omni_ascend.host.running_files import RunningFiles
from omni_ascend.models.download.partial import partial_path
from omni_ascend.models.download.run import exclusive
from omni_ascend.models.lockfile import load_lock
from omni_ascend.phrases import phrase
from omni_ascend.settings import Settings
from omni_ascend.settings.serve_record import last_record, running_serve
from omni_ascend.toolchain.builder import no_build_running
from omni_ascend.toolchain.installing import old_engines
from omni_ascend.toolchain.projects import PROJECTS
from omni_ascend.toolchain.record import build_folder, current_build, previous_build


@dataclass(frozen=True)
class Unused:
    kind: str
    path: Path

    @property
    def size(self) -> int:
        inside = self.path.rglob("*") if self._is_folder else ()
        return sum(each.lstat().st_size for each in (self.path, *inside))

    def remove(self) -> None:
        if self._is_folder:
            shutil.rmtree(self.path)
        else:
            self.path.unlink()

    @property
    def _is_folder(self) -> bool:
        return self.path.is_dir() and not self.path.is_symlink()


def find_unused(settings: Settings) -> list[Unused]:
    if (running := running_serve(settings.home)) and not running.url:
        raise OmniError("The server is starting, and has not chosen its files.", "Try again soon.")
    # The record covers an engine that is between two starts, and a server that is stopped.
    record = last_record(settings.home)
    wanted = [
        *(record.files if record else ()),
        *filter(None, [settings.engine, settings.text_engine]),
    ]
    used = RunningFiles(*map(Path, wanted))
    found = [*_variants(settings, used), *_build_folders(settings.home)]
    return [each for each in found if not used.include(each.path)]


@contextmanager
def nothing_else_writing(settings: Settings) -> Iterator[None]:
    no_download = exclusive(settings.models) if settings.models.is_dir() else nullcontext()
    with no_build_running(settings.home), no_download:
        yield


def _variants(settings: Settings, used: RunningFiles) -> Iterator[Unused]:
    """Only those that the lock pins, which can be downloaded again."""
    lock, folder = load_lock(settings.lock), settings.models
    files = {variant: lock.llm(variant) for variant in lock.variants}
    present = {
        variant: path for variant in files if (path := folder / files[variant].path).exists()
    }
    chosen = next((name for name in files if name.upper() == settings.variant.upper()), "")
    kept = {
        path.resolve() for name, path in present.items() if name == chosen or used.include(path)
    }
    for variant, file in files.items():
        # With no sign of which one is wanted, none is taken for unused.
        if kept and variant in present and present[variant].resolve() not in kept:
            yield Unused(phrase("variant {variant}", variant=variant), present[variant])
        if kept and variant != chosen and partial_path(folder, file).exists():
            yield Unused(phrase("part of {variant}", variant=variant), partial_path(folder, file))


def _build_folders(home: Path) -> Iterator[Unused]:
    for tree in sorted((build_folder(home) / "trees").glob("*")):
        yield Unused("build tree", tree)
    # Without both records there is no telling which engines are the two that we keep.
    for project in PROJECTS:
        kept = current_build(home, project), previous_build(home, project)
        for engine in old_engines(home, project, *kept) if all(kept) else ():
            yield Unused("old engine", engine)
