import json

from omni_ascend.client.transports.server import Server
from omni_ascend.evaluation.check.tool_cases import measure
from omni_ascend.evaluation.target import Target
from tests.evaluation.rules import RIGHT
from tests.support.serving import start_serve


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


ANSWERS = {
    "Oslo": call("get_weather", city="Oslo"),
    "倒计时": call("set_timer", minutes=15),
    "Cairo": call("get_weather", city="Cairo") + call("get_weather", city="Tokyo"),
    "Madrid": call("get_weather", city="Madrid"),
    "planet": "Jupiter.",
    "celsius": "It is 23 degrees.",
    "days in a week": '{"days": 7}',
    "bolt": '{"count": 12, "item": "bolt"}',
    "评论": '{"sentiment": "negative"}',
    "prime": '{"primes": [2, 3, 5]}',
}


def script(served, answers):
    served.script(*({"when": k, "say": say, "bare": True} for k, say in answers.items()), *RIGHT)


def test_each_case_can_be_got_right(served, target):
    script(served, ANSWERS)
    assert [case["status"] for case in measure(target, lambda _: None)] == ["right"] * 10


def test_check_shows_the_rates_and_a_miss_does_not_fail_it(served):
    wrong = {"planet": call("set_timer", minutes=1), "Oslo": "Sunny.", "prime": '{"primes": [1]}'}
    script(served, ANSWERS | wrong)
    result = served.cli("check")
    assert result.returncode == 0, result.stdout
    assert "Right: tools 4 of 6, JSON 3 of 4." in " ".join(result.stdout.split())


def test_a_server_without_tools_gets_no_rate_for_them(tmp_path):
    with start_serve(tmp_path, "--no-tools") as served:
        cases = measure(Target.reach(Server(served.url)), lambda _: None)
    assert {(case["kind"], case["status"]) for case in cases} == {
        ("tools", "skipped"),
        ("JSON", "missed"),
    }
