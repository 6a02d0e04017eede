"""Which tests `scripts/test --quick` runs: those that start no process, and the main path."""

import inspect
from functools import cache
from types import CodeType, ModuleType

from hypothesis import is_hypothesis_test

from tests.support.environment import REPO

# Every API from a turn to its answer. The tests of each entry share one simulated server.
MAIN_PATH = [
    REPO / "tests/contract/gateway/test_input_arrives.py",
    REPO / "tests/contract/gateway/test_isolation.py",
    REPO / "tests/contract/test_openai.py",
    REPO / "tests/contract/test_realtime.py",
]
LAUNCHERS = {"subprocess", "create_subprocess_exec", "sync_playwright"}


def is_quick(item):
    if item.path in MAIN_PATH:
        return True
    fixtures = [each[-1].func for each in item._fixtureinfo.name2fixturedefs.values()]
    return not any(map(starts_a_process, [item.function, *fixtures]))


@cache
def starts_a_process(function):
    """Whether it names a launcher, itself or through any helper under tests/."""
    seen, waiting = set(), [function]
    while waiting:
        helper = _undecorated(waiting.pop())
        if not (inspect.isfunction(helper) or inspect.isclass(helper)):
            continue
        if helper in seen or not helper.__module__.startswith("tests."):
            continue
        seen.add(helper)
        if inspect.isclass(helper):
            waiting += filter(callable, vars(helper).values())
            continue
        names = _names_in(helper.__code__)
        if names & LAUNCHERS:
            return True
        named = _look_up(names, helper.__globals__)
        for module in [each for each in named if isinstance(each, ModuleType)]:
            named += _look_up(names, vars(module))
        waiting += filter(callable, named)
    return False


def _undecorated(helper):
    return inspect.unwrap(helper.hypothesis.inner_test if is_hypothesis_test(helper) else helper)


def _names_in(code):
    nested = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*nested)


def _look_up(names, namespace):
    return [namespace[name] for name in names if name in namespace]
