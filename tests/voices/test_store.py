import json

import pytest

from omni_ascend.errors import OmniError
from omni_ascend.protocol.voices import new_name
from omni_ascend.voices.store import VoiceStore
from tests.support.stored_voices import store_voice


@pytest.mark.parametrize(
    "text", ["", "..", "a/b", "me.wav", "-x", "a b", "a\0", "x" * 49, "Alloy", "default"]
)
def test_a_name_that_would_mislead_is_refused(text):
    with pytest.raises(OmniError, match="name"):
        new_name(text)


def test_a_name_is_found_as_people_type_it(home):
    voice = store_voice(home, new_name("小明-Li"))
    assert VoiceStore(home).get(" 小明－ＬＩ") == voice


def test_an_unknown_name_is_answered_with_the_known_ones(home):
    store_voice(home, "anna")
    with pytest.raises(OmniError, match=r"'\.\./anna'.*: anna\.") as refusal:
        VoiceStore(home).get("../anna")
    assert refusal.value.reason == "unknown_voice"


def test_a_replaced_voice_leaves_nothing_behind(home):
    old, new = store_voice(home, "anna"), store_voice(home, "anna", hertz=500)
    assert (old.folder.exists(), new.clip.exists()) == (False, True)
    assert VoiceStore(home).listing() == ([new], [])


def test_what_a_killed_command_left_is_unseen_and_then_swept(home):
    orphan = store_voice(home, "anna").folder.parent
    (orphan / "voice.json").unlink()
    (home / "voices/.draft/files").mkdir(parents=True)
    assert VoiceStore(home).listing() == ([], [])
    store_voice(home, "ben")
    assert {path.name for path in (home / "voices").iterdir()} <= {"ben", ".lock"}


@pytest.mark.parametrize("change", [{"edition": "../.."}, {"seconds": None}, {"version": 2}])
def test_one_bad_record_hides_no_other_voice_and_keeps_its_files(home, change):
    bad = store_voice(home, "anna")
    record = bad.folder.with_name("voice.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    good = store_voice(home, "ben")
    voices, [fault] = VoiceStore(home).listing()
    assert (voices, "anna" in str(fault), bad.clip.exists()) == ([good], True, True)


def test_one_voice_is_made_at_a_time(home):
    with VoiceStore(home).drafting() as draft:
        with pytest.raises(OmniError, match="Another voice"):
            store_voice(home, "anna")
        assert draft.is_dir()
