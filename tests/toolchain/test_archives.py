import io
import shutil
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler

import pytest

from omni_ascend.errors import OmniError, UsageError
from omni_ascend.settings import load_settings
from omni_ascend.toolchain.sources import name_source
from tests.support.cmake_project import commit_project, git, write_project


def source(location, **flags):
    return name_source(load_settings({"source": location, **flags}))


def packed(folder, greeting, kind="gztar"):
    write_project(folder / "tree/omni", greeting)
    return shutil.make_archive(folder / "omni", kind, folder / "tree")


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_an_archive_made_by_git_tells_its_commit(kind, tmp_path, reporter):
    commit = commit_project(tmp_path / "origin")
    git(tmp_path / "origin", "archive", "--prefix=omni/", "-o", tmp_path / f"a.{kind}", "HEAD")
    archive = source(tmp_path / f"a.{kind}")
    assert archive.prepare(reporter).commit == archive.prepare(reporter).commit == commit
    assert (archive.folder / "CMakeLists.txt").is_file()
    assert len(reporter.messages) == 1


@pytest.mark.parametrize("kind", ["xztar", "zip"])
def test_a_replaced_archive_is_unpacked_again(kind, tmp_path, reporter):
    for greeting in ("first", "the second"):
        archive = source(packed(tmp_path, greeting, kind))
        archive.prepare(reporter)
        assert greeting in (archive.folder / "greeting.cpp").read_text()


def test_a_url_is_downloaded_only_when_it_changed(tmp_path, reporter, web_server):
    packed(tmp_path, "remote")
    sent = []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["If-None-Match"] == '"1"'
            sent.append(404 if "absent" in self.path else 304 if known else 200)
            self.send_response(sent[-1])
            self.send_header("ETag", '"1"')
            self.end_headers()
            if sent[-1] == 200:
                self.wfile.write((tmp_path / "omni.tar.gz").read_bytes())

    url = web_server(Server)
    archive = source(f"{url}/omni.tar.gz?token=secret")
    for _ in range(2):
        archive.prepare(reporter)
    assert "remote" in (archive.folder / "greeting.cpp").read_text()
    assert sent == [200, 304]
    assert "secret" not in str(reporter.messages)
    with pytest.raises(OmniError, match="404"):
        source(f"{url}/absent.zip").prepare(reporter)


@pytest.mark.parametrize(
    "entries",
    [
        {"../../../../escaped": None},
        {"{outside}/escaped": None},
        {"link": "{outside}", "link/escaped": None},
        {"here": ".", "here/up": "..", "up/escaped": None},
        {"link": "{outside}"},
    ],
)
def test_a_tar_cannot_lead_outside(entries, tmp_path, reporter, home):
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        for name, link in {"CMakeLists.txt": None, **entries}.items():
            entry = tarfile.TarInfo(name.format(outside=tmp_path))
            if link:
                entry.type, entry.linkname = tarfile.SYMTYPE, link.format(outside=tmp_path)
            tar.addfile(entry, io.BytesIO())
    with pytest.raises(OmniError, match="outside"):
        source(tmp_path / "bad.tar").prepare(reporter)
    assert not list(home.parent.rglob("escaped"))


def test_a_zip_cannot_lead_outside(tmp_path, reporter):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as zipped:
        zipped.writestr("..\\escaped", "")
    with pytest.raises(OmniError, match="outside"):
        source(tmp_path / "bad.zip").prepare(reporter)


@pytest.mark.parametrize("kept", [0, 20, 0.6])
def test_a_cut_archive_is_named(kept, tmp_path, reporter):
    path = tmp_path / "omni.tar.gz"
    packed(tmp_path, "cut")
    data = path.read_bytes()
    path.write_bytes(data[: int(kept * len(data)) if kept < 1 else kept])
    with pytest.raises(OmniError, match=r"omni\.tar\.gz is damaged"):
        source(path).prepare(reporter)


def test_an_archive_has_no_refs(tmp_path):
    with pytest.raises(UsageError, match="--ref"):
        source(packed(tmp_path, "any"), ref="main")


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_links_and_programs_survive_with_the_present_time(kind, tmp_path, reporter):
    origin = tmp_path / "origin"
    commit_project(origin)
    (origin / "link").symlink_to("CMakeLists.txt")
    (origin / "run.sh").touch(0o755)
    (origin / "._greeting.cpp").touch()
    git(origin, "add", "--all")
    tree = git(origin, "write-tree").strip()
    git(origin, "archive", "-o", tmp_path / f"a.{kind}", tree)
    archive = source(tmp_path / f"a.{kind}")
    archive.prepare(reporter)
    assert (archive.folder / "link").readlink().name == "CMakeLists.txt"
    program = (archive.folder / "run.sh").stat()
    assert program.st_mode & 0o100
    assert program.st_mtime >= (tmp_path / f"a.{kind}").stat().st_mtime
    assert not (archive.folder / "._greeting.cpp").exists()


def test_a_python_without_the_tar_filter_says_what_to_do(tmp_path, reporter, monkeypatch):
    archive = source(packed(tmp_path, "any"))
    monkeypatch.delattr(tarfile, "data_filter")
    with pytest.raises(OmniError, match=r"needs Python 3\.11\.4"):
        archive.prepare(reporter)
