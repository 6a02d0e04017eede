"""Gather what an offline host needs, but for the weights: wheels, an installer and engine sources.

Run it on Linux, with the host's version of Python. Run it again on a kit to bring that up to date.
"""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

from omni_ascend.cli.progress import ProgressDisplay
from omni_ascend.errors import OmniError
from omni_ascend.settings import Settings
from omni_ascend.toolchain.projects import PROJECTS, Project
from omni_ascend.toolchain.sources import name_source

REPO = Path(__file__).resolve().parents[1]
OLDEST_GLIBC = 28


def pip(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, words)], check=True)


def user_extras() -> str:
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    return ",".join(
        name for name in project["optional-dependencies"] if not name.startswith("test")
    )


def gather_wheels(own_wheel: Path, kit: Path, machine: str) -> None:
    """Left to itself, pip would take wheels for this machine's glibc, which may be newer."""
    tags = [f"manylinux_2_{minor}" for minor in range(OLDEST_GLIBC, 16, -1)] + ["manylinux2014"]
    platforms = [f"--platform={tag}_{machine}" for tag in tags]
    extras = f"[{user_extras()}]"
    kit.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kit) as folder:
        draft = Path(folder, "wheels")
        pip("download", "--only-binary=:all:", *platforms, "--dest", draft, f"{own_wheel}{extras}")
        shutil.rmtree(kit / "wheels", ignore_errors=True)
        draft.rename(kit / "wheels")
    (kit / "requirement.txt").write_text(f"omni-ascend{extras}\n")
    (kit / "python.txt").write_text(".".join(platform.python_version_tuple()[:2]) + "\n")
    shutil.copy(REPO / "scripts/kit-install", kit / "install")


def gather_source(project: Project, kit: Path, mirrors: tuple[str, ...]) -> None:
    """Fetched as `build` would. A zip from git names its commit, which the build then records."""
    with tempfile.TemporaryDirectory() as home, closing(ProgressDisplay()) as display:
        source = name_source(Settings(Path(home), mirror=mirrors), project)
        source.prepare(display)
        archive = ["git", "archive", "--output", str(kit / f"{project.name}.zip"), "HEAD"]
        subprocess.run(archive, cwd=source.folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path, help="the folder to fill")
    parser.add_argument("--machine", default="aarch64", choices=("aarch64", "x86_64"))
    parser.add_argument("--mirror", action="append", default=[], help="as for `build`")
    parser.add_argument("--no-sources", action="store_true", help="leave the engines' sources out")
    options = parser.parse_args()
    kit = options.kit.resolve()
    try:
        with tempfile.TemporaryDirectory() as folder:
            pip("wheel", "--no-deps", "--wheel-dir", folder, REPO)
            gather_wheels(next(Path(folder).glob("*.whl")), kit, options.machine)
        for project in () if options.no_sources else PROJECTS:
            gather_source(project, kit, tuple(options.mirror))
    except (OmniError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The kit is not complete. {error}")
    print(f"The kit is in {kit}. Add the weights with: omni-ascend download --dir {kit}/models")


if __name__ == "__main__":
    main()
