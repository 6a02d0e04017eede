import os
import shutil
import signal
import subprocess

import psutil
import pytest

from omni_ascend.toolchain.projects import TEXT_ENGINE
from omni_ascend.toolchain.record import current_build
from tests.support.cmake_project import VOICE, commit_project, set_greeting, write_project
from tests.support.environment import CLI, run_cli, wait_until
from tests.support.fake_host import dies


@pytest.fixture
def project(tmp_path):
    return write_project(tmp_path / "我的 source")


def build(project, *arguments, code=0, **options):
    result = run_cli("build", "--source", project, *arguments, **options)
    assert result.returncode == code, result.stderr
    return result


def greeting(home):
    return subprocess.check_output([current_build(home).binary], input="", text=True).strip()


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def append(path, text):
    path.write_text(path.read_text() + text)


def test_a_build_is_recorded_self_contained_and_not_repeated(project, home, tmp_path):
    commit = commit_project(project)
    before = snapshot(project)
    result = build(project, env={"PATH": os.defpath})
    record = current_build(home)
    assert result.stdout == f"{record.binary}\n"
    assert "Compiling [" in result.stderr
    assert (record.commit, record.modified, record.preset) == (commit, False, "cpu")
    assert record.version_line == "version: hello"
    assert record.variables["LLAMA_OPENSSL"] == "OFF"

    again = build(project, env={"PATH": os.defpath})
    assert "up to date" in again.stderr
    assert "Configuring" not in again.stderr
    assert current_build(home) == record
    assert snapshot(project) == before

    shutil.rmtree(project)
    shutil.rmtree(home / "build/trees")
    moved = current_build(home.rename(tmp_path / "moved")).binary.parent
    environment = {"LD_LIBRARY_PATH": moved}
    assert subprocess.check_output([moved / "llama-omni-cli"], input=b"", env=environment)
    assert (moved.parent / VOICE).is_file()


def test_edits_are_built_without_disturbing_a_running_engine(project, home):
    commit_project(project)
    build(project)
    first = current_build(home).binary
    with subprocess.Popen([first], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        assert engine.stdout.readline() == b"hello\n"
        for words in ("second", "third"):
            set_greeting(project, words)
            build(project)
            assert greeting(home) == words
        assert engine.communicate(b"x")[0] == b"hello\n"
    assert current_build(home).modified
    assert subprocess.check_output([first], input=b"") == b"hello\n"
    set_greeting(project, "fourth")
    build(project)
    assert len(list(first.parents[2].iterdir())) == 2


def test_rollback_swaps_the_last_two_engines(project, home):
    build(project)
    first = current_build(home)
    refused = run_cli("build", "--rollback")
    assert (refused.returncode, "No previous engine" in refused.stderr) == (1, True)
    set_greeting(project, "second")
    build(project)
    assert "up to date" in build(project).stderr
    assert run_cli("build", "--rollback", "--dry-run").returncode == 2
    assert run_cli("build", "--rollback").stdout == f"{first.binary}\n"
    assert (current_build(home), greeting(home)) == (first, "hello")
    run_cli("build", "--rollback")
    assert greeting(home) == "second"


def test_the_text_engine_has_records_and_a_rollback_of_its_own(project, home, tmp_path):
    build(project)
    omni = current_build(home)
    assert "copy of upstream's llama.cpp" in build(project, "--text-engine", code=1).stderr
    upstream = write_project(tmp_path / "llama.cpp", "text", targets="llama-server")
    printed = build(upstream, "--text-engine").stdout
    first = current_build(home, TEXT_ENGINE)
    assert (printed, first.binary.name) == (f"{first.binary}\n", "llama-server")
    assert (first.preset, first.version_line) == ("cpu", "version: text")
    for words in ("second", "third"):
        set_greeting(upstream, words)
        build(upstream, "--text-engine")
    assert not first.binary.exists()
    assert run_cli("build", "--text-engine", "--rollback").returncode == 0
    assert current_build(home, TEXT_ENGINE).version_line == "version: second"
    assert (current_build(home), greeting(home)) == (omni, "hello")
    assert "No previous engine" in run_cli("build", "--rollback").stderr


def test_a_file_replaced_by_an_older_one_is_built(project, home):
    build(project)
    set_greeting(project, "from an old tar")
    os.utime(project / "greeting.cpp", (1e9, 1e9))
    build(project)
    assert greeting(home) == "from an old tar"


def test_failures_leave_the_last_good_engine(project, home):
    build(project)
    good = current_build(home)
    (project / "greeting.cpp").write_text("#include <acl/acl.h>\n")
    said = build(project, code=1).stderr
    for expected in ("greeting.cpp:1", "CANN headers", "--toolkit", "build.log", "last good"):
        assert expected in said
    assert "acl/acl.h" in (home / "build/build.log").read_text()

    (project / "greeting.cpp").write_text("const char *greeting() { __builtin_abort(); }\n")
    assert "--version` was killed by signal 6 (Aborted)" in build(project, code=1).stderr
    assert current_build(home) == good
    assert greeting(home) == "hello"
    assert len(list(good.binary.parents[2].iterdir())) == 1


def test_a_cann_build_records_its_toolkit_and_names_it_on_failure(project, home, host):
    toolkit = host.add_npus(dies("910B4"), driver="25.3.7").add_toolkit("9.1.0")
    append(project / "greeting.cpp", "#include <acl/acl.h>\n")
    assert "pinned commit" in build(project).stderr
    record = current_build(home)
    assert (record.toolkit_home, record.toolkit_version) == (toolkit, "9.1.0")
    assert (record.preset, record.soc_type) == ("cann-910b", "Ascend910B4")

    (project / "main.cpp").write_text(
        '#include <stdio.h>\nint main() { puts("rtMemGetInfoEx execute failed"); return 1; }\n'
    )
    said = build(project, code=1).stderr
    assert "driver (25.3.7) or the toolkit (9.1.0)" in said
    assert "no CANN context" in said


def test_the_new_engine_is_tried_on_the_die_that_serve_would_take(project, home, host):
    bad, busy, *free = dies("910B4", 4)
    bad.health, busy.used_mb = "Alarm", 60000
    host.add_npus([bad, busy, *free]).add_toolkit("9.1.0")
    (project / "greeting.cpp").write_text(
        "#include <stdlib.h>\n"
        'const char *greeting() { return getenv("ASCEND_RT_VISIBLE_DEVICES"); }'
    )
    build(project)
    assert current_build(home).version_line == "version: 2"
    current_build(home).binary.unlink()
    build(project, "--devices", "3")
    assert current_build(home).version_line == "version: 3"


def test_a_missing_toolkit_stops_the_build_before_it_starts(project, home):
    assert "--toolkit" in build(project, "--preset", "cann-910c", code=1).stderr
    assert not list(home.iterdir())


def test_a_missing_compiler_is_explained(project):
    assert "build-essential" in build(project, code=1, env={"CXX": "absent-compiler"}).stderr


def test_a_second_build_waits_and_a_signal_stops_the_tools(project, home, tmp_path):
    gate, pid_file = tmp_path / "gate", tmp_path / "pid"
    os.mkfifo(gate)
    script = tmp_path / "wait.sh"
    script.write_text(f"[ -e {pid_file} ] && exit\necho $$ > {pid_file}\nread line < {gate}\n")
    append(
        project / "CMakeLists.txt",
        f"add_custom_target(wait sh {script})\nadd_dependencies(greeting wait)\n",
    )
    command = [*CLI, "build", "--source", project]
    with subprocess.Popen(command) as first:
        try:
            pid = wait_until(lambda: pid_file.exists() and pid_file.read_text(), "the build step")
            step = psutil.Process(int(pid))
            second = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            assert any("Another build" in line for line in second.stderr)
        finally:
            first.send_signal(signal.SIGTERM)
    assert first.returncode == 130
    assert not step.is_running() or step.status() == psutil.STATUS_ZOMBIE
    assert "Installed" in second.communicate()[1]
    assert greeting(home) == "hello"


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 1, "binary": 3}'])
def test_a_damaged_record_counts_as_no_build(home, text):
    (home / "build").mkdir()
    (home / "build/record.json").write_text(text)
    assert current_build(home) is None


def test_a_newer_record_stops_the_build_before_it_starts(project, home):
    record = home / "build/record.json"
    record.parent.mkdir()
    record.write_text('{"version": 2}')
    result = run_cli("build", "--source", project, "--preset", "cpu")
    assert (result.returncode, "has format 2" in result.stderr) == (1, True)
    assert (record.read_text(), list(home.rglob("build.ninja"))) == ('{"version": 2}', [])


def test_a_full_disk_is_named(project, home):
    (home / "build").mkdir()
    (home / "build/build.log").symlink_to("/dev/full")
    assert f"The disk that holds {home / 'build'} is full" in build(project, code=1).stderr
