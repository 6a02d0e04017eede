import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
import soundfile

from omni_ascend import AsyncClient, Client, OmniError, RefusedError, UsageError
from omni_ascend.evaluation.check.probes import drawn_table
from tests.support import samples
from tests.support.environment import CLI, PATIENCE, free_port, run_cli, wait_until
from tests.support.serving import start_serve

ECHO = {"when": r"say (\w+)", "say": r"\1", "bare": True}


@pytest.fixture(scope="module")
def two_engines(tmp_path_factory):
    with start_serve(tmp_path_factory.mktemp("batch"), "--replicas", 2) as served:
        yield served


@pytest.fixture
def served(two_engines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_engines.script(ECHO)
    two_engines.wait_for()
    return two_engines


def saying(*words, **fields):
    return [{"name": word, "prompt": f"say {word}", **fields} for word in words]


def write(cases):
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    return "cases.jsonl"


def lines(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def run(server, cases, **options):
    results = Client(server.url).batch(cases, output="out.jsonl", **options)
    return {result.name: result for result in results}


def test_cases_are_answered_on_every_engine_and_scored(served):
    soundfile.write("a.wav", samples.tone(1), 16_000)
    cases = [
        *saying("cat", "dog", expected=["cat", "猫"], match="exact"),
        *saying("abcx", audio="a.wav", expected="abcd"),
        *saying(*"uvwxyz"),
    ]
    before = len(served.journal())
    result = run_cli("batch", write(cases), "-o", "out.jsonl", "--url", served.url)
    assert result.returncode == 0, result.stderr
    assert '  dog: expected ["cat", "猫"], got "dog"' in result.stdout
    assert "Accuracy: 33.3% (1 of 3)" in result.stdout
    assert "Character error rate: 25.0% (1 of 4)" in result.stdout
    assert sorted(line["text"] for line in lines()) == sorted(case["name"] for case in cases)
    assert all(line["usage"]["prompt_tokens"] and line["warnings"] == [] for line in lines())
    assert len({entry["pid"] for entry in served.journal()[before:]}) == 2


def test_one_question_about_a_folder_of_any_files(served):
    served.script()
    Path("in/.hidden").mkdir(parents=True)
    Path("in/.hidden/x").touch()
    Path(os.fsdecode("in/表.jpg".encode("gbk"))).write_bytes(drawn_table().jpeg)
    soundfile.write("in/b.wav", samples.tone(1), 16_000)
    Path("in/c.txt").write_text("Plain words.")
    Path("in/d.mp4").write_bytes(samples.video_bytes(2, fps=1))
    Path("in/e.png").write_bytes(b"\x89PNG and no more")
    result = run_cli("batch", "-p", "What is it?", "in", "--url", served.url)
    found = {
        Path(line["name"]).suffix: line for line in map(json.loads, result.stdout.splitlines())
    }
    assert (result.returncode, len(found)) == (1, 5), result.stderr
    assert found[".png"]["error"]["reason"] == "invalid_media"
    for suffix, word in {
        ".jpg": "image",
        ".wav": "440 Hz",
        ".txt": "Plain",
        ".mp4": "image",
    }.items():
        assert word in found[suffix]["text"]


def test_all_bad_lines_are_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [*saying("a"), *saying("b", image="gone.png"), {"promt": "x"}]
    with pytest.raises(RefusedError, match=r"(?s)line 2: gone.png does not.*line 3: promt"):
        run(Client(f"127.0.0.1:{free_port()}"), write(cases))
    with pytest.raises(RefusedError, match="not a valid JSON Schema"):
        run(Client(f"127.0.0.1:{free_port()}"), saying("a"), schema={"type": 5})
    assert not Path("out.jsonl").exists()


def test_a_schema_holds_each_answer(served):
    served.script({"when": "good", "say": '{"pet": "cat"}', "bare": True}, {"say": "No."})
    schema = {"type": "object", "required": ["pet"]}
    results = run(served, saying("good", "bad", expected={"pet": "cat"}), schema=schema)
    assert (results["good"].json, results["good"].correct) == ({"pet": "cat"}, True)
    assert (results["bad"].error.reason, results["bad"].correct) == ("invalid_json_reply", False)


def test_a_second_run_asks_only_what_failed_or_changed(served):
    Path("bad.png").write_bytes(b"\x89PNG and no more")
    failing = saying("failed", image="bad.png")
    first = run(served, [*saying("kept", "changed", "other", expected="x"), *failing])
    assert first["failed"].error and not first["kept"].correct
    with Path("out.jsonl").open("a") as file:
        file.write('{"name": "to')
    Path("bad.png").write_bytes(drawn_table().jpeg)
    before = len(served.journal())
    cases = [*saying("kept", expected="kept"), *saying("changed", system="New."), *failing]
    second = run(served, cases)
    assert len(served.journal()) - before == 2
    assert [name for name, result in second.items() if result.resumed] == ["kept"]
    assert second["kept"].correct and second["kept"].usage == first["kept"].usage
    found = {line["name"]: line for line in lines()}
    assert (len(lines()), found["kept"]["correct"], found["failed"]["text"]) == (4, True, "failed")


def test_cases_that_are_alike_get_a_line_each(served):
    for count in (2, 3):
        results = list(Client(served.url).batch(saying("a") * count, output="out.jsonl"))
        assert len(results) == len(lines()) == count
    assert [result.resumed for result in results] == [True, True, False]


@pytest.mark.parametrize("text", ["My notes\n", '{"name": "mine"}', '{"version": 2, "key": ""}\n'])
def test_another_file_is_not_overwritten(served, text):
    Path("out.jsonl").write_text(text)
    with pytest.raises(OmniError, match=r"other than a batch|has format 2"):
        run(served, saying("a"))
    assert Path("out.jsonl").read_text() == text


def test_after_a_kill_only_what_was_in_flight_is_asked_again(served):
    served.script(
        {"when": "say slow", "say": "la di da ", "repeat": 9, "tokens_per_second": 2}, ECHO
    )
    cases = write(saying("slow", *map(str, range(8))))
    command = [*CLI, "batch", cases, "-o", "out.jsonl", "--url", served.url]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: Path("out.jsonl").exists() and len(lines()) == 8, "the quick ones")
            with pytest.raises(OmniError, match="Another batch"):
                run(served, cases)
        finally:
            process.kill()
    served.script(ECHO)
    assert [name for name, result in run(served, cases).items() if not result.resumed] == ["slow"]
    assert len(lines()) == 9
    assert not list(Path().glob(".*.lock"))


def test_a_restart_loses_no_case(tmp_path):
    port, names = free_port(), list(map(str, range(30)))
    results = Client(f"127.0.0.1:{port}").batch(saying(*names))
    with start_serve(tmp_path / "old", "--port", port) as old:
        old.script(ECHO)
        done = [next(results) for _ in range(3)]
        old.process.terminate()
        old.exit_code()
    with start_serve(tmp_path / "new", "--port", port, env={"OMNI_SIMULATOR_LOAD_SECONDS": 1}):
        done += results
    assert sorted(result.name for result in done if not result.error) == sorted(names)


def test_a_wrong_key_ends_the_batch_rather_than_each_case(tmp_path):
    with start_serve(tmp_path, "--api-key", "right-key-0123456789") as served:
        results = Client(served.url, api_key="wrong", timeout=60 * PATIENCE).batch(
            saying("a"), jobs=1
        )
        with pytest.raises(OmniError) as refusal:
            next(results)
    assert refusal.value.reason == "invalid_api_key"


def test_the_async_client_runs_a_batch(served):
    async def texts():
        async with AsyncClient(served.url) as client:
            return {result.text async for result in client.batch(saying("a", "b"))}

    assert asyncio.run(texts()) == {"a", "b"}
    with pytest.raises(UsageError, match="legacy"):
        Client(served.url, protocol="legacy").batch(saying("a"))
