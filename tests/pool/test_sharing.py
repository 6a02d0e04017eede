"""Callers share the engines fairly, seen from the clients' side."""

import pytest

from omni_ascend.errors import BusyError
from omni_ascend.gateway.limits.budgets import Budgets
from omni_ascend.settings import load_settings
from tests.doctor.machine import ascend_host
from tests.support.environment import run_cli, wait_until
from tests.support.serving import refusal, start_serve
from tests.support.wire import Wire, text_of

INIT = {"type": "session.init", "payload": {"mode": "turn_based"}}


def joining(served, address):
    """A waiter whose caller is another loopback address."""
    wire = Wire(served.url, socket=served.socket_from(address))
    wire.send(INIT)
    return wire


def test_a_flood_neither_delays_nor_shuts_out_another_caller(home):
    with start_serve(home, "--max-queue", 4, "--no-calls") as served:
        holder, flood = served.session(), []
        for place in range(1, 5):
            flood.append(joining(served, "127.0.0.2"))
            served.wait_for_queue(place)
        assert refusal(joining(served, "127.0.0.2").receive())[0] == "queue_full"
        other = joining(served, "127.0.0.3")
        assert refusal(flood[-1].receive())[0] == "queue_full"
        status = served.status()
        assert [each["caller"][-1] for each in status["waiting"]] == list("2322")
        assert status["engines"][0]["caller"] == "127.0.0.1"
        holder.close()
        assert flood[0].receive()["type"] == "session.created"
        flood[0].close()
        assert other.receive()["type"] == "session.created"
        with served.wire() as call:
            assert refusal(call.init("full_duplex"))[0] == "calls_disabled"


def test_each_caller_has_a_share_of_the_waiting_memory():
    room, megabyte = Budgets(load_settings({"max_waiting_mb": 4}), 1).waiting_room, 2**20
    for number in range(4):
        room.hold(number, megabyte, "flood")
    with pytest.raises(BusyError):
        room.hold("more", megabyte, "flood")
    room.hold("first", 3 * megabyte, "other")
    with pytest.raises(BusyError):
        room.hold("past both budgets", 2 * megabyte, "third")
    for owner in (*range(4), "first"):
        room.release(owner)
    assert not room.held


def test_an_idle_session_yields_and_its_next_turn_still_remembers(home):
    with start_serve(home, "--yield-after", 0.2) as served, served.session() as idle:
        idle.turn("My name is Ada")
        assert "earlier" not in text_of(served.turn("Hello"))
        assert text_of(idle.turn("Who am I?")).endswith("1 earlier turn.")
        assert "My name is Ada" in served.journal()[-1]["prompt"]


def test_health_fails_during_a_reload_and_status_tells_it_from_a_crash(home):
    with start_serve(home, env={"OMNI_SIMULATOR_LOAD_SECONDS": 1}) as served:
        with served.session() as holder, served.wire() as gone:
            gone.send({"type": "session.init", "payload": {"mode": "full_duplex"}})
            served.wait_for_queue(1)
            gone.close()
            served.wait_for_queue(0)
            holder.close()
        served.wait_for("ready")
        assert served.engines("reloads") == [0]
        with served.wire() as call:
            call.send({"type": "session.init", "payload": {"mode": "full_duplex"}})
            wait_until(lambda: served.get("/health").status_code == 503, "health to fail")
            assert call.receive()["type"] == "session.created"
        assert (served.engines("reloads"), served.engines("last_error")) == ([1], [None])


@pytest.fixture
def host(tmp_path, monkeypatch):
    return ascend_host(tmp_path / "host").enter(monkeypatch)


def test_a_call_gets_a_second_engine_on_the_die_which_stops_when_idle(home, host):
    with start_serve(home, "--spare-idle", 2) as served:
        (pid,) = served.engines("pid")
        for _ in range(3):
            with served.session("full_duplex"):
                assert text_of(served.turn("Hello"))
                assert served.engines("mode") == ["turn_based", "full_duplex"]
        assert len(set(served.engines("device"))) == 1
        wait_until(lambda: served.engines("pid") == [pid], "the second engine to stop")
        served.session("full_duplex").close()
        assert (served.engines("pid")[0], served.engines("reloads")[0]) == (pid, 0)


def test_a_call_reloads_the_first_engine_when_the_memory_has_gone(home, host):
    with start_serve(home) as served:
        host.script_npu_smi("exit 1")
        served.session("full_duplex").close()
        assert served.engines("mode") == ["full_duplex"]


def test_engines_per_device_must_fit(home, host):
    refused = run_cli("serve", "--simulate", "--port", 0, "--engines-per-device", 30)
    assert (refused.returncode, "30 engines need about" in refused.stderr) == (1, True)
    with start_serve(home, "--engines-per-device", 2) as served:
        assert (served.engines("spare"), len(set(served.engines("device")))) == ([False] * 2, 1)


def test_a_load_whose_caller_has_left_is_cut_short_for_the_next_request(home):
    with start_serve(home, env={"OMNI_SIMULATOR_LOAD_SECONDS": 2}) as served:
        (first,) = served.engines("pid")
        with served.wire() as call:
            call.send({"type": "session.init", "payload": {"mode": "full_duplex"}})
            wait_until(lambda: served.engines("pid") not in ([first], [None]), "the load")
            assert served.engines("state") == ["reloading"]
        assert served.turn("Hello", speech=True)[-1]["type"] == "response.done"
        assert [served.engines(key) for key in ("restarts", "reloads")] == [[2], [2]]
        assert served.engines("last_error") == [None]
