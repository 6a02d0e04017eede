"""Which servers get the key, and which keys are refused."""

import fcntl
import socket

import pytest

from omni_ascend import Client
from omni_ascend.errors import UsageError
from omni_ascend.settings import load_settings
from omni_ascend.settings.location import locate
from omni_ascend.settings.serve_record import ServeRecord, lock_path, save_record
from tests.support.environment import free_port, run_cli

KEY = "from-the-file"
OTHER = "http://127.0.0.1:9001"


def key_for(url, **flags):
    return locate(load_settings({"url": url, **flags}))[1]


@pytest.fixture
def configured(home):
    (home / "config.toml").write_text(f'api_key = "{KEY}"\nurl = "https://team.example/v1"')


@pytest.fixture
def running(home, configured):
    save_record(home, ServeRecord(1, "http://0.0.0.0:9000", "http://127.0.0.1:9000", KEY))
    with lock_path(home).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (None, KEY),
        ("127.0.0.1:9000", KEY),
        ("ws://LOCALHOST:9000/backend", KEY),
        (f"{socket.gethostname()}:9000", KEY),
        ("https://team.example:443/", KEY),
        (OTHER, None),
        ("http://other.example:9000", None),
        ("http://team.example", None),
        ("https://team.example/another", None),
        ("http://other.example\\@127.0.0.1:9000", None),
        ("not:an:address", None),
    ],
    ids=range(11),
)
def test_the_key_of_a_running_server_goes_only_there_and_to_the_files_url(running, url, key):
    assert key_for(url) == key


def test_a_url_from_a_variable_is_not_the_files_own(running, monkeypatch):
    monkeypatch.setenv("OMNI_ASCEND_URL", OTHER)
    assert key_for(None) is None


def test_a_flag_or_variable_goes_anywhere(running, monkeypatch):
    assert key_for(OTHER, api_key=KEY) == KEY
    monkeypatch.setenv("OMNI_ASCEND_API_KEY", KEY)
    assert key_for(OTHER) == KEY


def test_the_key_is_kept_while_the_server_starts(running, home):
    save_record(home, ServeRecord(1))
    assert key_for(OTHER) is None


def test_a_key_that_the_server_does_not_use_goes_anywhere(running, home):
    save_record(home, ServeRecord(1, "http://127.0.0.1:9000", "http://127.0.0.1:9000", "another"))
    assert key_for(OTHER) == KEY


def test_without_a_server_the_key_goes_anywhere(configured):
    assert key_for(OTHER) == KEY


@pytest.mark.parametrize(
    "key", ["hush密钥", "hushé", "hush\nx", "hush\u200b", "hush" * 1025], ids=range(5)
)
def test_the_client_refuses_a_key_that_no_header_carries(key):
    with pytest.raises(UsageError, match="API key") as refusal:
        Client(OTHER, api_key=key)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("command", ["status", "serve"])
def test_commands_refuse_such_a_key_at_once(command):
    flags = {"status": ["--url", f"127.0.0.1:{free_port()}"], "serve": ["--simulate", "--port", 0]}
    result = run_cli(command, *flags[command], "--api-key", "hush密钥")
    assert result.returncode == 2
    assert "Character 5 of the API key" in result.stderr
