from playwright.sync_api import expect

from omni_ascend.voices.store import VoiceStore
from tests.support.environment import wait_until
from tests.support.stored_voices import store_voice


def test_a_stored_voice_can_be_chosen_for_turns_and_calls(tab, served):
    expect(tab["#voices"]).to_be_hidden()
    store_voice(served.home, "小明", hertz=440)
    tab["#voice"].select_option("小明")
    expect(tab.ask("Hi")).to_contain_text("Voice audio 2.0 s at 440 Hz")
    assert served.engines("voice") == ["小明"]
    tab["#start-call"].click()
    wait_until(lambda: served.journal()[-1]["mode"] == "full_duplex", "the call")
    assert {e["voice"] for e in served.status()["engines"] if e["caller"]} == {"小明"}
    tab["#hang-up"].click()
    VoiceStore(served.home).remove("小明")
    expect(tab["#voices"]).to_be_hidden()
    expect(tab.ask("Hi again")).not_to_contain_text("Voice")
