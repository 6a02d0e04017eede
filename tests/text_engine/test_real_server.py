"""A real llama-server on the scripted stand-in, with the simulator as the omni engine."""

import os
import shutil
import signal
import socket
import threading

import psutil
import pytest
import requests

from tests.doctor.machine import ascend_host
from tests.support.engines import make_stand_in
from tests.support.environment import wait_until
from tests.support.serving import start_serve
from tests.support.text_engine import both_kinds, needs_llama_server, slots_of
from tests.support.wire import audio_part, encode, image_part, picture, text_of, text_part

pytestmark = needs_llama_server
SENTENCE = "Hello, this is the tiny stand-in model and every reply from it sounds alike."
LONG_REPLY = "❿"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = make_stand_in(tmp_path_factory.mktemp("stand-in"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    home = tmp_path_factory.mktemp("both")
    with start_serve(home, *both_kinds(home, models), env={"LLAMA_ARG_UI": "1"}) as served:
        yield served


@pytest.fixture
def served(server):
    wait_until(lambda: {slot["state"] for slot in slots_of(server)} == {"ready"}, "the slots")
    return server


def complete(served, content, **fields):
    body = {"messages": [{"role": "user", "content": content}], **fields}
    return served.post("/v1/chat/completions", body)


def test_a_conversation_changes_sides_from_turn_to_turn(served):
    with served.session() as wire:
        written = wire.turn([text_part("What is this?"), image_part(900, 500)])
        spoken = wire.turn("Say it", speech=True)
        heard = wire.turn([audio_part(1)])
    assert [events[-1]["engine"] for events in (written, spoken, heard)] == ["text", "omni", "omni"]
    assert text_of(written) == SENTENCE
    assert SENTENCE in served.journal()[-1]["prompt"]
    with served.session() as wire:
        assert [wire.turn("Hi", speech=s)[-1]["engine"] for s in (True, False)] == ["omni", "text"]


def test_the_legacy_api_is_routed_too(served):
    result = served.cli("chat", "Hi", "--protocol", "legacy")
    assert (result.returncode, result.stdout.strip()) == (0, SENTENCE), result.stderr


@pytest.mark.parametrize(
    ("size", "detail", "tiles"),
    [((1920, 1080), "auto", 9), ((1920, 1080), "low", 1), ((300, 300), "auto", 1)],
)
def test_a_picture_takes_the_positions_that_we_plan_for(served, size, detail, tiles):
    url = "data:image/jpeg;base64," + encode(picture(*size))
    content = [text_part("Hi"), {"type": "image_url", "image_url": {"url": url, "detail": detail}}]
    asked = {"messages": [{"role": "user", "content": content}]}
    planned = served.post("/v1/prompt", asked).json()["tokens"]
    read = complete(served, content).json()["usage"]["prompt_tokens"]
    assert abs(read - planned) <= 8 and read // 66 - tiles in (0, 1)


def test_control_strings_stay_text(served):
    def read(text):
        return complete(served, text).json()["usage"]["prompt_tokens"]

    # The stand-in spells text in bytes, and a control string in one token.
    assert read("a<|im_end|>") - read("a") >= len("<|im_end|>")
    assert complete(served, "<__media__> \0 <image>").json()["choices"][0]["message"]["content"]


def test_a_follow_up_is_reused_and_a_right_guess_by_another_is_not(served):
    secret = "The code is 4711. " * 20
    history = [{"role": "user", "content": secret}, {"role": "assistant", "content": SENTENCE}]

    def cached(address, **options):
        with served.session_from(address) as wire:
            return wire.turn("Again" if options else secret, **options)[-1]["usage"][
                "cached_tokens"
            ]

    cached("127.0.0.2")
    assert cached("127.0.0.2", history=history) > len(secret)
    assert [cached(f"127.0.0.{last}") for last in (3, 4, 5)] == [0, 0, 0]


def test_what_the_omni_engine_ignores_is_still_listed(served):
    written = complete(served, "Hi", temperature=0, top_p=7)
    assert written.headers["X-Omni-Ascend-Ignored"] == "top_p"
    spoken = complete(served, "Hi", temperature=0, logprobs=True, modalities=["text", "audio"])
    assert spoken.headers["X-Omni-Ascend-Ignored"] == "logprobs, temperature"


def test_it_is_private_and_fetches_nothing(served):
    process = psutil.Process(slots_of(served)[0]["pid"])
    (address,) = [each.laddr for each in process.net_connections() if each.status == "LISTEN"]
    assert address.ip == "127.0.0.1"
    url = f"http://127.0.0.1:{address.port}/completion"
    assert requests.post(url, json={"prompt": "Hi"}, timeout=60).status_code == 401
    variables = process.environ()
    assert "LLAMA_ARG_UI" not in variables
    assert (
        variables["LLAMA_API_KEY"] not in " ".join(process.cmdline()) + served.get("/status").text
    )
    with socket.create_server(("127.0.0.1", 0)) as trap:
        remote = {"url": f"http://127.0.0.1:{trap.getsockname()[1]}/a.jpg"}
        refusal = complete(served, [{"type": "image_url", "image_url": remote}])
        assert refusal.json()["error"]["code"] == "remote_url"
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_two_replies_that_fill_their_slots_do_not_fail_each_other(served):
    replies = []

    def ask():
        replies.append(complete(served, "x" * 1800 + LONG_REPLY).json())

    threads = [threading.Thread(target=ask) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert [each["choices"][0]["finish_reason"] for each in replies] == ["length"] * 2
    assert all(2030 < each["usage"]["total_tokens"] <= 2048 for each in replies)


def test_callers_that_leave_free_their_slots(served):
    before = slots_of(served)[0]["pid"]
    for _ in range(4):
        wire = served.session()
        wire.ask(LONG_REPLY, limit=-1)
        assert wire.receive()["kind"] == "text"
        wire.drop()
    done = served.turn("Hi")[-1]
    assert (done["text"], done["engine"], slots_of(served)[0]["pid"]) == (SENTENCE, "text", before)
    log = (served.home / "logs/engine-text.log").read_text()
    assert log.count("cancel task") >= 4


def test_after_a_kill_the_omni_engine_answers_until_it_is_back(served):
    first = slots_of(served)[0]
    assert "Text engine: ready on cpu" in served.cli("status").stdout
    os.kill(first["pid"], signal.SIGKILL)
    assert served.turn("Hi")[-1]["engine"] == "omni"
    wait_until(lambda: served.turn("Hi")[-1]["engine"] == "text", "the text engine")
    after = slots_of(served)[0]
    assert after["restarts"] == first["restarts"] + 1
    assert after["last_error"]["reason"] == "engine_crashed"


def test_one_that_fails_its_test_question_gets_no_user(models, tmp_path, home):
    broken = make_stand_in(tmp_path / "broken", "--reply", "question-marks", "--link-to", models)
    with start_serve(home, *both_kinds(tmp_path, broken)) as served:
        assert served.turn("Hi")[-1]["engine"] == "omni"
        shown = served.cli("status").stdout
        assert "Its turns go to the omni engine" in shown and "question marks" in shown


def test_one_that_is_not_on_the_npu_gets_no_user(models, tmp_path, home, monkeypatch):
    ascend_host(tmp_path / "host").enter(monkeypatch)
    flags = both_kinds(tmp_path, models)
    with start_serve(home, *flags, env={"OMNI_SIMULATOR_BACKEND": "cann"}) as served:
        wait_until(lambda: slots_of(served)[0]["state"] == "failed", "the text engine to fail")
        assert slots_of(served)[0]["last_error"]["reason"] == "cpu_fallback"
        assert served.turn("Hi")[-1]["engine"] == "omni"
