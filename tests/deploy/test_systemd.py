"""The unit, as systemd itself reads it."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from omni_ascend.deploy.systemd import unit
from omni_ascend.settings import load_settings
from tests.support.environment import PATIENCE, require, run_cli
from tests.support.serving import start_serve
from tests.support.wire import text_of

AWKWARD = ["a b", "100%h", "$HOME ${HOME}", 'it\'s "so"', "end\\", "a\nUser=nobody", ";", "模型"]


def deploy(*arguments, **options):
    made = run_cli("deploy", "systemd", *arguments, **options)
    assert made.returncode == 0, made.stderr
    return made.stdout


def verify(text, folder, *flags):
    """systemd's own description of the unit, which must load without a complaint."""
    analyze = require(shutil.which("systemd-analyze"), "systemd")
    path = folder / "omni-ascend.service"
    path.write_text(text, encoding="utf-8")

    def run(level):
        environment = os.environ | {"SYSTEMD_LOG_LEVEL": level, "XDG_RUNTIME_DIR": str(folder)}
        command = [analyze, "verify", *flags, path]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    checked = run("info")
    assert checked.returncode == 0 and path.name not in checked.stderr, checked.stderr
    return run("debug").stdout


def command_in(description):
    """It shows the words quoted for a shell, before it turns `$$` into `$`."""
    line = re.search(r"Command Line: (.*)", description)[1]
    words = re.findall(r'"((?:[^"\\]|\\.)*)"|(\S+)', line)
    words = [re.sub(r"\\(.)", lambda m: m[1].replace("n", "\n"), a) or b for a, b in words]
    assert not any("$" in word.replace("$$", "") for word in words)
    return [word.replace("$$", "$") for word in words]


@pytest.mark.parametrize(("flags", "target"), [([], "multi-user"), (["--user"], "default")])
def test_both_kinds_of_unit_verify(tmp_path, home, flags, target):
    text = deploy(*flags, "--drain-timeout", 200, "--drain-grace", 5, "--start-timeout", 1000)
    description = verify(text, tmp_path, *flags)
    for line in ("Type: notify", "Restart: on-failure", "KillMode: mixed", "OOMPolicy: continue"):
        assert line in description
    assert f"Environment: OMNI_ASCEND_HOME={home}\n" in description
    assert f"WantedBy={target}.target" in text and ("\nUser=" in text) != bool(flags)
    assert int(re.search(r"TimeoutStopSec=(\d+)", text)[1]) > 205
    assert int(re.search(r"TimeoutStartSec=(\d+)", text)[1]) > 1000


def test_paths_and_values_stay_data(tmp_path):
    home = tmp_path / " ".join(AWKWARD)
    roots = [word for name in AWKWARD for word in ("--media-root", f"/media/{name}")]
    text = deploy(*roots, "--", *AWKWARD, env={"OMNI_ASCEND_HOME": str(home)})
    description = verify(text, tmp_path)
    assert command_in(description)[5:] == [*roots, "--", *AWKWARD]
    assert f"Environment: OMNI_ASCEND_HOME={home}\n" in description


@pytest.mark.parametrize("folder", AWKWARD)
def test_the_interpreter_may_live_anywhere(tmp_path, folder):
    program = tmp_path / folder / "echo"
    program.parent.mkdir()
    program.symlink_to(shutil.which("echo"))
    text = unit(load_settings(), [str(program), "ran"], {}, key_file=None, for_user=False)
    assert subprocess.check_output(command_in(verify(text, tmp_path))) == b"ran\n"


def test_flags_and_variables_are_kept_and_the_config_is_left_to_serve(tmp_path, home):
    (home / "config.toml").write_text("context = 4096\nport = 1\nno_auth = true\n")
    variables = {"OMNI_ASCEND_THREADS": "3", "OMNI_ASCEND_NO_AUTH": "0"}
    variables["ASCEND_RT_VISIBLE_DEVICES"] = "2,3"
    text = deploy("--port", 28099, "--model-dir", "m", "--simulate", env=variables, cwd=tmp_path)
    description = verify(text, tmp_path)
    assert command_in(description) == [
        *(sys.executable, "-P", "-m", "omni_ascend", "serve", "--simulate"),
        *("--model-dir", str(tmp_path / "m"), "--port", "28099", "--threads", "3"),
    ]
    assert "Environment: OMNI_ASCEND_NO_AUTH=false" in description
    assert "Environment: ASCEND_RT_VISIBLE_DEVICES=2,3" in description


def test_the_key_goes_to_a_private_file(tmp_path, home):
    key = 'hush "$HOME" `id` it\'s \\'
    made = run_cli("deploy", "systemd", "--host", "0.0.0.0", "--api-key", key)
    assert "hush" not in made.stdout + made.stderr
    assert f"EnvironmentFile: {home}/serve.env\n" in verify(made.stdout, tmp_path)
    assert (home / "serve.env").stat().st_mode & 0o777 == 0o600
    # Between double quotes, systemd follows the shell's rules.
    read = ["sh", "-c", '. ./serve.env; printf %s "$OMNI_ASCEND_API_KEY"']
    assert subprocess.check_output(read, cwd=home, text=True) == key


@pytest.mark.parametrize(
    "arguments",
    [["--host", "0.0.0.0"], ["--node-name", "a b"], ["--detach"], ["--", "--api-key", "hush"]],
)
def test_a_unit_that_could_not_start_is_refused(arguments):
    made = run_cli("deploy", "systemd", *arguments)
    assert (made.returncode, made.stdout) == (2, "")


def test_the_units_command_reports_readiness_and_drains(tmp_path, home):
    words = command_in(verify(deploy("--simulate", "--port", 0), tmp_path))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{tmp_path.name}-{os.getpid()}")
        manager.settimeout(120 * PATIENCE)
        notify = {"NOTIFY_SOCKET": f"@{tmp_path.name}-{os.getpid()}"}
        with start_serve(home, *words[5:], env=notify, wait=False) as served:
            assert manager.recv(100) == b"READY=1"
            assert served.get("/health").ok
            with served.session() as wire:
                served.process.send_signal(signal.SIGTERM)
                assert manager.recv(100) == b"STOPPING=1"
                assert "last words" in text_of(wire.turn("last words"))
            assert served.exit_code() == 0
