"""`usage`, and the limits of `keys`, on the committed files."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from omni_ascend.cli.key_limits import read_expiry, read_tokens
from omni_ascend.cli.main import cli
from omni_ascend.errors import OmniError, UsageError
from omni_ascend.settings.keys import keys_path, read_keys
from omni_ascend.support.files import NewerFormatError, read_record

RELEASED = Path(__file__).parents[1] / "released"


def run(*words):
    return CliRunner().invoke(cli, words, catch_exceptions=False)


def test_the_first_store_opens_whole(home):
    shutil.copy(RELEASED / "version_1/usage.sqlite3", home)
    assert run("usage").stdout.splitlines() == [
        "day         key    turns  tokens in  tokens out  audio in (s)  audio out (s)  engine (s)",
        "2026-12-28  -          1         20          10           0.0            0.0         0.5",
        "2026-12-28  alice     12      4,800       1,500          61.5           30.0        42.0",
        "2026-12-29  alice      3        700         200           0.0            4.5         6.5",
        "2026-12-29  小王       2         90          40           8.0            0.0         1.5",
        "total       alice     15      5,500       1,700          61.5           34.5        48.5",
        "total       小王       2         90          40           8.0            0.0         1.5",
        "total       -          1         20          10           0.0            0.0         0.5",
    ]
    counts = {"key": "alice", "turns": 3, "prompt_tokens": 700, "completion_tokens": 200}
    counts |= {"audio_in_seconds": 0, "audio_out_seconds": 4.5, "engine_seconds": 6.5}
    found = json.loads(run("usage", "--json", "--key", "Alice", "--since", "2026-12-29").stdout)
    assert found == {"version": 1, "days": [{"day": "2026-12-29", **counts}], "totals": [counts]}
    first_day = json.loads(run("usage", "--json", "--until", "2026-12-28").stdout)
    assert [row["key"] for row in first_day["days"]] == [None, "alice"]


def test_a_home_without_counts_says_so_and_gains_no_file(home):
    assert "Nothing has been counted" in run("usage").stderr
    assert json.loads(run("usage", "--json").stdout)["days"] == []
    assert not list(home.glob("usage*"))
    with pytest.raises(UsageError, match="later than"):
        run("usage", "--since", "2027-01-02", "--until", "2027-01-01")


def test_the_first_keys_with_limits_open_whole(home):
    shutil.copy(RELEASED / "version_2/keys.json", home)
    listed = json.loads(run("keys", "list", "--json").stdout)
    assert [(key["name"], key["tokens_per_day"], key["expires"]) for key in listed] == [
        ("alice", 200_000, "2126-01-31T23:59:59+08:00"),
        ("guest", None, "2026-01-31T23:59:59+08:00"),
        ("监控", None, None),
    ]
    shown = run("keys", "list").stdout
    assert "alice  200,000 tokens a day  expires at 2126-01-31T23:59:59+08:00\n" in shown
    assert "guest  expired at 2026-01-31" in shown


def test_an_older_release_opens_the_keys_only_while_none_has_a_limit(home):
    shutil.copy(RELEASED / "version_1/keys.json", home)
    before = json.loads(keys_path(home).read_text())
    for flag, value in (("--tokens-per-day", "5"), ("--expires", "30d")):
        run("keys", "set", "alice", flag, value)
        with pytest.raises(NewerFormatError):
            read_record(keys_path(home), 1, "key file")
    assert read_keys(home)[0].tokens_per_day == 5
    run("keys", "set", "alice", "--tokens-per-day", "unlimited")
    assert json.loads(keys_path(home).read_text())["version"] == 2
    run("keys", "set", "ALICE", "--expires", "never")
    assert read_record(keys_path(home), 1, "key file") == before


def test_a_wrong_limit_changes_nothing(home):
    with pytest.raises(UsageError, match="--expires cannot be 'soon'"):
        run("keys", "add", "alice", "--expires", "soon")
    with pytest.raises(UsageError, match="nothing to change"):
        run("keys", "set", "alice")
    with pytest.raises(OmniError, match="no key named"):
        run("keys", "set", "alice", "--expires", "1d")
    assert not keys_path(home).exists()


def test_an_edited_expiry_without_its_zone_is_named(home):
    text = (RELEASED / "version_2/keys.json").read_text()
    keys_path(home).write_text(text.replace("+08:00", ""))
    with pytest.raises(OmniError, match="lacks its zone"):
        read_keys(home)


def test_limits_as_people_type_them():
    assert {read_tokens(text) for text in ("1000000", "1,000,000", " 1_000_000")} == {10**6}
    assert read_expiry("2027-01-31") == datetime(2027, 1, 31, 23, 59, 59).astimezone()
    assert read_expiry("2027-01-31 18:00") == datetime(2027, 1, 31, 18).astimezone()
    assert read_expiry("2027-01-31T10:00Z") == datetime(2027, 1, 31, 10, tzinfo=UTC)
    earliest = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=48)
    assert earliest <= read_expiry("2d") <= read_expiry("48H") < earliest + timedelta(minutes=5)


@pytest.mark.parametrize("text", ["", "0", "-5", "1,5", "1.5", "30", "9" * 20 + "d", "2027-02-30"])
def test_a_limit_that_could_mean_anything_is_refused(text):
    with pytest.raises(UsageError):
        read_expiry(text)
    if text != "30":
        with pytest.raises(UsageError):
            read_tokens(text)
