"""The rules by which callers share the decoders and the cache, without a server."""

import asyncio
import json
import threading
from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.gateway.limits.decoder import Decoder
from omni_ascend.gateway.limits.media_cache import ENTRY_OVERHEAD, MediaCache
from omni_ascend.protocol.wire import MOST_VALUES, count_values

UNIT = 10 * ENTRY_OVERHEAD


def order_of(jobs, cancelled=()):
    """Each job is named by its caller's letter and a number. The first blocks the only thread."""

    async def run():
        decoder, gate, order = Decoder(1), threading.Event(), []

        def work(name):
            gate.wait()
            order.append(name)

        tasks = {
            name: asyncio.create_task(decoder.run(name[0], partial(work, name))) for name in jobs
        }
        await asyncio.sleep(0)
        for name in cancelled:
            tasks[name].cancel()
        gate.set()
        await asyncio.wait(tasks.values())
        return order

    return asyncio.run(run())


def test_callers_take_turns_at_the_decoder():
    assert order_of(["a1", "a2", "a3", "b1", "b2", "c1"]) == ["a1", "b1", "c1", "a2", "b2", "a3"]


def test_work_of_a_caller_that_left_is_not_begun():
    assert order_of(["a1", "a2", "a3", "b1"], cancelled=["a1", "a2", "a3"]) == ["a1", "b1"]


def test_a_flood_evicts_only_its_own_callers_media():
    cache = MediaCache(10 * UNIT, 60)
    cache.put("quiet", "photo", "hers", 2 * UNIT, 0)
    for number in range(100):
        cache.put("flood", number, "his", UNIT, 1)
    assert cache.get("quiet", "photo", 2) == "hers"
    assert [cache.get("flood", key, 2) for key in (0, 99, "photo")] == [None, "his", None]


def test_media_expire_from_their_last_use():
    cache = MediaCache(10 * UNIT, 60)
    for key in ("used", "unused"):
        cache.put("a", key, key, UNIT, 0)
    assert cache.get("a", "used", 50) == "used"
    assert cache.expire(60) == 110
    assert cache.get("a", "unused", 60) is None
    assert (cache.expire(110), cache.size) == (None, 0)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 5), st.integers(0, 12 * UNIT))))
def test_the_cache_keeps_its_bound_and_its_callers_apart(puts):
    cache = MediaCache(10 * UNIT, 1000)
    for caller, key, size in puts:
        cache.put(caller, key, (caller, size), size, 0)
        found = [(each, cache.get(each, name, 0)) for each in "abc" for name in range(6)]
        assert all(value[0] == each for each, value in found if value)
        assert sum(value[1] + ENTRY_OVERHEAD for _, value in found if value) == cache.size
        assert cache.size <= 10 * UNIT


def values_in(value):
    if not isinstance(value, dict | list):
        return 0
    inner = list(value.values()) if isinstance(value, dict) else value
    return max(1, len(inner)) + sum(map(values_in, inner))


TEXT = st.text(',[{"\\u中')


@given(st.recursive(TEXT | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner)))
def test_only_what_is_outside_strings_counts_as_values(value):
    assert count_values(json.dumps(value)) == values_in(value)


def test_values_cannot_hide_behind_many_strings():
    assert count_values(json.dumps({str(key): "" for key in range(2 * MOST_VALUES)})) > MOST_VALUES
