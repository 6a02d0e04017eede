"""Proxies from the environment. The hosts here have names that only the test's proxy knows."""

import pytest

from omni_ascend import Client
from omni_ascend.errors import OmniError, UnreachableError, UsageError
from omni_ascend.models.download.progress import Progress
from omni_ascend.models.download.run import download
from omni_ascend.settings import Settings
from omni_ascend.support.proxy_variables import proxy_for
from omni_ascend.toolchain.sources import name_source
from tests.models.weights import FILES, held, lock_for
from tests.support.environment import free_port
from tests.support.serving import start_serve
from tests.support.socks_proxy import NAME, start_socks_proxy

URL = f"http://{NAME}"


def fetch(folder, kind="modelscope", url=URL):
    lock = lock_for(FILES)
    settings = Settings(folder, hub=kind, endpoint=url)
    download(folder, lock.select("F16"), lock, settings, Progress())


def fetch_source(folder):
    name_source(Settings(folder, source=f"{URL}/engine.zip")).prepare(None)


def chat(_, url=URL):
    return Client(url).chat("Hello").text


@pytest.mark.parametrize("kind", ["modelscope", "huggingface"])
def test_weights_arrive_through_socks(hub, folder, monkeypatch, kind):
    with start_socks_proxy(hub.url) as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy)
        fetch(folder, kind)
        assert held(folder) == FILES
        with pytest.raises(OmniError, match=r"proxy in ALL_PROXY \(127.* to other.invalid"):
            fetch(folder / "again", kind, "http://other.invalid")


def test_a_chat_goes_through_socks(tmp_path, monkeypatch):
    with (
        start_serve(tmp_path, "--allow-host", NAME) as served,
        start_socks_proxy(served.url) as proxy,
    ):
        monkeypatch.setenv("http_proxy", proxy)
        assert "[simulated]" in chat(None)
        with pytest.raises(UnreachableError, match="proxy in http_proxy"):
            chat(None, "http://other.invalid")


@pytest.mark.parametrize("use", [fetch, fetch_source, chat])
@pytest.mark.parametrize(
    "written",
    [
        "htp://me:secret@127.0.0.1:7890",
        "socks://127.0.0.1:1080/",
        "http//127.0.0.1:7890",
        "http:/127.0.0.1:7890",
        "http://127.0.0.1：7890",
        "http://127.0.0.1:78900",
        "http://127.0.0.1 7890",
        '"http://127.0.0.1:7890"',
        "http://:7890",
    ],
)
def test_a_mistyped_proxy_is_named_and_not_shown(folder, monkeypatch, use, written):
    monkeypatch.setenv("HTTP_PROXY", written)
    with pytest.raises(UsageError, match="variable HTTP_PROXY is not") as failure:
        use(folder)
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("use", [fetch, fetch_source, chat])
@pytest.mark.parametrize("scheme", ["http://me:secret@", "socks5h://", ""])
def test_a_proxy_that_is_down_is_named(folder, monkeypatch, use, scheme):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("all_proxy", scheme + address)
    with pytest.raises(UnreachableError, match=rf"proxy in all_proxy \({address}\)"):
        use(folder)


def test_only_the_variable_that_applies_is_read(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://unused")
    monkeypatch.setenv("https_proxy", "http://[::1]:8/")
    monkeypatch.setenv("no_proxy", "inside.invalid")
    proxy = proxy_for("https://hub.invalid")
    assert (proxy.variable, proxy.host, proxy.port) == ("https_proxy", "::1", 8)
    assert proxy_for("http://inside.invalid") is proxy_for("http://127.0.0.1:1") is None
