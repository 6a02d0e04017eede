"""The page behind a proxy that serves it under a path, and under another host name."""

import pytest
from playwright.sync_api import expect

from tests.deploy.balancing import run_haproxy
from tests.support.environment import free_port
from tests.support.serving import start_serve

PROXY = """
defaults
    mode http
    timeout connect 1m
    timeout client 5m
    timeout server 5m
listen sessions
    bind 127.0.0.1:{port}
    http-request deny unless {{ path_beg /omni }}
    http-request replace-path ^/omni/?(.*) /\\1
    http-request set-header X-Forwarded-Host %[req.hdr(Host)]
    http-request set-header Host {host}
    server host {host}
"""


@pytest.fixture
def proxy(home):
    with start_serve(home, "--trusted-proxy", "127.0.0.1") as served:
        port = free_port()
        text = PROXY.format(port=port, host=served.url.removeprefix("http://"))
        with run_haproxy(text, f"http://127.0.0.1:{port}") as proxy:
            yield proxy


def test_it_loads_without_a_last_slash_and_chats(proxy, open_tab):
    tab = open_tab(f"{proxy.url}/omni?from=link")
    expect(tab.page).to_have_url(f"{proxy.url}/omni/?from=link")
    expect(tab["#message"]).to_be_focused()
    expect(tab.ask("Hello")).to_contain_text("Hello")
