"""What the tests of chat and of the Python API share."""

import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import samples
from tests.support.environment import CLI, PATIENCE, wait_until
from tests.support.serving import start_serve

# A reply that would go on for minutes.
ENDLESS = {"when": "endless", "say": "on and ", "repeat": 200, "tokens_per_second": 30}


def write_media(folder):
    """photo.png, question.wav (440 Hz), voice.wav (220 Hz) and clip.mp4."""
    (folder / "photo.png").write_bytes(samples.image_bytes())
    (folder / "question.wav").write_bytes(samples.audio_bytes(samples.tone()))
    (folder / "voice.wav").write_bytes(samples.audio_bytes(samples.tone(3, 220)))
    (folder / "clip.mp4").write_bytes(samples.video_bytes(2))


def last_prompt(served):
    return served.journal()[-1]["prompt"]


class Terminal:
    def __init__(self, process, keyboard):
        self.process = process
        self._keyboard = keyboard
        self._unread = b""

    def type(self, keys):
        os.write(self._keyboard, keys if isinstance(keys, bytes) else keys.encode())

    def expect(self, text):
        """All that is shown up to `text`."""

        def shown():
            while (
                text.encode() not in self._unread and select.select([self._keyboard], [], [], 0)[0]
            ):
                self._unread += os.read(self._keyboard, 4096)
            return text.encode() in self._unread

        wait_until(shown, repr(text))
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode(errors="replace")

    def enter(self, keys):
        """Type a line, and return what is shown until the next prompt."""
        self.type(keys)
        self.type("\r")
        return self.prompt()

    def prompt(self):
        shown = self.expect("\n\r\n")
        self.expect("> ")
        return shown

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)

    def exit_code(self):
        return self.process.wait(60 * PATIENCE)


@contextmanager
def on_terminal(*arguments):
    keyboard, screen = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "INPUTRC": os.devnull, "LC_ALL": "C.UTF-8"}
    process = subprocess.Popen(
        [*CLI, *map(str, arguments)], stdin=screen, stdout=screen, stderr=screen, env=environment
    )
    try:
        yield Terminal(process, keyboard)
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(screen)


@pytest.fixture(scope="module")
def module_server(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("served")) as served:
        yield served


@pytest.fixture
def served(module_server, tmp_path, monkeypatch):
    """An idle server that clients find by themselves, and a working folder with media in it."""
    write_media(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMNI_ASCEND_URL", module_server.url)
    module_server.script(ENDLESS)
    module_server.wait_for("ready")
    return module_server
