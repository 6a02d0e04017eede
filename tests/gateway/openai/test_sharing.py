"""What one caller may take of the engines, the queue and the disk."""

import http.client
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.gateway.openai.calls import ask, client_of, engines_taken, refused
from tests.support import samples
from tests.support.environment import PATIENCE, wait_until
from tests.support.serving import start_serve

ROUTE = "/v1/audio/transcriptions"
TONES = pytest.approx([300 + 100 * index for index in range(6)], abs=10)
LONG = ("talk.wav", samples.audio_bytes(samples.with_pauses([20] * 6, rate=4000), rate=4000))
SLOWLY = {"when": r"at (\d+) Hz", "say": "\\1", "tokens_per_second": 30}
FILE_HEAD = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    limits = ["--replicas", 2, "--max-queue", 1, "--max-upload-mb", 1]
    with start_serve(tmp_path_factory.mktemp("tight"), *limits) as served:
        yield served


def transcribe(client, file=LONG):
    """The tones that the simulator heard."""
    text = client.audio.transcriptions.create(file=file, model="any").text
    return [int(tone) for tone in text.split("[simulated]")[1:]]


def spooled(served):
    """The open files of the server that have no name."""
    found = []
    for descriptor in Path(f"/proc/{served.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            target, facts = descriptor.readlink(), descriptor.stat()
            if target.parent == served.home and not os.path.lexists(target):
                found.append(facts)
    return found


def connect(served):
    address = served.url.removeprefix("http://")
    return closing(http.client.HTTPConnection(address, timeout=60 * PATIENCE))


@contextmanager
def start_upload(served, size):
    """An upload of unstated length that has sent `size` bytes of its file."""
    with connect(served) as connection:
        connection.putrequest("POST", ROUTE)
        connection.putheader("Content-Type", "multipart/form-data; boundary=b")
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders()
        data = FILE_HEAD + bytes(size)
        connection.send(b"%x\r\n%b\r\n" % (len(data), data))
        yield connection


def failure_of(connection):
    response = connection.getresponse()
    return response.status, json.load(response)["error"]["code"]


def test_a_full_queue_is_429_on_every_route(served, client):
    with engines_taken(served), served.wire() as waiter:
        waiter.send({"type": "session.init", "payload": {"mode": "turn_based"}})
        served.wait_for_queue(1)
        errors = [
            refused(client.chat.completions.create, **ask("Hi"), status=429),
            refused(client.chat.completions.create, **ask("Hi"), stream=True, status=429),
            refused(client.audio.speech.create, model="m", voice="v", input="Hi", status=429),
            refused(transcribe, client, status=429),
        ]
    assert {error.code for error in errors} == {"queue_full"}
    assert all(int(error.response.headers["Retry-After"]) > 0 for error in errors)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_gives_up_leaves_the_queue(served, stream):
    with engines_taken(served):
        with connect(served) as connection:
            body = json.dumps(ask("Hi") | {"stream": stream})
            connection.request("POST", "/v1/chat/completions", body)
            served.wait_for_queue(1)
        served.wait_for_queue(0)


def test_a_long_file_uses_every_engine_and_lets_others_in(served, client):
    served.script(SLOWLY)
    earlier = len(served.journal())
    with ThreadPoolExecutor() as pool:
        job = pool.submit(transcribe, client)
        wait_until(lambda: len(served.journal()) > earlier, "the first piece")
        client.chat.completions.create(**ask("Me too"))
        assert job.result() == TONES
    turns = served.journal()[earlier:]
    assert len({turn["pid"] for turn in turns if "audio" in turn["heard"]}) == 2
    assert "Me too" not in turns[-1]["heard"]
    assert not spooled(served)


def test_a_job_that_has_begun_outlasts_a_full_queue(tmp_path):
    """With no places at all, the queue is full whenever the engine tidies up between pieces."""
    slow_to_tidy = {"OMNI_SIMULATOR_SPEECH_IDLE_SECONDS": 1}
    with start_serve(tmp_path, "--max-queue", 0, env=slow_to_tidy) as served:
        served.script({"when": r"at (\d+) Hz", "say": "\\1"})
        with client_of(served) as client:
            assert transcribe(client) == TONES
            served.wait_for("ready")
            client.audio.speech.create(model="m", voice="v", input="A few words. " * 40)
        # Two pieces, and each is read twice because the simulator says other words.
        assert sum("A few words" in turn["heard"] for turn in served.journal()) == 4


def test_a_client_that_leaves_frees_the_engines_and_the_disk(served, client):
    served.script(SLOWLY | {"say": " ".join(map(str, range(150))), "tokens_per_second": 20})
    before = served.engines("pid")
    with start_upload(served, 0) as connection:
        rest = LONG[1] + b"\r\n--b--\r\n"
        connection.send(b"%x\r\n%b\r\n0\r\n\r\n" % (len(rest), rest))
        served.wait_for("busy")
        earlier = len(served.journal())
    wait_until(lambda: not spooled(served), "the upload to go")
    served.wait_for("ready")
    assert len(served.journal()) <= earlier + 4 and served.engines("pid") == before


def test_an_upload_past_the_limit_is_413_with_or_without_a_length(served, client):
    error = refused(transcribe, client, ("big.wav", bytes(3 * 2**20)), status=413)
    assert error.code == "upload_too_large" and "--max-upload-mb" in error.message
    with start_upload(served, 2 * 2**20) as connection:
        assert failure_of(connection) == (413, "upload_too_large")
    assert not spooled(served)


def test_uploads_are_private_and_bounded_together(served):
    with start_upload(served, 2**20), start_upload(served, 2**20):
        wait_until(lambda: sum(f.st_size for f in spooled(served)) > 1.4 * 2**20, "two uploads")
        assert [facts.st_mode & 0o777 for facts in spooled(served)] == [0o600] * 2
        with start_upload(served, 2**20) as third:
            assert failure_of(third) == (429, "spool_full")
        with start_upload(served, 10):
            wait_until(lambda: len(spooled(served)) == 3, "a third upload")
            with start_upload(served, 10) as fourth:
                assert failure_of(fourth) == (429, "queue_full")
    wait_until(lambda: not spooled(served), "the abandoned uploads to go")


def test_a_stalled_upload_ends_with_a_reason(tmp_path):
    with start_serve(tmp_path, "--idle-timeout", 0.5) as served:
        with start_upload(served, 100) as connection:
            assert failure_of(connection) == (400, "idle_timeout")
        assert not spooled(served)
