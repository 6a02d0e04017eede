"""Named keys, and what a key or a trusted proxy changes for web pages."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from websockets.exceptions import ConnectionClosed

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.gateway.listener import check_exposure
from omni_ascend.gateway.transport.keyring import Keyring, Permit
from omni_ascend.gateway.transport.origins import origin_is_listed
from omni_ascend.settings import load_settings
from omni_ascend.settings.keys import add_key, keys_path, read_keys, revoke_key
from tests.support.environment import run_cli
from tests.support.realtime import open_call
from tests.support.serving import refusal, start_serve
from tests.support.wire import text_of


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


def test_a_revoked_key_ends_its_open_sessions_at_their_next_message(home):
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
            reason, message = refusal(wire.turn("Hello"))
            assert (reason, "alice has been revoked" in message) == ("invalid_api_key", True)
            call.send("response.create")
            assert call.next()["error"]["code"] == "invalid_api_key"
            with pytest.raises(ConnectionClosed):
                call.next()
            assert text_of(other.turn("Hello"))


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
