import gzip
import os
import threading

import pytest

from omni_ascend.errors import OmniError
from omni_ascend.models.download import network
from tests.models.weights import AUDIO, FILES, LLM, LLM_SIZE, TOTAL, always, fetch, first, held
from tests.support.environment import PATIENCE

PAGE = b"<!DOCTYPE html><html>Please log in</html>"


def garbage(call):
    return call.send_file(data=os.urandom(len(FILES[call.file])))


def unlabelled(body):
    def send(call):
        call.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)
        call.close_connection = True
        return True

    return send


@pytest.mark.parametrize("kind", ["modelscope", "huggingface"])
def test_every_byte_is_fetched_once(hub, folder, kind):
    assert fetch(hub, folder, kind=kind) == list(FILES)
    assert held(folder) == FILES
    assert hub.bytes_sent == TOTAL
    assert not list(folder.rglob("*partial")) + list(folder.rglob("*journal*"))


def test_one_file_uses_all_connections_at_once(hub, folder):
    together = threading.Barrier(3)
    hub.fault = lambda call: (
        1 << 20 <= call.span[0] < 4 << 20 and together.wait(60 * PATIENCE) is None
    )
    fetch(hub, folder, files={LLM: FILES[LLM]}, connections=3)
    assert not together.broken
    assert held(folder) == {LLM: FILES[LLM]}


def test_dropped_connections_never_end_a_download_that_advances(hub, folder):
    hub.fault = always(lambda call: call.send_file(cut=100_000))
    fetch(hub, folder)
    assert held(folder) == FILES
    assert hub.bytes_sent == TOTAL


def test_a_server_that_ignores_ranges_sends_each_file_once(hub, folder):
    hub.fault = lambda call: call.send_file(ranges=False)
    fetch(hub, folder)
    assert held(folder) == FILES
    assert hub.bytes_sent == TOTAL


SURVIVABLE = {
    "range answered with 200": always(lambda call: call.send_file(status=200)),
    "shorter range": always(
        lambda call: call.send_file(span=(call.span[0], min(call.span[1], call.span[0] + 300_000)))
    ),
    "earlier range": always(lambda call: call.send_file(span=(call.span[0] // 2, call.span[1]))),
    "later range": first(2, lambda call: call.send_file(span=(LLM_SIZE - 5, LLM_SIZE))),
    "ranges stop working": always(lambda call: call.send_file(ranges=call.span[0] == 0)),
    "no ranges and a drop": first(2, lambda call: call.send_file(ranges=False, cut=2_000_000)),
    "headers alone": first(4, lambda call: call.send_file(cut=0)),
    "overload": first(4, lambda call: call.reply(503)),
    "rate limit": first(2, lambda call: call.reply(429, headers={"Retry-After": "0"})),
    "empty": first(2, lambda call: call.reply(200)),
    "page": first(2, lambda call: call.reply(200, PAGE, {"Content-Type": "text/html"})),
    "damage": first(1, garbage),
    "no length": always(unlabelled(FILES[LLM])),
    "compression": always(
        lambda call: call.reply(200, gzip.compress(FILES[AUDIO]), {"Content-Encoding": "gzip"}),
        AUDIO,
    ),
}


@pytest.mark.parametrize("name", SURVIVABLE)
def test_survives(hub, folder, name):
    hub.fault = SURVIVABLE[name]
    fetch(hub, folder)
    assert held(folder) == FILES


def test_a_stalled_connection_is_replaced(hub, folder, monkeypatch):
    monkeypatch.setattr(network, "STALL_SECONDS", 1)
    hub.fault = first(1, lambda call: call.send_file(cut=1000, stall=True))
    fetch(hub, folder)
    assert held(folder) == FILES


def test_an_expired_redirect_is_renewed_at_the_hub(hub, folder):
    def expire(_):
        hub.signature += 1

    hub.fault = expire
    fetch(hub, folder, connections=1)
    assert held(folder) == FILES


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda call: call.reply(200), "sent an empty reply"),
        (unlabelled(b""), "sent an empty reply"),
        (lambda call: call.reply(200, PAGE, {"Content-Type": "text/html"}), "sent an HTML page"),
        (unlabelled(PAGE), "sent an HTML page"),
        (lambda call: call.reply(403), "answered HTTP 403"),
        (lambda call: call.reply(206, b"x"), "sent a part of the file without saying which"),
        (lambda call: call.send_file(cut=0), "broke off"),
        (lambda call: call.send_file(span=(LLM_SIZE - 5, LLM_SIZE)), "sent another part"),
        (lambda call: call.reply(302, headers={"Location": call.path}), "redirects in a circle"),
    ],
)
def test_a_lasting_fault_names_the_file_and_host_and_spares_the_rest(hub, folder, fault, words):
    hub.fault = always(fault)
    with pytest.raises(OmniError) as raised:
        fetch(hub, folder)
    assert f"{LLM}: {hub.files_url.removeprefix('http://')} {words}" in raised.value.cause
    assert "signature" not in str(raised.value)
    assert held(folder).keys() == FILES.keys() - {LLM}


def test_damage_is_told_from_an_upstream_change(hub, folder):
    hub.fault = always(garbage, AUDIO)
    with pytest.raises(OmniError, match="damaged on every try") as raised:
        fetch(hub, folder)
    assert "upstream" not in str(raised.value)
    assert hub.bytes_sent == TOTAL + 2 * len(FILES[AUDIO])
    assert not list(folder.glob("audio/*"))


@pytest.mark.parametrize("kind", ["modelscope", "huggingface"])
@pytest.mark.parametrize("size", [4000, 5000, 6000])
def test_an_upstream_change_points_to_the_lock_command(hub, folder, kind, size):
    hub.publish(AUDIO, bytes(size))
    with pytest.raises(OmniError, match=f"{AUDIO}: The file has changed upstream") as raised:
        fetch(hub, folder, kind=kind)
    assert hub.digests[AUDIO] in raised.value.cause
    assert "omni-ascend lock" in raised.value.fix
    assert AUDIO not in held(folder)


def test_a_mismatch_without_a_listing_blames_nobody(hub, folder):
    hub.publish(AUDIO, bytes(5000))
    hub.hub_fault = lambda call: "/repo/files" in call.path and call.reply(404)
    with pytest.raises(OmniError, match="the cause is unknown"):
        fetch(hub, folder)


@pytest.mark.parametrize(("status", "words"), [(401, "MODELSCOPE_API_TOKEN"), (404, "--hub")])
def test_the_hubs_own_refusal_is_not_retried(hub, folder, status, words):
    hub.hub_fault = lambda call: call.reply(status)
    with pytest.raises(OmniError, match=words):
        fetch(hub, folder)
    assert len(hub.seen) == len(FILES)


def test_a_dead_hub_is_named_once(hub, folder):
    hub.__exit__()
    with pytest.raises(OmniError) as raised:
        fetch(hub, folder)
    assert raised.value.cause.count("Connection refused") == 1
