import os
import shutil
from types import SimpleNamespace

import pytest

from omni_ascend.errors import OmniError
from omni_ascend.models import stamps
from omni_ascend.models.download.progress import Progress
from tests.models.weights import AUDIO, FILES, LLM, TOTAL, always, fetch, held

KEPT = 1 << 20


class Stages(Progress):
    def __init__(self):
        self.begun = []

    def begin(self, action, sizes, done):
        self.begun.append((action, list(sizes)))


def place(folder, path, data):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_bytes(data)


@pytest.fixture
def interrupted(hub, folder):
    """Every file but the language model is whole; that has its first megabyte."""
    hub.fault = always(
        lambda call: call.reply(500) if call.span[0] else call.send_file(span=(0, KEPT))
    )
    with pytest.raises(OmniError):
        fetch(hub, folder)
    hub.fault = None
    hub.sent.clear()
    return folder / f"{LLM}.omni-partial"


def test_files_fetched_by_hand_are_hashed_once_and_adopted(hub, folder):
    for path, data in FILES.items():
        place(folder, path, data)
    stages = Stages()
    assert fetch(hub, folder, progress=stages) == fetch(hub, folder, progress=stages) == []
    assert stages.begun == [("Checking", list(FILES))]
    assert not hub.seen


def test_a_file_saved_at_the_top_is_linked_into_place(hub, folder):
    name = AUDIO.removeprefix("audio/")
    place(folder, name, FILES[AUDIO])
    assert AUDIO not in fetch(hub, folder)
    assert held(folder) == FILES | {name: FILES[AUDIO]}


def test_a_change_is_noticed_though_size_and_time_are_restored(hub, folder):
    fetch(hub, folder)
    before = (folder / AUDIO).stat()
    while (folder / AUDIO).stat().st_ctime_ns == before.st_ctime_ns:
        place(folder, AUDIO, bytes(before.st_size))
    os.utime(folder / AUDIO, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fetch(hub, folder) == [AUDIO]
    assert held(folder) == FILES


def test_fresh_files_are_read_once_more_after_a_reboot(hub, folder, monkeypatch):
    fetch(hub, folder)
    stages = Stages()
    for boot in ("second", "third"):
        monkeypatch.setattr(stamps, "_boot", lambda boot=boot: boot)
        fetch(hub, folder, progress=stages)
    assert stages.begun == [("Checking", list(FILES))]


def test_a_users_file_stays_until_its_replacement_is_verified(hub, folder):
    place(folder, AUDIO, b"mine")
    hub.fault = always(lambda call: call.send_file(data=bytes(5000)), AUDIO)
    with pytest.raises(OmniError):
        fetch(hub, folder)
    assert held(folder)[AUDIO] == b"mine"
    hub.fault = None
    assert fetch(hub, folder) == [AUDIO]
    assert held(folder) == FILES


def test_a_failed_download_resumes(hub, folder, interrupted):
    assert fetch(hub, folder) == [LLM]
    assert hub.bytes_sent == len(FILES[LLM]) - KEPT
    assert held(folder) == FILES


@pytest.mark.parametrize(
    "content", [None, b"", bytes(100), bytes(KEPT), bytes(TOTAL)], ids=range(5)
)
def test_a_spoiled_partial_file_is_not_trusted(hub, folder, interrupted, content):
    interrupted.unlink()
    if content is not None:
        interrupted.write_bytes(content)
    fetch(hub, folder)
    assert held(folder) == FILES


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}'])
def test_spoiled_records_only_cost_time(hub, folder, interrupted, text):
    for record in folder.rglob("*.json"):
        record.write_text(text)
    assert fetch(hub, folder) == [LLM]
    assert held(folder) == FILES


def test_a_partial_file_goes_once_the_user_supplies_the_whole(hub, folder, interrupted):
    place(folder, LLM, FILES[LLM])
    assert fetch(hub, folder) == []
    assert not interrupted.exists()


def test_space_is_checked_first_and_counts_what_has_arrived(hub, folder, interrupted, monkeypatch):
    disk = SimpleNamespace(free=len(FILES[LLM]) - KEPT - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    with pytest.raises(OmniError, match="Not enough disk space"):
        fetch(hub, folder)
    assert hub.bytes_sent == 0
    disk.free += 1
    assert fetch(hub, folder) == [LLM]


def test_nothing_is_written_through_a_link_that_leaves_the_folder(hub, folder, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    folder.mkdir()
    (folder / "audio").symlink_to(outside)
    with pytest.raises(OmniError, match="leaves the model folder"):
        fetch(hub, folder)
    assert not list(outside.iterdir())
    place(folder, AUDIO, FILES[AUDIO])
    assert AUDIO not in fetch(hub, folder)


def test_a_folder_in_a_files_place_is_refused_before_fetching(hub, folder):
    (folder / LLM).mkdir(parents=True)
    with pytest.raises(OmniError, match="is a folder"):
        fetch(hub, folder)
    assert not hub.seen
