"""What the balancer tells the hosts about a caller, and where it sends a conversation."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.deploy.balancing import CHAT, scripted_node, start_balancer

NAMES = ("a", "b", "c")
FORGED = {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Host": "team.example"}
SYSTEM = [{"role": "system", "content": "Be brief."}]


def tell_headers(request):
    request.answer(200, {name: request.headers.get_all(name) for name in FORGED})


@pytest.mark.parametrize(
    ("flags", "addresses", "hosts"),
    [
        ([], ["127.0.0.1"], None),
        (["--trusted-proxy", "192.0.2.0/24"], ["127.0.0.1"], None),
        (["--trusted-proxy", "127.0.0.1"], ["192.0.2.7", "127.0.0.1"], ["team.example"]),
    ],
)
def test_only_a_trusted_proxys_headers_pass(flags, addresses, hosts):
    with scripted_node("a", tell_headers) as node, start_balancer([node], *flags) as balancer:
        told = balancer.post(CHAT, {}, headers=FORGED).json()
    assert told == {"X-Forwarded-For": addresses, "X-Forwarded-Host": hosts}


@pytest.fixture(scope="module")
def balancer():
    with ExitStack() as stack:
        nodes = {name: stack.enter_context(scripted_node(name)) for name in NAMES}
        balancer = stack.enter_context(start_balancer(nodes.values()))
        balancer.wait_for_hosts(*NAMES)
        balancer.nodes = nodes
        yield balancer


def host_of(balancer, opening, first, turns=0, **options):
    later = [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "And?"}]
    messages = [*opening, {"role": "user", "content": first}, *later * turns]
    return balancer.post(CHAT, {"messages": messages}, **options).json()["node"]


@pytest.mark.parametrize("opening", [[], SYSTEM], ids=["plain", "system"])
@pytest.mark.parametrize("in_parts", [False, True])
def test_conversations_spread_and_each_keeps_its_host(balancer, opening, in_parts):
    hosts = []
    for number in range(3):
        text = f"question {number} {opening} {in_parts}"
        first = [{"type": "image_url"}, {"type": "text", "text": text}] if in_parts else text
        for turns in range(4):
            balancer.wait_until_idle()
            hosts.append(host_of(balancer, opening, first, turns))
    assert [len(set(hosts[start : start + 4])) for start in (0, 4, 8)] == [1, 1, 1]
    assert len(set(hosts)) > 1


def test_a_header_names_the_conversation(balancer):
    hosts = set()
    for number in range(4):
        balancer.wait_until_idle()
        hosts.add(host_of(balancer, [], f"text {number}", headers={"X-Conversation-Id": "one"}))
    assert len(hosts) == 1


def test_a_conversation_moves_rather_than_wait(balancer, monkeypatch):
    home = host_of(balancer, [], "moving")
    balancer.wait_until_idle()
    entered, leave = threading.Event(), threading.Event()

    def hold(request):
        entered.set()
        leave.wait()
        request.answer(200, {"node": home})

    monkeypatch.setattr(balancer.nodes[home], "on_post", hold)
    with ThreadPoolExecutor() as threads:
        try:
            held = threads.submit(host_of, balancer, [], "moving", 1)
            assert entered.wait(60)
            moved = host_of(balancer, [], "moving", 2)
            assert host_of(balancer, [], "moving", 3) == moved
        finally:
            leave.set()
        assert held.result() == home != moved
