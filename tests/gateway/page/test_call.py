import base64
import json
import re

import pytest
from playwright.sync_api import expect

from tests.gateway.page.browsing import HEARD_HERTZ, REMOTE_NAME, chromium_only
from tests.support.environment import wait_until
from tests.support.samples import loudness, tone
from tests.support.serving import start_serve

pytestmark = chromium_only


def test_a_call_carries_sound_and_pictures_and_lets_go_of_everything(tab, served):
    tab["#start-call"].click()
    tab["#camera"].click()
    expect(tab["#call-state"]).to_have_text("Listening")
    wait_until(lambda: "[image]" in served.journal()[-1]["prompt"], "a frame")
    tab["#mute"].click()
    expect(tab[".reply"].first).to_contain_text("[simulated]")
    context = served.journal()[-1]["context"]
    heard = [part for part in context if part["kind"] == "audio" and part["seconds"] == 1]
    assert HEARD_HERTZ in [part["hertz"] for part in heard]
    assert {part["width"] for part in context if part["kind"] == "image"} == {640}
    wait_until(tab.pieces, "speech")
    tab.press_again("#hang-up")
    served.wait_for("ready")
    assert sorted(tab.devices()) == ["audio ended", "video ended"]
    expect(tab["#problem"]).to_be_hidden()
    expect(tab.ask("Back to typing")).to_contain_text('text "Back to typing"')


class ScriptedCall:
    """Stands in for `/backend`, since the simulator's speech never trails its text."""

    def __init__(self, tab):
        self.tab, self.chunks, self.answered = tab, [], 0
        tab.page.route_web_socket("**/backend", self._accept)
        tab.page.reload()
        tab["#start-call"].click()
        expect(tab["#call-state"]).to_have_text("Listening")

    def _accept(self, socket):
        self.socket = socket
        socket.on_message(self._receive)

    def _receive(self, text):
        if fields := json.loads(text).get("input"):
            self.chunks.append(memoryview(base64.b64decode(fields["audio"])).cast("f"))
        else:
            assert json.loads(text)["payload"]["config"] == {"force_listen_count": 3}
            self.socket.send(json.dumps({"type": "session.created"}))

    def _next_loudness(self):
        # Playwright runs our handlers only while it is being called.
        wait_until(lambda: self.tab.page.title() and self.chunks[self.answered :], "a chunk")
        self.answered += 1
        return loudness(self.chunks[self.answered - 1])

    def answer(self, *deltas):
        for delta in deltas:
            self.socket.send(json.dumps({"response_id": self.answered, **delta}))

    def answer_next(self, *deltas, loud, meanwhile):
        """Give `deltas` for the next chunk that is plainly loud, or wholly silent."""
        while self._next_loudness() < 0.1 if loud else self._next_loudness() > 0:
            self.answer(meanwhile)
        self.answer(*deltas)


LISTEN = {"kind": "listen"}
SPEECH = {"kind": "audio", "audio": base64.b64encode(tone(60, 300, 24000).tobytes()).decode()}


@pytest.mark.parametrize(
    ("said", "caller_speaks", "stopped"),
    [("就这些。", False, [False, False]), ("And then", False, [True]), ("One.", True, [True])],
    ids=["finished", "broken off", "interrupted"],
)
def test_listening_drops_speech_only_in_mid_reply(tab, said, caller_speaks, stopped):
    call = ScriptedCall(tab)
    if not caller_speaks:
        tab["#mute"].click()
    text = {"kind": "text", "text": said}
    call.answer_next(text, SPEECH, loud=caller_speaks, meanwhile=LISTEN)
    marker = {"kind": "text", "text": "Next."}
    call.answer_next(LISTEN, SPEECH, marker, loud=caller_speaks, meanwhile={})
    expect(tab[".reply .text"]).to_have_text([said, "Next."])
    assert [piece["stopped"] for piece in tab.pieces()] == stopped


def test_a_slow_engine_is_shown_to_be_behind(tab):
    ScriptedCall(tab)
    expect(tab["#call-lag"]).to_be_visible()
    expect(tab["#call-state"]).to_have_text("The server is not answering")


def test_a_call_says_speaking_only_while_it_speaks(tab):
    call = ScriptedCall(tab)
    tab["#mute"].click()
    call.answer_next({"kind": "text", "text": "Well"}, loud=False, meanwhile=LISTEN)
    while not tab["#speech-lag"].is_visible():
        call.answer_next({}, loud=False, meanwhile={})
    expect(tab["#call-state"]).to_have_text("Answering")
    call.answer_next(SPEECH, loud=False, meanwhile={})
    expect(tab["#call-state"]).to_have_text("Speaking")
    expect(tab["#speech-lag"]).to_contain_text(re.compile(r"speech is [56]\d s behind"))


def test_a_double_tap_neither_ends_a_new_call_nor_starts_another(tab):
    ScriptedCall(tab)
    # Wherever a layout puts them, one button here takes the exact place of the other.
    tab["#hang-up, #start-call"].evaluate_all(
        "all => all.forEach((each) => each.style.cssText = 'position: fixed; top: 40%; left: 40%')"
    )
    tab["#hang-up"].dblclick()
    expect(tab["#composer"]).to_be_visible()
    assert tab.devices() == ["audio ended"]
    tab["#start-call"].evaluate("(button) => button.style.top = '20%'")
    tab["#hang-up"].evaluate("(button) => button.style.top = '20%'")
    tab["#start-call"].dblclick()
    expect(tab["#call-state"]).to_have_text("Listening")
    assert tab.devices() == ["audio ended", "audio live"]


def test_hanging_up_in_the_queue_gives_up_the_place(tab, served):
    with served.session():
        tab["#start-call"].click()
        expect(tab["#call-state"]).to_contain_text("number 1 in the queue")
        tab.press_again("#hang-up")
        served.wait_for_queue(0)
    assert tab.devices() == ["audio ended"]


def test_a_blocked_microphone_is_explained(open_tab, served):
    tab = open_tab(served.url, permissions=[])
    tab["#start-call"].click()
    expect(tab["#problem"]).to_contain_text("The microphone is blocked")
    expect(tab["#composer"]).to_be_visible()


def test_plain_http_from_afar_explains_the_microphone_and_still_chats(open_tab, tmp_path):
    with start_serve(tmp_path, "--allow-host", REMOTE_NAME) as served:
        tab = open_tab(served.url.replace("127.0.0.1", REMOTE_NAME), permissions=[])
        for button in ("#record", "#start-call"):
            tab[button].click()
            expect(tab["#problem"]).to_contain_text("only on localhost or over HTTPS")
            tab["#dismiss"].click()
        expect(tab.ask("Hello")).to_contain_text('text "Hello"')
