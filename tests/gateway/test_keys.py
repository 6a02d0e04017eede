"""Named keys, and what a key or a trusted proxy changes for web pages."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from websockets.exceptions import ConnectionClosed

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.gateway.listener import check_exposure
from omni_ascend.gateway.transport.keyring import Keyring, Permit
from omni_ascend.gateway.transport.origins import origin_is_listed
from omni_ascend.settings import load_settings
from omni_ascend.settings.keys import add_key, keys_path, read_keys, revoke_key
from tests.support.environment import run_cli, wait_until
from tests.support.realtime import open_call
from tests.support.serving import refusal, start_serve
from tests.support.wire import image_part, text_of

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


def outcome(served, path, key):
    response = served.get(path, headers={"Authorization": f"Bearer {key}"})
    return "ok" if response.ok else response.json()["error"]["code"]


def test_a_running_server_follows_the_keys(home):
    with start_serve(home) as served:
        proxied = {"Origin": "https://team.example", "X-Forwarded-Host": "team.example"}
        assert served.get("/status", headers=proxied).status_code == 403
        assert outcome(served, "/status", "any") == "ok"
        (key,) = served.cli("keys", "add", "alice").stdout.splitlines()
        reader = served.cli("keys", "add", "监控", "--read-only").stdout.strip()
        assert outcome(served, "/status", "any") == "invalid_api_key"
        assert outcome(served, "/v1/models", key) == "ok"
        assert {outcome(served, path, reader) for path in ("/status", "/metrics")} == {"ok"}
        assert {outcome(served, p, reader) for p in ("/v1/models", "/backend")} == {"read_only_key"}
        listed = json.loads(served.cli("keys", "list", "--json").stdout)
        assert [(k["name"], k["read_only"]) for k in listed] == [("alice", False), ("监控", True)]

        assert served.cli("keys", "revoke", "alice").returncode == 0
        assert outcome(served, "/v1/models", key) == "invalid_api_key"
        assert "still asks for a key" in served.cli("keys", "revoke", "监控").stderr
        assert served.get("/status").status_code == 401
        assert "Hello" in served.cli("chat", "Hello").stdout
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert key.encode() not in stored
    assert keys_path(home).stat().st_mode & 0o077 == 0


def test_status_names_a_damaged_key_file_until_it_is_restored(home):
    add_key(home, "alice")
    whole = keys_path(home).read_text()
    with start_serve(home) as served:
        keys_path(home).write_text("{")
        assert "Warning: keys.json is lost or damaged" in served.cli("status").stdout
        keys_path(home).write_text(whole)
        assert "keys.json" not in served.cli("status").stdout


def test_a_revoked_key_ends_its_open_sessions_although_they_are_silent(home):
    keys = {name: add_key(home, name) for name in ("alice", "bob")}
    with start_serve(home, "--yield-after", 0.05) as served:
        alice, bob = (replace(served, key=key) for key in keys.values())
        with alice.session() as wire, open_call(alice) as call, bob.session() as other:
            whole = keys_path(home).read_text()
            keys_path(home).write_text(whole[:20])  # as while it is being copied
            assert text_of(wire.turn("Hello"))
            keys_path(home).write_text(whole)

            revoke_key(home, "alice")
            add_key(home, "alice")
            reason, message = refusal(wire.receive())
            assert (reason, "alice has been revoked" in message) == ("invalid_api_key", True)
            assert call.next()["error"]["code"] == "invalid_api_key"
            with pytest.raises(ConnectionClosed):
                call.next()
            assert text_of(other.turn("Hello"))


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    home = tmp_path_factory.mktemp("keyed")
    key = add_key(home, "operator")
    with start_serve(home) as served:
        yield replace(served, key=key)


def holder_of_new_key(served, name):
    return replace(served, key=add_key(served.home, name))


def assert_revoked(body):
    assert body["error"]["code"] == "invalid_api_key"
    assert "has been revoked" in body["error"]["message"]


def test_a_revoked_keys_uploads_and_queued_requests_end_and_others_keep_their_place(keyed):
    carol = holder_of_new_key(keyed, "carol")
    upload = http.client.HTTPConnection(keyed.url.removeprefix("http://"), timeout=60)
    form = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": "1000000"}
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\nRIFF'
    with ThreadPoolExecutor() as threads, closing(upload):
        with keyed.session():
            upload.request("POST", "/v1/audio/transcriptions", start, carol.headers | form)
            queued = [
                threads.submit(carol.post, CHAT, HELLO),
                threads.submit(carol.post, CHAT, HELLO | {"stream": True}),
                threads.submit(carol.post, "/v1/stream/omni_init", {"use_tts": False}),
            ]
            bystander = threads.submit(keyed.post, CHAT, HELLO)
            keyed.wait_for_queue(4)
            revoke_key(keyed.home, "carol")
            response = upload.getresponse()
            assert response.status == 401
            assert_revoked(json.load(response))
            for each in queued:
                assert each.result().status_code == 401
                assert_revoked(each.result().json())
            keyed.wait_for_queue(1)
        assert "Hello" in bystander.result().text


@pytest.mark.parametrize("api", ["chat", "legacy"])
def test_a_revoked_keys_stream_ends_with_the_reason(home, api):
    key = add_key(home, "alice")
    with start_serve(home, env={"OMNI_SIMULATOR_TOKENS_PER_SECOND": 100}) as served:
        served.key = key
        served.script({"when": "Hello", "say": " ".join(map(str, range(1500)))})
        if api == "chat":
            response = served.post(CHAT, HELLO | {"stream": True}, stream=True)
        else:
            assert served.post("/v1/stream/omni_init", {"use_tts": False}).ok
            assert served.post("/v1/stream/prefill", {"text": "Hello"}).ok
            response = served.post("/v1/stream/decode", {}, stream=True)
        assert response.status_code == 200
        revoke_key(home, "alice")
        assert_revoked(json.loads(response.text.split("data: ")[-1]))


def test_a_revoked_keys_legacy_conversation_ends_and_frees_its_engine(keyed):
    opened = holder_of_new_key(keyed, "dave").post("/v1/stream/omni_init", {"use_tts": False})
    assert keyed.engines("caller") == ["dave"]
    revoke_key(keyed.home, "dave")
    prefill = {"session_id": opened.json()["session_id"], "text": "Hello"}
    answer = holder_of_new_key(keyed, "dave").post("/v1/stream/prefill", prefill)
    assert answer.json()["error"]["code"] == "no_conversation"
    wait_until(lambda: keyed.engines("state") == ["ready"], "the engine to be free")


def test_no_turn_begins_after_the_revocation(keyed):
    with holder_of_new_key(keyed, "erin").session() as wire:
        turns = len(keyed.journal())
        revoke_key(keyed.home, "erin")
        assert refusal(wire.turn("Hello"))[0] == "invalid_api_key"
    assert len(keyed.journal()) == turns


def test_a_new_key_of_the_same_name_inherits_no_media_and_no_context(keyed):
    history = []

    def cached_tokens(user):
        done = user.turn("Go on", history=history)[-1]
        history.append({"role": "user", "content": "Go on"})
        history.append({"role": "assistant", "content": done["text"]})
        return done["usage"]["cached_tokens"]

    def answer_to_a_name(user):
        with user.session() as wire:
            wire.ask([{"type": "image", "media_id": "a-name-of-my-own"}])
            return wire.until("response.done", "media.missing")[-1]["type"]

    first = holder_of_new_key(keyed, "frank")
    first.turn([image_part(64, 48) | {"media_id": "a-name-of-my-own"}])
    assert answer_to_a_name(first) == "response.done"
    assert cached_tokens(first) == 0 < cached_tokens(first)
    revoke_key(keyed.home, "frank")
    second = holder_of_new_key(keyed, "frank")
    assert cached_tokens(second) == 0 < cached_tokens(second)
    assert answer_to_a_name(second) == "media.missing"


def test_wildcard_origins_and_a_proxys_host(home):
    flags = ["--allow-origin", "chrome-extension://*", "--trusted-proxy", "127.0.0.1"]
    with start_serve(home, "--api-key", "shared", *flags) as served:
        extension = {"Origin": "chrome-extension://abcdef"}
        answer = served.get("/status", headers=served.headers | extension)
        assert answer.ok and answer.headers["Access-Control-Allow-Origin"] == extension["Origin"]
        assert served.get("/status", headers=extension).status_code == 401
        for host, status in (("team.example", 200), ("other.example", 403)):
            proxied = {"Origin": "https://team.example", "X-Forwarded-Host": host}
            assert served.get("/status", headers=served.headers | proxied).status_code == status


@pytest.mark.parametrize(
    ("listed", "origin", "matches"),
    [
        ("*", "http://any.example:8080", True),
        ("*", "", False),
        ("chrome-extension://*", "https://any.example", False),
        ("https://*.team.example", "https://a.team.example", True),
        ("https://*.team.example", "https://a.team.example.other.example", False),
        ("http://[::1]:80/", "http://[::1]:80", True),
    ],
)
def test_origin_patterns(listed, origin, matches):
    assert origin_is_listed(origin, load_settings({"allow_origin": [listed]})) == matches


@pytest.mark.parametrize("flags", [{"allow_origin": ["*"], "no_auth": True}, {"host": "0.0.0.0"}])
def test_what_needs_a_key_is_content_with_a_named_one(home, flags):
    with pytest.raises(UsageError, match="keys add"):
        check_exposure(load_settings(flags))
    add_key(home, "alice")
    check_exposure(load_settings(flags))


@pytest.mark.parametrize("text", [None, "", '{"version": 1, "keys": 3}', '{"version": 2}'])
def test_a_lost_or_damaged_file_lets_only_the_other_keys_in(home, text):
    key = add_key(home, "alice").encode()
    keyring = Keyring(load_settings(), "own")
    assert keyring.permit([key], local=False) == Permit("alice")
    keys_path(home).unlink()
    if text is not None:
        keys_path(home).write_text(text)
        with pytest.raises(OmniError, match="key file"):
            check_exposure(load_settings())
    keyring.refresh()
    assert keyring.required and not keyring.permit([key, b""], local=True)
    assert "keys.json is lost or damaged" in keyring.warnings[0]
    assert keyring.permit([b"own"], local=True) and not keyring.permit([b"own"], local=False)


@pytest.mark.parametrize("name", ["", "10.0.0.1", "fe80::1", "a b", "a\n", "a" * 65, "ALICE"])
def test_a_wrong_or_taken_name_changes_nothing(home, name):
    add_key(home, "alice")
    before = read_keys(home)
    with pytest.raises(OmniError, match="name"):
        add_key(home, name)
    assert read_keys(home) == before


def test_revoking_an_unknown_key_locks_no_server(home):
    with pytest.raises(OmniError, match="no key named"):
        revoke_key(home, "nobody")
    assert not keys_path(home).exists()


def test_keys_added_at_once_are_all_kept(home):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: add_key(home, f"user{number}"), range(8)))
    assert len(read_keys(home)) == 8


def test_a_second_api_key_is_refused():
    result = run_cli("serve", "--simulate", "--port", 0, "--api-key", "one", "--api-key", "two")
    assert (result.returncode, "keys add" in result.stderr) == (2, True)
