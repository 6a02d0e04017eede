"""The commands as a Chinese user meets them."""

import json
import os
import re
from pathlib import Path

import click
import pytest

from omni_ascend.cli.chinese_help import ChineseHelpFormatter
from omni_ascend.cli.columns import width_of, wrapped
from omni_ascend.cli.main import cli, main
from omni_ascend.cli.progress import DownloadDisplay
from omni_ascend.settings import load_settings
from omni_ascend.settings.language import chosen_language
from omni_ascend.translation import is_chinese
from tests.support.environment import free_port, run_cli

CHINESE = {"OMNI_ASCEND_LANGUAGE": "zh"}


@pytest.fixture
def chinese(monkeypatch):
    monkeypatch.setenv("OMNI_ASCEND_LANGUAGE", "zh")
    monkeypatch.setattr(click.Context, "formatter_class", ChineseHelpFormatter)
    is_chinese.cache_clear()
    yield
    is_chinese.cache_clear()


@pytest.fixture
def run(chinese, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    nothing = Path(os.devnull).open()  # noqa: SIM115
    monkeypatch.setattr("sys.stdin", nothing)

    def run(*words):
        monkeypatch.setattr("sys.argv", ["omni-ascend", *words])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, "".join(capsys.readouterr())

    with nothing:
        yield run


@pytest.fixture
def no_choice(monkeypatch):
    for name in ("OMNI_ASCEND_LANGUAGE", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.delenv(name, raising=False)


def english_in(text):
    """Two plain words in a row, outside commands and the names of things."""
    text = re.sub(r"`[^`]*`|omni-ascend( [a-z-]+)*|flash attention", "", text)
    return re.findall(r"(?<![\w./'-])[A-Za-z][a-z]+,? [a-z]{2,}(?![\w/=-]|\.\w)", text)


def command_lines(command=cli, words=()):
    yield words
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from command_lines(command.get_command(None, name), (*words, name))


@pytest.mark.parametrize(
    ("variables", "config", "language"),
    [
        ({}, "", "en"),
        ({"LANG": "zh_CN.UTF-8"}, "", "zh"),
        ({"LANG": "zh_TW.UTF-8"}, "", "zh"),
        ({"LANG": "zh_CN.UTF-8", "LC_ALL": "en_US.UTF-8"}, "", "en"),
        ({"LANG": "en_US.UTF-8", "LC_MESSAGES": "zh_CN"}, "", "zh"),
        ({"LANG": "en_US.UTF-8", "LANGUAGE": "fr:zh_CN:en"}, "", "zh"),
        ({"LC_ALL": "C", "LANGUAGE": "zh_CN"}, "", "en"),
        ({"LANG": "C"}, 'language = "zh"', "zh"),
        ({}, 'port = 1\r\nLanguage\u00a0= "zh-CN" # 中文', "zh"),
        ({}, '# language = "zh"', "en"),
        ({"LANG": "zh_CN.UTF-8"}, 'language = "en"', "en"),
        ({"LANG": "zh_CN.UTF-8"}, 'language = "auto"', "zh"),
        ({"OMNI_ASCEND_LANGUAGE": "en"}, 'language = "zh"', "en"),
        ({"OMNI_ASCEND_LANGUAGE": "ZH"}, "", "zh"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_choice_of_language(no_choice, monkeypatch, home, variables, config, language, encoding):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    (home / "config.toml").write_text(config, encoding)
    assert chosen_language() == language
    assert load_settings().home == home


def test_a_broken_config_is_reported_in_its_own_language(no_choice, home):
    (home / "config.toml").write_text('language = "zh"\nport = \n')
    assert "不是有效的 TOML：值无效（第 2 行，第 8 列）。" in run_cli("status").stderr


def test_an_unknown_language_is_refused(run, home):
    (home / "config.toml").write_text('language = "fr"')
    expected = f"错误：{home}/config.toml 中的 language 的值为 'fr'。\n必须是 auto、en 或 zh。\n"
    assert run("status") == (2, expected)


def test_the_language_of_a_recording_is_another_matter(no_choice):
    result = run_cli("transcribe", "--language", "zh", "--jobs", "0", "a.wav")
    assert "Error: Invalid value for '--jobs'" in result.stderr


def test_a_terminal_that_cannot_show_chinese_gets_english():
    result = run_cli("--help", env=CHINESE | {"PYTHONIOENCODING": "latin-1"})
    assert result.stdout.startswith("Usage:")


def test_english_never_loads_the_catalogue():
    imports = run_cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "omni_ascend.translation" in imports
    assert "translation.catalogue" not in imports


def test_help_is_chinese_and_fits_the_terminal(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    code, text = run("--help")
    assert code == 0
    assert text.startswith("用法：omni-ascend [选项] 命令 [参数]...\n")
    assert "显示本帮助并退出。" in text
    assert max(map(width_of, text.splitlines())) <= 60
    assert run()[1] == text


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_no_help_leaves_english(run, words):
    code, text = run(*words, "--help")
    assert code == 0
    assert english_in(text.partition("\n")[2]) == [], text


def test_lines_break_between_characters_but_not_in_commands_or_before_marks():
    assert wrapped("请运行 `a b c`，然后重试。", 6) == ["请运行", "`a b c`，", "然后重", "试。"]
    assert wrapped("秒数。[默认：无]。", 8) == ["秒数。", "[默认：", "无]。"]


def test_doctor_is_chinese_and_its_json_is_not(run):
    assert re.search(r"^待办    引擎      尚未编译", run("doctor")[1], re.MULTILINE)
    findings = json.loads(run("doctor", "--json")[1])["findings"]
    assert json.dumps(findings, ensure_ascii=False).isascii()


def test_progress(chinese, capsys, monkeypatch):
    monkeypatch.setattr("omni_ascend.cli.progress._LINE_SECONDS", 0)
    display = DownloadDisplay()
    display.begin("Downloading", {"a": 2000, "b": 2000}, {"a": 1000})
    display.update("a", 2000)
    first, second = capsys.readouterr().err.splitlines()
    assert first == "正在下载 2 个文件（共 4.0 kB，已有 1.0 kB）"
    assert re.match("下载[:：] ?50%", second)


def test_a_servers_error_is_shown_in_chinese(home):
    port = free_port()
    started = run_cli(
        "serve", "--simulate", "--detach", "--port", port, "--api-key", "right", env=CHINESE
    )
    try:
        refused = run_cli("chat", "Hi", "--url", f"localhost:{port}", "--api-key", "x", env=CHINESE)
        status = run_cli("status", "--api-key", "right", env=CHINESE)
    finally:
        stopped = run_cli("stop", env=CHINESE)
    assert refused.stderr.startswith("错误：API 密钥缺失或错误。")
    assert "服务已就绪" in started.stderr
    assert english_in(started.stderr + refused.stderr + status.stdout + stopped.stderr) == []
    assert all(log.read_text().isascii() for log in (home / "logs").glob("serve*"))


@pytest.mark.parametrize(
    "line",
    [
        "nonsense",
        "chta",
        "chat --bogus",
        "chat --audoi x",
        "chat --audio",
        "chat --json=1",
        "chat --protocol x",
        "chat --max-tokens 0",
        "chat Hi --url 127.0.0.1:1",
        "chat Hi --url ftp://x",
        "chat Hi --url 127.0.0.1:1 --voice x",
        "chat Hi --url 127.0.0.1:1 --resume text.wav",
        "chat Hi --url 127.0.0.1:1 --speak nowhere/a.wav",
        "status",
        "status extra",
        "restart",
        "logs",
        "serve",
        "serve --port x",
        "serve --port 70000",
        "serve --context 1",
        "serve --simulate --trusted-proxy x",
        "transcribe",
        "transcribe missing.wav empty.wav text.wav . --url 127.0.0.1:1",
        "transcribe text.wav --language klingon1",
        "speak --file empty.wav -o a.wav --url 127.0.0.1:1",
        "download --variant Q9",
        "download --verify",
        "download --lock text.wav",
        "build --preset cpu --source nowhere",
        "build --rollback",
        "keys add 1",
        "keys revoke nobody",
        "voices remove nobody",
        "deploy haproxy",
        "deploy haproxy --node http://127.0.0.1:1",
        "bench --compare text.wav text.wav",
    ],
)
def test_common_failures_leave_no_english(run, tmp_path, line):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("text" * 100)
    code, text = run(*line.split())
    assert code != 0
    assert "错误：" in text
    assert english_in(text) == [], text


@pytest.mark.parametrize("folder", ["01. 会议", "Dr. Who. Free some space. 2"])
@pytest.mark.parametrize(
    "line",
    [
        "transcribe {}/missing --url 127.0.0.1:1",
        "transcribe {}/empty --url 127.0.0.1:1",
        "speak --file {}/empty -o a.wav --url 127.0.0.1:1",
        "chat Hi --url 127.0.0.1:1 --resume {}/text",
        "chat Hi --url 127.0.0.1:1 --speak {}/nowhere/a.wav",
        "download --lock {}/text",
        "build --preset cpu --source {}",
    ],
)
def test_full_stops_in_a_path_change_nothing(run, tmp_path, folder, line):
    def message(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "empty").touch()
        (tmp_path / name / "text").write_text("text" * 100)
        return run(*(word.format(name) for word in line.split()))[1]

    plain = message("0plain")
    assert "0plain" in plain
    assert english_in(plain) == []
    # No space stands between a path that ends in Chinese and the next word.
    assert message(folder).replace(folder, "0plain").replace(" ", "") == plain.replace(" ", "")
