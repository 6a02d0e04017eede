import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gateway.page.browsers import TIMEOUT_MS, start_chromium, start_firefox
from tests.gateway.page.browsing import Tab
from tests.support.serving import start_serve


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


# Not for the whole run: Playwright keeps an event loop running, which would trip other tests.
@pytest.fixture(scope="module", params=[start_chromium, start_firefox], ids=["chromium", "firefox"])
def browser(request, downloads):
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright, request.param(playwright, downloads) as started:
        yield started


@pytest.fixture(scope="module")
def shared_serve(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("serve"), "--context", 4096) as serve:
        yield serve


@pytest.fixture
def served(shared_serve):
    shared_serve.script()
    # Each browser's run of a test may use its `once` rules.
    for used in shared_serve.home.glob("script.json.used-*"):
        used.unlink()
    shared_serve.wait_for()
    return shared_serve


@pytest.fixture
def open_tab(browser):
    """Every tab is checked for script errors, policy violations and requests to other hosts."""
    tabs = []

    def open_tab(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.check_and_close()


@pytest.fixture
def tab(open_tab, served):
    return open_tab(served.url)
