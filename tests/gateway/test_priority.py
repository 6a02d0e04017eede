"""The header and the `user` field reach the queue and the log."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests
import soundfile

from omni_ascend import Client
from tests.support import samples
from tests.support.environment import PATIENCE, wait_until
from tests.support.serving import start_serve

BACKGROUND = {"X-Omni-Ascend-Priority": "Background"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("priority")) as served:
        yield served


def ask(served, word, headers=None, route="chat/completions", **fields):
    asked = {"messages": [{"role": "user", "content": word}]}
    if route == "responses":
        asked = {"input": word}
    return served.post(f"/v1/{route}", asked | fields, headers=headers)


@contextmanager
def queued(served, *calls):
    """Lines them up behind a session, and afterwards gives the prompts in the order answered."""
    earlier, prompts = len(served.journal()), []
    with ThreadPoolExecutor(len(calls)) as threads, served.session():
        futures = []
        for call in calls:
            futures.append(threads.submit(call))
            served.wait_for_queue(len(futures))
        yield prompts
    for future in futures:
        future.result()
    prompts += [entry["heard"] for entry in served.journal()[earlier:]]


def test_jobs_of_every_origin_wait_behind_a_later_person(served):
    client = Client(served.url)
    with queued(
        served,
        lambda: ask(served, "job", BACKGROUND),
        lambda: ask(served, "job", BACKGROUND, "responses"),
        lambda: list(client.batch([{"prompt": "job"}])),
        lambda: client.chat_in_parts("job", "job"),
        lambda: client.chat("person"),
    ) as prompts:
        pass
    assert ["person" in prompt for prompt in prompts] == [True] + [False] * 4


def test_a_long_upload_becomes_a_job_after_its_first_minute(served):
    served.script({"when": "at 600 Hz", "say": "Slow words.", "tokens_per_second": 2, "once": True})
    sound = io.BytesIO()
    soundfile.write(sound, samples.with_pauses([19] * 5), 16_000, format="WAV")
    url, earlier = f"{served.url}/v1/audio/transcriptions", len(served.journal())
    with ThreadPoolExecutor(3) as threads:
        files = {"file": ("a.wav", sound.getvalue())}
        upload = threads.submit(requests.post, url, files=files, timeout=120 * PATIENCE)
        wait_until(lambda: len(served.journal()) == earlier + 4, "the fourth piece")
        with served.session():
            served.wait_for_queue(1)
            person = threads.submit(ask, served, "person")
            served.wait_for_queue(2)
    assert upload.result().ok and person.result().ok
    assert "person" in served.journal()[-2]["heard"]


def test_an_unknown_priority_is_refused_by_name(served):
    reply = ask(served, "Hi", {"X-Omni-Ascend-Priority": "urgent"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "unsupported_value")


def test_users_take_turns(served):
    with queued(
        served,
        lambda: ask(served, "first", user="a"),
        lambda: ask(served, "second", user="a"),
        lambda: ask(served, "other", route="responses", safety_identifier="b"),
    ) as prompts:
        pass
    assert "other" in prompts[1]


@pytest.mark.parametrize(
    ("user", "logged"),
    [
        ("张三", "张三"),
        (7, "7"),
        ("a\n\ud800", "a  "),
        ({"id": 1}, None),
        ("x" * 5000, "x" * 111 + "~"),
    ],
    ids=["text", "number", "unprintable", "object", "long"],
)
def test_the_log_has_the_user(served, user, logged):
    reply = ask(served, "Hi", user=user)
    assert reply.ok
    assert ("user" in reply.headers.get("X-Omni-Ascend-Ignored", "")) == (logged is None)

    def line():
        lines = (served.home / "logs/requests.jsonl").read_text().splitlines()
        return [json.loads(each) for each in lines if reply.headers["X-Request-Id"] in each]

    wait_until(line, "the line")
    found = line()[0]["user"]
    assert (found and found[:112]) == logged and len(found or "") <= 128
