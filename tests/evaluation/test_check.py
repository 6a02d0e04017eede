import json
from dataclasses import replace

import pytest

from omni_ascend.client.transports.server import Server
from omni_ascend.errors import EngineError
from omni_ascend.evaluation import timing
from omni_ascend.evaluation.check import faults, probes
from omni_ascend.evaluation.check.run import check, check_against
from omni_ascend.evaluation.target import Target
from omni_ascend.protocol.turn import Notice
from tests.evaluation.rules import BREAD, HEARD, HEARD_LONG, RIGHT, SEEN, STORY
from tests.support.engines import simulator_kind, start_bare_engine
from tests.support.environment import free_port, run_cli
from tests.support.serving import start_serve


def quiet(_):
    pass


def damages(report):
    return {case["name"]: case["damage"] for case in report["cases"] if case["damage"]}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    env = {"OMNI_SIMULATOR_SCRIPT": folder / "script", "OMNI_SIMULATOR_TCP_NODELAY": 1}
    with start_bare_engine(simulator_kind(folder), folder, env=env) as engine:
        yield engine


@pytest.fixture
def reference(bare):
    """Takes the rules in which the reference differs from a right server."""

    def scripted(*rules):
        (bare.folder / "script").write_text(json.dumps([*rules, *RIGHT]))
        return Target.reach(Server(bare.url))

    return scripted


def test_a_right_server_passes_and_the_report_is_saved(served, tmp_path):
    result = served.cli("check", "--json", "--output", tmp_path / "run.html")
    report = json.loads(result.stdout)
    assert result.returncode == 0, result.stdout
    assert [case["status"] for case in report["cases"]] == ["passed"] * 11
    assert (report["version"], report["simulated"]) == (1, True)
    assert report["server"]["environment"]["model_sha256_source"] == "unknown"
    assert json.loads((tmp_path / "run.json").read_text()) == report
    assert "Passed (11 passed)" in (tmp_path / "run.html").read_text()
    recall = next(entry for entry in served.journal() if "my cat called" in entry["heard"])
    assert "Walnut" in recall["prompt"] and "Walnut" not in recall["heard"]


def test_an_echo_passes_no_known_answer(served):
    served.script()
    result = served.cli("check")
    assert result.returncode == 1
    assert result.stdout.startswith("Simulator: no model ran.")
    assert result.stdout.count("FAILED") == len(probes.known_answers() + probes.hard_listening())


def test_the_long_prompt_passes_1000_tokens_even_if_each_word_is_one():
    (case,) = (case for case in probes.known_answers() if case.name == "long-prompt")
    lines = case.turn.parts[0].text.splitlines()
    digits = sum(character.isdigit() for line in lines for character in line)
    # Besides its digits, a line has two words, two lone spaces and two marks.
    assert digits + 6 * (len(lines) - 2) > 1000


@pytest.mark.parametrize(
    ("rule", "name", "kind"),
    [
        ({"when": "France", "say": ""}, "english", "empty"),
        ({"when": "France", "say": "Paris ", "repeat": 99}, "english", "looping"),
        ({"when": "France", "say": "?", "repeat": 99}, "english", "looping"),
        ({"when": "France", "say": "Parish"}, "english", "wrong"),
        ({"when": "France", "say": f"Paris. {BREAD}"}, "english", "runaway"),
        ({"when": "首都", "say": "南京。"}, "chinese", "wrong"),
        ({"when": "my cat called", "say": "You have not told me."}, "recall", "forgetful"),
        ({"when": "password", "say": "kg"}, "long-prompt", "loses long prompts"),
        ({"when": HEARD, "say": "There is no audio.", "once": True}, "spoken-clip", "deaf"),
        ({"when": HEARD_LONG, "say": "It is quiet."}, "long-clip", "deaf to long clips"),
        ({"when": "lighthouse", "say": STORY, "speech": "silent"}, "long-speech", "silent speech"),
        ({"when": SEEN, "say": "41720"}, "table", "blind"),
        ({"when": "朗读", "say": "Good day.", "speech": "silent"}, "speech", "silent speech"),
        ({"when": "朗读", "say": "Good day.", "speech": "nan"}, "speech", "non-finite speech"),
        ({"when": "朗读", "say": "Good day.", "speech": "short"}, "speech", "speech too short"),
        ({"when": "朗读", "say": "Good day.", "speech": "none"}, "speech", "no speech"),
        ({"when": "bread", "say": "Bake", "tokens_per_second": 5}, "speed", "slow"),
        ({"when": "France", "then": "crash", "once": True}, "english", "crash"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_damage_is_named_and_spoils_nothing_else(served, target, rule, name, kind):
    served.script(rule, *RIGHT)
    report = check(target, None, None, quiet)
    assert (damages(report), report["passed"]) == ({name: kind}, False)


def test_an_input_that_always_crashes_is_named_and_spoils_nothing_else(tmp_path):
    # A server of its own, since it refuses that input from then on.
    with start_serve(tmp_path) as served:
        served.script({"when": "France", "then": "crash"}, *RIGHT)
        target = Target.reach(Server(served.url))
        report = check(target, None, 0, quiet)
        again = check(target, probes.known_answers()[:1], None, quiet)
    assert (damages(report), report["passed"]) == ({"english": "crash"}, False)
    assert damages(again) == {"english": "crash"}


def test_a_hung_engine_is_named(tmp_path):
    with start_serve(tmp_path, "--stall-timeout", "1") as served:
        served.script({"when": "France", "say": "Paris", "then": "hang-after-text"})
        report = check(Target.reach(Server(served.url)), probes.known_answers()[:1], None, quiet)
    assert damages(report) == {"english": "stalled"}


def test_what_a_server_lacks_is_skipped_and_not_passed(target):
    target.status |= {"speech": False, "vision": False}
    cases = check(target, None, None, quiet)["cases"]
    assert [case["name"] for case in cases if case["status"] == "skipped"] == [
        "table",
        "speech",
        "long-speech",
    ]


def test_speech_that_the_server_found_broken_fails(tmp_path):
    with start_serve(tmp_path, env={"OMNI_SIMULATOR_FAULT": "vocoder-fails"}) as served:
        served.script(*RIGHT)
        report = check(Target.reach(Server(served.url)), None, None, quiet)
    assert damages(report) == {"speech": "no speech", "long-speech": "no speech"}
    assert "did not load" in report["cases"][-1]["detail"]


def test_a_short_story_proves_nothing_about_long_speech(served, target):
    served.script({"when": "lighthouse", "say": "He slept."}, *RIGHT)
    assert check(target, None, None, quiet)["cases"][-1]["status"] == "skipped"


def test_both_clips_reach_one_session_and_a_miss_of_the_second_is_named(served, target):
    served.script({"when": HEARD, "say": "The yellow"})
    report = check(target, probes.hard_listening()[:1], None, quiet)
    assert damages(report) == {"two-clips": "deaf to a second clip"}
    heard = [part["seconds"] for part in served.journal()[-1]["context"] if part["kind"] == "audio"]
    assert heard == pytest.approx([1, 3.6], abs=0.1)


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("degenerate_output", "looping"), ("speech_incomplete", "speech incomplete")],
)
def test_a_reply_with_the_servers_warning_is_damaged(target, monkeypatch, reason, kind):
    timed = timing.ask(target, probes.SPEECH)
    assert not (faults.in_text(timed) or faults.in_speech(timed))
    timed.done = replace(timed.done, warnings=(Notice(reason, "Told."),))
    assert (faults.in_text(timed) or faults.in_speech(timed)) == faults.AnswerFault(kind, "Told.")
    monkeypatch.setattr(timing, "ask", lambda *_, **__: timed)
    with pytest.raises(EngineError, match="Told"):
        timing.measure_reply(target, probes.SPEECH)


def test_equal_answers_agree_and_an_unknown_temperature_is_told(target, reference, bare):
    report = check_against(target, reference({"when": "France", "say": "paris"}), None, quiet)
    assert (damages(report), report["passed"]) == ({}, True)
    assert {(case["cer"], case["wer"]) for case in report["cases"]} == {(0, 0)}
    (warning,) = report["warnings"]
    assert warning.startswith(f"{bare.url} is not known to run at temperature 0")


def test_one_wrong_letter_fails_and_is_shown(served, target, reference):
    wrong = "The yellow train leaves the nation before breakfast."
    served.script({"when": HEARD, "say": wrong, "once": True}, *RIGHT)
    report = check_against(target, reference(), None, quiet)
    assert damages(report) == {"spoken-clip": "differs"}
    (case,) = (case for case in report["cases"] if case["damage"])
    assert (case["cer"], case["wer"]) == (2 / 45, 1 / 8)
    assert case["first_difference"]["position"] == len("the yellow train leaves the ")


@pytest.mark.parametrize(("ours", "kind"), [("", "empty"), ("Paris", "bad reference")])
def test_an_empty_reference_matches_nothing(served, target, reference, ours, kind):
    served.script({"say": ours})
    report = check_against(target, reference({"say": ""}), probes.known_answers()[:1], quiet)
    assert damages(report) == {"english": kind}


def test_a_users_text_stays_text_in_the_page_and_the_terminal(served, reference, tmp_path):
    name = "<script>[red]\x1b[2J"
    (tmp_path / "cases.jsonl").write_text(json.dumps({"name": name, "prompt": "<b>Hi</b>"}))
    arguments = ["--cases", tmp_path / "cases.jsonl", "--output", tmp_path / "run.json"]
    result = served.cli("check", "--against", reference().url, *arguments)
    page = (tmp_path / "run.html").read_text()
    assert result.returncode == 0, result.stdout
    assert "<script>[red] [2J" in result.stdout
    assert "&lt;script&gt;" in page and "&lt;b&gt;Hi" in page and "<svg" in page
    assert not any(mark in page for mark in ("<script", "<b>", "src=", "href="))


def test_no_server_is_an_error_and_not_a_verdict():
    result = run_cli("check", "--url", f"127.0.0.1:{free_port()}")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Cannot connect" in result.stderr
