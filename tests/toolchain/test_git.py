import socket
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler

import pytest

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.settings import load_settings
from omni_ascend.toolchain import git as fetching
from omni_ascend.toolchain.projects import PROJECTS, TEXT_ENGINE
from omni_ascend.toolchain.sources import name_source
from tests.support.cmake_project import commit_project, git, set_greeting


@pytest.fixture
def origin(tmp_path):
    return tmp_path / "origin"


@pytest.fixture
def commits(origin):
    return [commit_project(origin, greeting) for greeting in ("first", "second", "third")]


def source(address, ref=None, *mirrors):
    return name_source(load_settings({"source": address, "ref": ref, "mirror": mirrors}))


def test_a_full_hash_is_fetched_shallowly_and_once(origin, commits, reporter):
    wanted = source(origin.as_uri(), commits[1])
    assert wanted.prepare(reporter).commit == commits[1]
    assert git(wanted.folder, "rev-list", "--count", "HEAD") == "1"
    origin.rename(origin.with_name("gone"))
    assert wanted.prepare(reporter).commit == commits[1]


def test_a_branch_is_followed(origin, commits, reporter):
    wanted = source(origin.as_uri(), "main")
    assert wanted.prepare(reporter).commit == commits[2]
    newer = commit_project(origin, "fourth")
    assert wanted.prepare(reporter).commit == newer


def test_a_ref_of_the_users_checkout_leaves_it_alone(origin, commits, reporter):
    set_greeting(origin, "edited")
    wanted = source(origin, "HEAD~2")
    assert wanted.prepare(reporter).commit == commits[0]
    assert "first" in (wanted.folder / "greeting.cpp").read_text()
    assert git(origin, "rev-parse", "HEAD") == commits[2]
    assert "edited" in (origin / "greeting.cpp").read_text()


def test_a_short_hash_is_found_on_a_plain_web_server(origin, commits, reporter, web_server):
    git(origin, "update-server-info")
    url = web_server(partial(SimpleHTTPRequestHandler, directory=origin))
    assert source(f"{url}/.git", commits[0][:8]).prepare(reporter).commit == commits[0]


def test_a_bundle_is_a_repository(origin, commits, reporter, tmp_path):
    git(origin, "bundle", "create", tmp_path / "omni.bundle", "main")
    assert source(tmp_path / "omni.bundle", commits[1]).prepare(reporter).commit == commits[1]


def test_a_silent_server_gives_way_to_a_mirror(origin, commits, reporter, monkeypatch):
    monkeypatch.setattr(fetching, "ANSWER_SECONDS", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/omni.git"
        assert source(url, commits[0], str(origin)).prepare(reporter).commit == commits[0]


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.name)
def test_the_pinned_commit_comes_from_a_public_mirror(tmp_path, reporter, project):
    assert project.mirrors[2].endswith(f"/{project.name}.git")
    commit = commit_project(tmp_path / "public" / project.mirrors[2].removeprefix("https://"))
    wanted = name_source(load_settings(), replace(project, pinned_commit=commit))
    assert wanted.prepare(reporter).commit == commit


def test_a_missing_text_engine_commit_names_its_own_tag(origin, commits, reporter):
    with pytest.raises(OmniError) as failure:
        name_source(load_settings({"source": origin.as_uri()}), TEXT_ENGINE).prepare(reporter)
    assert ("--ref b9247" in failure.value.fix, "speech" in failure.value.fix) == (True, False)


def test_a_missing_pinned_commit_says_what_to_do(origin, commits, reporter):
    with pytest.raises(OmniError, match="does not have that commit") as failure:
        source(origin.as_uri()).prepare(reporter)
    assert "--ref bench/huawei" in failure.value.fix
    assert "--source" in failure.value.fix


def test_mirrors_are_not_trusted_with_a_branch(origin, commits, reporter, tmp_path):
    with pytest.raises(OmniError, match="only for a full"):
        source((tmp_path / "absent").as_uri(), "main", str(origin)).prepare(reporter)


def test_a_mirror_cannot_pass_off_a_branch_as_the_commit(origin, commits, reporter, tmp_path):
    git(origin, "branch", "a" * 40)
    with pytest.raises(OmniError, match="Cannot get"):
        source((tmp_path / "absent").as_uri(), "a" * 40, str(origin)).prepare(reporter)


def test_own_addresses_go_only_to_mirrors_that_were_asked_for():
    own = "http://me:secret@127.0.0.1:1/fork.git"
    assert source(own).mirrors == ()
    proxied = source(own, None, "http://127.0.0.1:2/").mirrors[0]
    assert proxied == "http://127.0.0.1:2/http://127.0.0.1:1/fork.git"


def test_a_password_is_neither_asked_for_nor_shown(reporter, web_server, host, monkeypatch):
    class Locked(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    asker = host.write("opt/ask", f"#!/bin/sh\ntouch {host.root}/asked\n")
    asker.chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(asker))
    url = web_server(Locked).replace("//", "//secret-token@")
    with pytest.raises(OmniError) as failure:
        source(f"{url}/omni.git").prepare(reporter)
    assert "secret" not in f"{failure.value} {reporter.messages}"
    assert not (host.root / "asked").exists()


@pytest.mark.parametrize("ref", ["--upload-pack=false", "a:b", "+main", "a b"])
def test_a_ref_is_never_an_option(origin, ref):
    with pytest.raises(UsageError, match="--ref"):
        source(origin.as_uri(), ref)


def test_an_address_is_never_an_option(origin, commits, reporter, tmp_path):
    option = f"--upload-pack=touch {tmp_path}/ran"
    with pytest.raises(OmniError, match="does not exist"):
        source(option)
    with pytest.raises(OmniError, match="Cannot get"):
        source(origin.as_uri(), "b" * 40, option).prepare(reporter)
    assert not (tmp_path / "ran").exists()


def test_a_folder_inside_another_repository_has_no_commit(origin, commits, reporter):
    (origin / "tools/CMakeLists.txt").touch()
    assert source(origin / "tools").prepare(reporter).commit is None
    with pytest.raises(UsageError, match="no git checkout"):
        source(origin / "tools", "main")
