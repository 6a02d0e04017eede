import codecs
from pathlib import Path

import pytest

from omni_ascend.errors import UsageError
from omni_ascend.settings import load_settings
from omni_ascend.settings.home import home_folder
from omni_ascend.support.addresses import base_url


def test_a_flag_beats_a_variable_beats_the_file_beats_the_default(home, monkeypatch):
    assert load_settings().port == 28099
    (home / "config.toml").write_text("port = 1")
    assert load_settings().port == 1
    monkeypatch.setenv("OMNI_ASCEND_PORT", "2")
    assert load_settings({"port": None}).port == 2
    assert load_settings({"port": 0}).port == 0


@pytest.mark.parametrize(
    ("data_home", "parent"),
    [("/data", "/data"), ("", "/home/me/.local/share"), ("data", "/home/me/.local/share")],
)
def test_the_default_home_is_among_the_users_data(monkeypatch, data_home, parent):
    monkeypatch.delenv("OMNI_ASCEND_HOME")
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("XDG_DATA_HOME", data_home)
    assert home_folder() == Path(parent, "omni-ascend")


def test_a_kubernetes_service_link_is_not_a_setting(monkeypatch):
    monkeypatch.setenv("OMNI_ASCEND_PORT", "tcp://127.0.0.1:80")
    assert load_settings().port == 28099


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_the_file_as_people_type_it(home, encoding):
    text = (
        '# 配置文件\r\nversion = 1\r\nModel-Dir = "模型"\r\nport = "9"\r\nhub = "HuggingFace"\r\n'
    )
    text += 'media_root = "/data"\r\nno_auth = true\r\ndevices = [0, 1]\r\n'
    (home / "config.toml").write_bytes(codecs.encode(text, encoding))
    settings = load_settings()
    assert (settings.models, settings.port, settings.hub) == (home / "模型", 9, "huggingface")
    assert (settings.media_root, settings.no_auth, settings.devices) == (
        (Path("/data"),),
        True,
        "0,1",
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("prot = 1", "Did you mean port?"),
        ("[serve]\nport = 1", "remove the line [serve]"),
        ("port = 70000", "at most 65535"),
        ("port = 1.5", "whole number"),
        ("max_wait = nan", "at least"),
        ("variant = F16", "line 1"),
        ('no_auth = "maybe"', "true or false"),
        ("port = 1\nPORT = 2", "twice"),
        ("api_key = 0x10", "in quotes"),
        ("version = 2", "Upgrade"),
        ('version = "2"', "Upgrade"),
        ('version = "0.1.0"', "Write version = 1"),
        ("version = 0", "Write version = 1"),
        ("port = 1\nvariant = “F16”", "line 2 has “ (left double quotation mark)"),
        ("port ＝ 1", "fullwidth equals sign"),
        ("devices = [0，1]", "fullwidth comma"),
    ],
)
def test_mistakes_in_the_file_are_named(home, text, named):
    (home / "config.toml").write_text(text)
    with pytest.raises(UsageError) as caught:
        load_settings()
    assert named in str(caught.value)
    assert "config.toml" in str(caught.value)


@pytest.mark.parametrize("written", ["h:1", "http://h:1/", "ws://h:1/backend", "http://h:1/v1/"])
def test_ways_to_write_an_address(written):
    assert base_url(written) == "http://h:1"


@pytest.mark.parametrize("written", ["ftp://h", "http://", "h:port", "http://[::1"])
def test_what_is_no_address(written):
    with pytest.raises(UsageError):
        base_url(written)


@pytest.mark.parametrize("version", ["1", '"1"', "1.0", "'1.0'"])
def test_the_version_however_it_is_written(home, version):
    (home / "config.toml").write_text(f"version = {version}\nport = 9\n")
    assert load_settings().port == 9


@pytest.mark.parametrize("space", ["\u00a0", "\u3000", "\u202f", "\u200b"])
def test_odd_spaces_count_as_plain_ones_except_in_a_value(home, space):
    text = f"# it's “mine”\n{space}port{space}={space}9{space}\nmodel_dir ={space}'模{space}型'\n"
    (home / "config.toml").write_text(text)
    assert (load_settings().port, load_settings().models) == (9, home / f"模{space}型")
