"""The offline kit, made from toy wheels and a toy repository."""

import platform
import runpy
import subprocess
import zipfile
from dataclasses import replace

import pytest

from omni_ascend.settings import load_settings
from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.toolchain.sources import name_source
from tests.support.cmake_project import commit_project
from tests.support.environment import REPO

MACHINE = platform.machine()


@pytest.fixture
def script():
    return runpy.run_path(str(REPO / "scripts/make_kit.py"))


def write_wheel(folder, name, version, tag="any", code="", metadata=""):
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}-{version}-py3-none-{tag}.whl"
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        wheel.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def test_a_kit_fits_an_old_glibc_has_the_extras_and_upgrades(script, tmp_path, monkeypatch):
    index, kit, venv = tmp_path / "index", tmp_path / "a kit", tmp_path / "a venv"
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    write_wheel(index, "native", "2", f"manylinux_2_31_{MACHINE}")
    fitting = write_wheel(index, "native", "1", f"manylinux_2_24_{MACHINE}")
    extra = write_wheel(index, "sound", "1", f"manylinux2014_{MACHINE}")
    needs = (
        "Requires-Dist: native\nProvides-Extra: voices\nRequires-Dist: sound; extra == 'voices'\n"
    )
    for release in ("old", "new"):
        plain = write_wheel(index, release, "1")
        code, metadata = (
            f"import {release}; print('{release}')",
            f"{needs}Requires-Dist: {release}\n",
        )
        own = write_wheel(tmp_path, "omni_ascend", "1", code=code, metadata=metadata)
        script["gather_wheels"](own, kit, MACHINE)
        assert {path.name for path in kit.glob("wheels/*")} == {
            each.name for each in (own, fitting, extra, plain)
        }
        subprocess.run([kit / "install", venv], check=True, capture_output=True)
        importing = [venv / "bin/python", "-I", "-c", "import native, sound, omni_ascend"]
        assert subprocess.check_output(importing, text=True) == f"{release}\n"
    (kit / "python.txt").write_text("3.99\n")
    refused = subprocess.run([kit / "install", venv], capture_output=True, text=True)
    assert (refused.returncode, "for Python 3.99" in refused.stderr) == (1, True)


def test_a_kits_source_keeps_its_commit(script, tmp_path):
    commit = commit_project(tmp_path / "mirror")
    project = replace(TEXT_ENGINE, upstream=(tmp_path / "absent").as_uri(), pinned_commit=commit)
    script["gather_source"](project, tmp_path, (str(tmp_path / "mirror"),))
    source = name_source(load_settings({"source": str(tmp_path / "llama.cpp.zip")}), project)
    assert source.prepare(script["ProgressDisplay"]()).commit == commit
