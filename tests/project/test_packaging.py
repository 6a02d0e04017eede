"""The wheel works outside the checkout, and the command line starts without heavy imports."""

import os
import subprocess
import sys
import tomllib
import zipfile

from packaging.requirements import Requirement

from tests.support.environment import REPO, run_cli


def test_the_wheel_carries_its_lock_presets_and_data(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=REPO, check=True, capture_output=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    shipped = {path.relative_to(site) for path in site.rglob("*")}
    sources = (path for path in (REPO / "omni_ascend").rglob("*") if path.is_file())
    assert {path.relative_to(REPO) for path in sources if path.suffix != ".pyc"} <= shipped

    env = {"PYTHONPATH": f"{site}{os.pathsep}{os.environ['PYTHONPATH']}"}
    listing = run_cli("download", "--dry-run", env=env, cwd=site)
    assert "MiniCPM-o-4_5-F16.gguf" in listing.stdout
    (site / "omni_ascend/bundled/models.lock").write_text("damaged")
    assert str(site) in run_cli("download", "--dry-run", env=env, cwd=site).stderr
    building = run_cli("build", "--dry-run", "--preset", "cann-910c", env=env, cwd=site)
    assert "GGML_CANN" in building.stdout


def test_help_imports_nothing_heavy():
    result = run_cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"aiohttp", "asyncio", "av", "numpy", "PIL", "psutil", "requests", "rich"}
    assert "pydantic" not in imported


def test_versions_that_are_known_to_fail_are_shut_out():
    failing = {
        "av": "17.1",  # refuses a FLAC with a tag; older ones crash on FLV
        "filelock": "3.15.0",  # withdrawn as broken
        "gguf": "0.17.1",
        "pillow": "11.2.1",  # its wheels lack AVIF
        "psutil": "5.9.8",
        "requests": "2.32.5",
    }
    listed = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, listed)}
    assert not [name for name, version in failing.items() if version in allowed[name]]
