from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omni_ascend.errors import BusyError
from omni_ascend.gateway.limits.budgets import Budget
from omni_ascend.gateway.realtime.items import ItemList
from omni_ascend.gateway.realtime.memory import SessionMemory
from omni_ascend.reasons import Reason
from tests.gateway.realtime.test_items import lettered, letters


def budget():
    return Budget(100, "Full.", Reason.REALTIME_MEMORY_FULL)


def session(shared, caller, story="", size=10):
    own = SimpleNamespace(items=ItemList(80), buffer=0)
    own.memory = SessionMemory(shared, caller, own.items, lambda: own.buffer)
    for letter in story:
        own.memory.add(lettered(letter, size))
    return own


def test_a_sessions_own_history_gives_way_and_a_refusal_costs_it_nothing():
    shared = budget()
    first, second = session(shared, "ann", "uauaua"), session(shared, "ann", "uaua")
    with pytest.raises(BusyError):
        second.memory.add(lettered("u", 41))
    with pytest.raises(BusyError):
        second.memory.reserve(21)
    assert letters(second.items) == "uaua"
    second.memory.reserve(20)
    assert letters(second.items) == "ua"
    second.memory.add(lettered("u", 40))
    assert (letters(first.items), letters(second.items)) == ("uauaua", "u")
    assert second.items.take_losses() == {"exchanges": 2}


def test_one_caller_cannot_use_it_up_and_a_closed_session_gives_its_part_back():
    shared = budget()
    first, _ = session(shared, "ann", "u", 50), session(shared, "ann", "u", 50)
    with pytest.raises(BusyError):
        session(shared, "ann", "u")
    other = session(shared, "bob", "u", 50)
    first.memory.settle()  # it keeps what it has, although the budget is now overdrawn
    assert letters(first.items) == letters(other.items) == "u"
    for each in (first, other):
        each.memory.release()
    assert letters(session(shared, "ann", "u").items) == "u"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("uab"), st.integers(0, 40))))
def test_all_that_sessions_hold_is_counted_and_bounded(steps):
    shared = budget()
    sessions = [session(shared, number % 3) for number in range(6)]
    for number, kind, size in steps:
        own = sessions[number]
        try:
            if kind == "b":
                own.memory.reserve(size - own.buffer)
                own.buffer = size
            elif own.items.least_size(item := lettered(kind, size)) <= 80:
                own.memory.add(item)
        except BusyError:
            pass
        held = sum(each.buffer + sum(item.size for item in each.items.items) for each in sessions)
        assert held == sum(size for _, size in shared.held.values()) <= 2 * shared.limit
