import json
import os
import pty
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from omni_ascend.models.stamps import record_path, stamp_written
from tests.models.weights import AUDIO, FILES, LLM, LLM_SIZE, VOICE, always, fetch, held
from tests.support.environment import CLI, run_cli, wait_until

HALF = 3 << 20


@contextmanager
def stuck_halfway(hub, folder, arguments):
    journal = record_path(folder, LLM, "journal")
    hub.fault = always(lambda call: call.send_file(cut=max(0, HALF - call.span[0]), stall=True))
    with subprocess.Popen([*CLI, *arguments], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(
                lambda: (
                    len(held(folder)) == len(FILES) - 1
                    and journal.exists()
                    and json.loads(journal.read_text())["written"] == [[0, HALF]]
                ),
                "half of the language model",
            )
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_download_resumes(hub, folder, arguments, stop, code):
    with stuck_halfway(hub, folder, arguments) as process:
        process.send_signal(stop)
        assert process.wait() == code
    assert LLM not in held(folder)
    hub.fault = None
    hub.sent.clear()
    assert run_cli(*arguments).returncode == 0
    assert hub.bytes_sent == LLM_SIZE - HALF
    assert held(folder) == FILES


def test_a_second_download_in_one_folder_is_refused(hub, folder, arguments):
    with stuck_halfway(hub, folder, arguments):
        second = run_cli(*arguments)
    assert second.returncode == 1
    assert "Another download is already running" in second.stderr


def test_a_disk_that_fills_up_keeps_what_arrived(hub, folder, arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (HALF, HALF))

    full = run_cli(*arguments, "--jobs", 1, preexec_fn=limit)
    assert full.returncode == 1
    assert "no space left" in full.stderr
    hub.seen.clear()
    fetch(hub, folder, connections=1)
    assert hub.seen[0].headers["Range"].startswith(f"bytes={HALF}-")
    assert held(folder) == FILES


def test_a_broken_torch_does_not_stop_a_download(arguments, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('libhccl.so is missing')")
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    result = run_cli(*arguments, env={"PYTHONPATH": search_path})
    assert result.returncode == 0, result.stderr


def test_nothing_changed_needs_neither_network_nor_sdk(hub, folder, arguments):
    fetch(hub, folder)
    hub.seen.clear()
    result = run_cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.stdout == f"F16: 10 files ready in {folder} (up to date).\n"
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"click", "modelscope_hub", "requests", "rich", "filelock"} == {"click"}
    assert not hub.seen


def test_verify_names_silent_damage_and_download_then_repairs_it(hub, folder, arguments):
    fetch(hub, folder)
    hub.seen.clear()
    assert run_cli(*arguments, "--verify").returncode == 0
    (folder / VOICE).unlink()
    (folder / AUDIO).write_bytes(bytes(5000))
    stamp_written(folder, AUDIO, hub.digests[AUDIO])
    result = run_cli(*arguments, "--verify")
    assert result.returncode == 1
    assert f"{AUDIO} has SHA-256" in result.stderr
    assert f"{VOICE} is missing" in result.stderr
    assert not hub.seen
    assert fetch(hub, folder) == [AUDIO, VOICE]


def test_dry_run_lists_the_chosen_files_and_touches_nothing(hub, folder):
    choice = ["--variant", "q4_k_m", "--no-speech", "--dir", folder, "--endpoint", hub.url]
    *rows, total = run_cli("download", "--dry-run", *choice).stdout.splitlines()
    assert [row.split()[-1] for row in rows] == [
        "MiniCPM-o-4_5-Q4_K_M.gguf",
        AUDIO,
        "vision/MiniCPM-o-4_5-vision-F16.gguf",
    ]
    assert "6.8 GB to fetch" in total
    assert not folder.exists()
    assert not hub.seen


def test_a_new_lock_serves_a_new_variant(hub, home, tmp_path):
    hub.publish("MiniCPM-o-4_5-Q6_K.gguf", b"six bits")
    del hub.files[LLM], hub.files[VOICE]
    lock = tmp_path / "new" / "models.lock"
    pinned = run_cli("lock", "--endpoint", hub.url, "--output", lock)
    assert f"does not list {VOICE}" in pinned.stderr
    result = run_cli("download", "--endpoint", hub.url, "--lock", lock, "--variant", "q6_k")
    assert result.returncode == 0, result.stderr
    assert held(home / "models") == hub.files


def test_a_terminal_gets_bars_with_speed(arguments):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with subprocess.Popen([*CLI, *arguments], stderr=terminal, env=environment) as process:
        os.close(terminal)
        with suppress(OSError), open(screen, "rb", buffering=0) as output:  # noqa: PTH123
            while block := output.read(4096):
                shown += block
    assert process.returncode == 0
    assert all(part in shown.decode() for part in (LLM, "━", "6.0/6.0 MB", "B/s"))
