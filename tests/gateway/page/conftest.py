import pytest

from tests.gateway.page.browsing import Tab, start_browser
from tests.support.serving import start_serve


# Not for the whole run: Playwright keeps an event loop running, which would trip other tests.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture(scope="module")
def shared_serve(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("serve"), "--context", 4096) as serve:
        yield serve


@pytest.fixture
def served(shared_serve):
    shared_serve.script()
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
