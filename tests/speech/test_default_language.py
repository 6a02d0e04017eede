"""Every way to a transcript follows the server's default language."""

import openai
import pytest

from omni_ascend import Client
from tests.support import samples
from tests.support.environment import run_cli, wait_until
from tests.support.realtime import open_call
from tests.support.serving import start_serve

CHINESE, ANY = "逐字记录", "without translating"
WAV = samples.audio_bytes(samples.tone(2))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # The line that `wait` looks for is in Chinese here.
    with start_serve(home, env={"OMNI_ASCEND_LANGUAGE": "zh"}, wait=False) as served:
        wait_until(lambda: served.get("/health").ok, "the engine")
        yield served


def by_route(served, _, **asked):
    with openai.OpenAI(base_url=served.url + "/v1", api_key="unused") as client:
        client.audio.transcriptions.create(file=("a.wav", WAV), model="whisper-1", **asked)


def by_realtime(served, _, **asked):
    settings = {"transcription": {"model": "whisper-1", **asked}, "turn_detection": None}
    with open_call(served, audio={"input": settings}) as call:
        call.say(samples.tone(2))
        call.send("input_audio_buffer.commit")
        call.until("input_audio_transcription.completed")


def by_client(served, path, **asked):
    Client(served.url).transcribe(path, **asked)


def by_command(served, path, **asked):
    flags = [f"--{name}={value}" for name, value in asked.items()]
    assert served.cli("transcribe", path, *flags).returncode == 0


@pytest.mark.parametrize("transcribe", [by_route, by_realtime, by_client, by_command])
@pytest.mark.parametrize(("asked", "words"), [({}, CHINESE), ({"language": "auto"}, ANY)])
def test_a_chinese_server_asks_in_chinese_unless_told(served, tmp_path, transcribe, asked, words):
    (tmp_path / "a.wav").write_bytes(WAV)
    earlier = len(served.journal())
    transcribe(served, tmp_path / "a.wav", **asked)
    (prompt,) = (turn["prompt"] for turn in served.journal()[earlier:] if "audio" in turn["heard"])
    assert words in prompt
    assert "回答用户问题" not in prompt


def test_an_unknown_default_stops_the_server(home):
    result = run_cli("serve", "--simulate", "--port", "0", "--transcription-language", "chinse")
    assert result.returncode != 0
    assert "chinse" in result.stderr
