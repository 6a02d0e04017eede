"""Which tests `scripts/test --quick` runs: those that start no process, and the main path."""

import inspect
from functools import cache
from types import CodeType, ModuleType

from tests.support.environment import REPO

# Every API from a turn to its answer. The tests of each entry share one simulated server.
MAIN_PATH = [
    REPO / "tests/contract/gateway/test_input_arrives.py",
    REPO / "tests/contract/gateway/test_isolation.py",
    REPO / "tests/contract/test_openai.py",
    REPO / "tests/contract/test_realtime.py",
]


def is_quick(item):
    if item.path in MAIN_PATH:
        return True
    fixtures = [each[-1].func for each in item._fixtureinfo.name2fixturedefs.values()]
    return not any(map(starts_a_process, [item.function, *fixtures]))


@cache
def starts_a_process(function):
    """Whether it names `subprocess`, itself or through any helper under tests/."""
    seen, waiting = set(), [function]
    while waiting:
        helper = inspect.unwrap(waiting.pop())
        if helper in seen or not helper.__module__.startswith("tests."):
            continue
        seen.add(helper)
        if inspect.isclass(helper):
            waiting += filter(inspect.isfunction, vars(helper).values())
            continue
        names = _names_in(helper.__code__)
        if "subprocess" in names:
            return True
        named = _look_up(names, helper.__globals__)
        for module in [each for each in named if isinstance(each, ModuleType)]:
            named += _look_up(names, vars(module))
        waiting += [each for each in named if inspect.isfunction(each) or inspect.isclass(each)]
    return False


def _names_in(code):
    nested = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*nested)


def _look_up(names, namespace):
    return [namespace[name] for name in names if name in namespace]
