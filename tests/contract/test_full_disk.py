"""A full disk refuses turns by name, harms no engine, and passes when space returns."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.environment import wait_until
from tests.support.serving import refusal, start_serve
from tests.support.wire import audio_of, audio_part, text_of, text_part

QUESTION = [text_part("?"), audio_part(1)]


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=160m", "tmpfs", tmp_path]).returncode:
        pytest.skip("no right to mount a small disk")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@contextmanager
def filled(disk, leaving=0):
    with (disk / "ballast").open("wb") as ballast, suppress(OSError):
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - leaving)
    yield
    (disk / "ballast").unlink()


def test_a_full_disk(engine_kind, small_disk, tmp_path_factory):
    home, elsewhere = small_disk / "home", tmp_path_factory.mktemp("elsewhere")
    home.mkdir()
    (home / "output.txt").symlink_to(elsewhere / "output.txt")
    (home / "journal.jsonl").symlink_to(elsewhere / "journal.jsonl")
    with start_serve(home, *engine_kind.serve_arguments) as served:
        (pid,) = served.engines("pid")
        with filled(small_disk):
            for events in (served.turn(QUESTION), served.turn("Hello", speech=True)):
                reason, message = refusal(events)
                assert (reason, str(home) in message) == ("disk_full", True)
            assert text_of(served.turn("Hello"))
        assert len(audio_of(served.turn(QUESTION, speech=True)))
        served.turn("Hello")  # by its end, the speech files have gone

        with filled(small_disk, leaving=129 * 2**20):
            upload = served.post("/v1/audio/transcriptions", files={"file": bytes(2**21)})
            assert upload.json()["error"]["code"] == "spool_failed"
            assert str(home) in upload.json()["error"]["message"]
            assert text_of(served.turn(QUESTION))
        assert served.engines("pid") == [pid]

        with filled(small_disk):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: "cannot start" in served.output(), "the engine to wait for room")
            with served.wire() as wire:
                assert refusal(wire.init())[0] == "disk_full"
        served.wait_for("ready")
        assert served.engines("recipe") == ["A"]

        with filled(small_disk):
            served.process.terminate()
            served.exit_code()
            again = served.cli("serve", "--port", 0, *engine_kind.serve_arguments)
        assert "Errno" not in served.output() + again.stderr
        assert (again.returncode, str(home) in again.stderr) == (1, True)
