"""`close()` from another thread than the one that reads."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from omni_ascend import Client, UsageError
from omni_ascend.client import cancellation
from omni_ascend.client.transports.connection import BackendSocket
from omni_ascend.client.transports.server import Server
from tests.support import chatting
from tests.support.environment import PATIENCE

module_server, served = chatting.module_server, chatting.served


def ends_closed(future):
    with pytest.raises(UsageError, match="closed before"):
        future.result(10 * PATIENCE)


@pytest.mark.parametrize("protocol", ["ws", "legacy"])
def test_a_reply_is_stopped_and_kept_as_far_as_it_came(served, protocol):
    conversation = Client(protocol=protocol).conversation()
    stream, began, texts = conversation.stream("endless"), threading.Event(), []

    def read():
        for delta in stream:
            texts.append(delta.text)
            began.set()

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        assert began.wait(60 * PATIENCE)
        stream.close()
        history = conversation.history
        ends_closed(reader)
    assert history == [("endless", "".join(texts))]
    served.wait_for("ready")


@pytest.mark.parametrize("job", ["chat", "speak", "transcribe"])
def test_closing_the_client_takes_its_calls_out_of_the_queue(served, job):
    client = Client()
    with ThreadPoolExecutor() as pool, served.session():
        call = pool.submit(getattr(client, job), "question.wav")
        served.wait_for_queue(1)
        client.close()
        ends_closed(call)
        served.wait_for_queue(0)
    assert client.chat("Still usable").text


def test_a_handshake_that_a_balancer_holds_back_is_given_up():
    stop = cancellation.Cancellation()

    def connect(port):
        with stop.active():
            BackendSocket(Server(f"http://127.0.0.1:{port}"))

    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as balancer:
        call = pool.submit(connect, balancer.getsockname()[1])
        with balancer.accept()[0] as held:
            assert held.recv(4096).startswith(b"GET /backend")
            stop.cancel()
            assert isinstance(call.exception(5), cancellation.Cancelled)


def test_a_callback_may_close_the_client(served):
    client = Client(on_wait=lambda _: client.close())
    with served.session(), pytest.raises(UsageError, match="closed before"):
        client.chat("Hello")


def test_a_closed_job_ends_and_an_aborted_one_fails():
    closed, aborted, unread = (cancellation.Closable(n for n in range(3)) for _ in range(3))
    next(closed), next(aborted)
    closed.close(), aborted.abort(), unread.abort()
    assert (list(closed), list(unread)) == ([], [0, 1, 2])
    with pytest.raises(UsageError, match="closed before"):
        next(aborted)
