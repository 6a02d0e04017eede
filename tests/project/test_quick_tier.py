"""The quick tier sorts new tests by itself."""

from functools import cache

import pytest
from hypothesis import given, strategies

from tests.support import engines, quick_tier
from tests.support.environment import free_port, run_cli
from tests.support.serving import start_serve


class Runner:
    def run(self):
        return run_cli("--help")


@cache
def cached_help():
    return run_cli("--help")


@pytest.fixture
def would_start_a_server(home):
    return lambda: start_serve(home)


@pytest.mark.parametrize(
    ("function", "starts"),
    [
        (lambda: free_port(), False),
        (lambda: engines.read_journal(), False),
        (lambda: run_cli(), True),
        (lambda: [start_serve(home) for home in "ab"], True),
        (lambda: engines.start_bare_engine(), True),
        (lambda: Runner().run(), True),
        (lambda: cached_help(), True),
        (given(strategies.text())(lambda word: run_cli(word)), True),
    ],
)
def test_a_process_is_found_behind_any_helper(function, starts):
    assert quick_tier.starts_a_process(function) == starts


def test_a_test_without_a_process_is_quick(request):
    assert quick_tier.is_quick(request.node)


def test_a_fixture_makes_its_test_slow(request, would_start_a_server):
    assert not quick_tier.is_quick(request.node)


def test_the_main_path_has_not_moved():
    assert all(path.exists() for path in quick_tier.MAIN_PATH)
