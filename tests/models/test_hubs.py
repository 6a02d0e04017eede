import pytest

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.models.download.hubs import open_hub
from omni_ascend.models.download.pinning import pin
from omni_ascend.models.lockfile import load_lock
from tests.models.weights import AUDIO, FILES, LLM, fetch, held
from tests.support.environment import free_port

TOKENS = {"modelscope": "MODELSCOPE_API_TOKEN", "huggingface": "HF_TOKEN"}
pytestmark = pytest.mark.parametrize("kind", TOKENS)


def pin_from(hub, kind, revision=None):
    return pin(load_lock(None), kind, hub.url, revision)


def leaked(hub):
    return [seen for seen in hub.seen if seen.server == "files" and "secret" in str(seen)]


def test_the_token_reaches_the_hub_and_not_the_file_host(hub, folder, monkeypatch, kind):
    monkeypatch.setenv(TOKENS[kind], "secret\n")
    pin_from(hub, kind)
    fetch(hub, folder, kind=kind)
    shown = {(seen.server, seen.headers.get("Authorization")) for seen in hub.seen}
    assert shown == {("hub", "Bearer secret"), ("files", None)}
    assert not leaked(hub)


def test_the_token_does_not_follow_a_redirected_listing(hub, monkeypatch, kind):
    monkeypatch.setenv(TOKENS[kind], "secret")
    elsewhere = {"Location": f"{hub.files_url}/list?signature=old"}
    hub.hub_fault = lambda call: call.reply(302, headers=elsewhere)
    with pytest.raises(OmniError, match=hub.files_url.removeprefix("http://")):
        pin_from(hub, kind)
    assert not leaked(hub)


def test_a_garbled_token_is_not_echoed(hub, monkeypatch, kind):
    monkeypatch.setenv(TOKENS[kind], "sec\nret")
    with pytest.raises(UsageError, match=f"^{TOKENS[kind]} is not a token"):
        pin_from(hub, kind)


def test_a_local_hub_needs_no_proxy_and_leaves_no_sdk_files(
    hub, folder, tmp_path, monkeypatch, kind
):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    pin_from(hub, kind)
    fetch(hub, folder, kind=kind)
    assert held(folder) == FILES
    assert not (tmp_path / "sdk").exists()


def test_the_hubs_own_variable_chooses_a_mirror(hub, monkeypatch, kind):
    variable = {"modelscope": "MODELSCOPE_ENDPOINT", "huggingface": "HF_ENDPOINT"}[kind]
    monkeypatch.setenv(variable, hub.url + "/")
    assert open_hub(kind, None, load_lock(None)).endpoint == hub.url


@pytest.mark.parametrize("endpoint", ["ftp://localhost", "http://", "http://localhost:port"])
def test_a_wrong_endpoint_is_wrong_usage(kind, endpoint):
    with pytest.raises(UsageError, match="not a web address"):
        open_hub(kind, endpoint, load_lock(None))


def test_pinning_finds_new_variants_and_skips_other_files(hub, kind):
    for path in ("MiniCPM-o-4_5-Q6_K.gguf", "README.md", "../MiniCPM-o-4_5-Q2_K.gguf"):
        hub.publish(path, b"bytes")
    lock = pin_from(hub, kind, "v2")
    assert lock.variants == ["F16", "Q6_K"]
    assert {file.path: file.sha256 for file in lock.select("f16")} == {
        path: hub.digests[path] for path in FILES
    }
    assert lock.hubs[kind].revision == "v2"
    assert all("v2" in seen.target for seen in hub.seen)


def test_a_small_file_without_a_listed_digest_is_read(hub, kind):
    digest, hub.digests[AUDIO] = hub.digests[AUDIO], ""
    assert {file.path: file.sha256 for file in pin_from(hub, kind).files}[AUDIO] == digest


def test_a_listing_without_a_language_model_is_refused(hub, kind):
    del hub.files[LLM]
    with pytest.raises(OmniError, match="lists no language model"):
        pin_from(hub, kind)


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [(200, b"<html>", "file listing"), (404, b"{}", "HTTP 404"), (401, b"{}", "TOKEN")],
)
def test_a_failed_listing_is_explained(hub, kind, status, body, words):
    hub.hub_fault = lambda call: call.reply(status, body)
    with pytest.raises(OmniError, match=words):
        pin_from(hub, kind)
