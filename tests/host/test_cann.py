import os
import shutil

import pytest

from omni_ascend.errors import OmniError
from omni_ascend.host.cann import environment as cann_environment
from omni_ascend.host.cann.toolkits import Toolkit, find_toolkit, find_toolkits, toolkit_environment
from tests.support.fake_host import dies


def sourcing(host, script):
    home = host.add_toolkit()
    (home / "set_env.sh").write_text(script)
    return toolkit_environment(find_toolkit())


def test_the_remains_of_an_uninstalled_toolkit_do_not_count(host):
    host.write("usr/local/Ascend/cann-8.5.0/install.log")
    (host.root / "usr/local/Ascend/cann").symlink_to("cann-9.0.0")
    assert (find_toolkits(), find_toolkit()) == ([], None)


def test_versions_side_by_side_are_listed_once_and_newest_first(host):
    versions = ["10.0.0", "9.1.0", "9.1.0-beta.3", "8.5.0", "8.0.0", "8.0.RC3", "8.0.RC3.alpha1"]
    for position, version in enumerate(versions):
        host.add_toolkit(version, user=position % 2 == 1)
    assert [toolkit.version for toolkit in find_toolkits()] == versions


def test_a_latest_folder_of_links_is_not_a_second_toolkit(host):
    home = host.add_toolkit("8.2.RC1", default=False)
    latest = home.with_name("latest")
    latest.mkdir()
    for entry in home.iterdir():
        (latest / entry.name).symlink_to(entry)
    assert find_toolkits() == [Toolkit(latest, "8.2.RC1", home.with_name("set_env.sh"), True)]
    assert toolkit_environment(find_toolkit())["LD_LIBRARY_PATH"] == f"{latest}/lib64"


def test_the_order_of_preference(host, monkeypatch):
    newest = host.add_toolkit("9.1.0", user=True, default=False)
    older = host.add_toolkit("9.0.0", default=False)
    assert find_toolkit().home == newest
    linked = host.add_toolkit("8.3.RC2")
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(host.root / "removed"))
    assert find_toolkit().home == linked
    monkeypatch.setenv("ASCEND_HOME_PATH", str(older))
    assert find_toolkit().home == older
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(newest))
    assert find_toolkit().home == newest
    assert find_toolkit(linked).home == linked


def test_a_chosen_folder_may_be_empty_but_must_exist(host, tmp_path):
    with pytest.raises(OmniError, match="does not exist"):
        find_toolkit(tmp_path / "cann")
    toolkit = find_toolkit(host.user_home)
    assert toolkit == Toolkit(host.user_home, None, None, False)
    assert toolkit_environment(toolkit)["ASCEND_TOOLKIT_HOME"] == str(host.user_home)


def test_the_folder_above_a_toolkit_leads_to_it(host):
    home = host.add_toolkit("8.3.RC2")
    assert find_toolkit(home.parent).home.resolve() == home


def test_without_its_version_file_or_operators(host):
    shutil.rmtree(host.add_toolkit("9.1.0-beta.3", operators=False) / "aarch64-linux")
    toolkit = find_toolkit()
    assert (toolkit.version, toolkit.has_operators) == ("9.1.0-beta.3", False)


def test_the_environment_has_one_toolkit_and_the_driver(host, monkeypatch):
    host.add_npus(dies())
    old, new = host.add_toolkit("8.3.RC2"), host.add_toolkit("9.1.0")
    libraries = [f"{old.parent}/latest/lib64", "/mine", f"{new}/aarch64-linux/devlib", ""]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join([*libraries, "/gone/cann-8.5.0/lib64"]))
    monkeypatch.setenv("PYTHONPATH", f"{old}/python:/my/python")
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(old))
    monkeypatch.setenv("ASCEND_AICPU_PATH", str(old))
    monkeypatch.setenv("NOTE", "two\nlines=\udcff")
    before = dict(os.environ)
    environment = toolkit_environment(find_toolkit(new))
    driver = host.root / "usr/local/Ascend/driver/lib64"
    assert environment == {
        name: value for name, value in before.items() if name != "ASCEND_AICPU_PATH"
    } | {
        "ASCEND_TOOLKIT_HOME": str(new),
        "ASCEND_HOME_PATH": str(new),
        "ASCEND_OPP_PATH": f"{new}/opp",
        "PATH": f"{new}/bin:{host.bin}",
        "PYTHONPATH": "/my/python",
        "LD_LIBRARY_PATH": f"{new}/lib64:/mine:{driver}:{driver}/common:{driver}/driver",
    }
    assert os.environ == before


def test_a_script_shared_between_versions_serves_the_chosen_one(host):
    chosen = host.add_toolkit("8.0.0")
    host.add_toolkit("8.3.RC2")
    environment = toolkit_environment(find_toolkit(chosen))
    assert environment["LD_LIBRARY_PATH"] == f"{chosen}/lib64"
    assert environment["ASCEND_OPP_PATH"] == f"{chosen}/opp"


def test_a_wrong_inherited_home_does_not_cost_the_paths_under_it(host, monkeypatch):
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(host.root))
    environment = toolkit_environment(find_toolkit(host.add_toolkit()))
    assert str(host.bin) in environment["PATH"].split(":")


@pytest.mark.parametrize(
    "script",
    [
        'echo noise; echo more >&2; export SEEN="$#"',
        "set -eux; export SEEN=0",
        "export SEEN=0 PATH=/nowhere; cd /",
        "export SEEN=0; read answer; [ -d /nowhere ]",
    ],
)
def test_untidy_scripts_are_captured(host, script):
    environment = sourcing(host, script)
    assert environment["SEEN"] == "0"
    assert environment.get("PWD") == os.environ.get("PWD")


@pytest.mark.parametrize("script", ["echo broken; exit 0", "echo broken; return 1", "broken ) ("])
def test_a_failing_script_is_quoted_without_the_environment(host, monkeypatch, script):
    monkeypatch.setenv("A_TOKEN", "secret")
    with pytest.raises(OmniError, match="broken") as raised:
        sourcing(host, script)
    assert raised.value.reason == "set_env_failed"
    assert "secret" not in str(raised.value)


def test_a_hanging_script_is_given_up(host, monkeypatch):
    monkeypatch.setattr(cann_environment, "SOURCE_SECONDS", 0.2)
    with pytest.raises(OmniError, match="did not finish"):
        sourcing(host, "/bin/sleep 600")
