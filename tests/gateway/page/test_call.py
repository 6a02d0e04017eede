import base64
import json

import pytest
from playwright.sync_api import expect

from tests.gateway.page.browsers import MICROPHONE_HERTZ, REMOTE_NAME
from tests.support.environment import wait_until
from tests.support.samples import loudness, tone
from tests.support.serving import start_serve

# The simulator counts zero crossings, so each dropout of a busy machine lowers its reading.
HEARD_HERTZ = pytest.approx(MICROPHONE_HERTZ, rel=0.3)


def test_a_call_carries_sound_and_pictures_and_lets_go_of_everything(tab, served):
    earlier = len(served.journal())

    def received(kind, field):
        parts = [part for entry in served.journal()[earlier:] for part in entry["context"]]
        return [part[field] for part in parts if part["kind"] == kind]

    tab["#start-call"].click()
    expect(tab["#call-state"]).to_have_text("Listening")
    tab["#camera"].click()
    wait_until(lambda: HEARD_HERTZ in received("audio", "hertz"), "the microphone's tone")
    assert set(wait_until(lambda: received("image", "width"), "a frame")) == {640}
    tab["#mute"].click()
    expect(tab[".reply"].first).to_contain_text("[simulated]")
    wait_until(tab.pieces, "speech")
    tab["#hang-up"].click()
    served.wait_for("ready")
    assert sorted(tab.devices()) == ["audio ended", "video ended"]
    expect(tab["#problem"]).to_be_hidden()
    expect(tab.ask("Back to typing")).to_contain_text('text "Back to typing"')


class ScriptedCall:
    """Stands in for `/backend`, since the simulator's speech never trails its text."""

    def __init__(self, tab):
        self.tab, self.chunks, self.answered = tab, [], 0
        tab.page.route_web_socket("**/backend", self._accept)
        tab.reload()
        tab.hold_speech()
        tab["#start-call"].click()
        expect(tab[".note"]).to_contain_text("Call started")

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
        self.tab.wait_until(lambda: self.chunks[self.answered :], "a chunk")
        self.answered += 1
        return loudness(self.chunks[self.answered - 1])

    def answer(self, *deltas):
        for delta in deltas:
            self.socket.send(json.dumps({"response_id": self.answered, **delta}))

    def answer_next(self, *deltas, loud, meanwhile):
        """Give `deltas` for the next chunk that is plainly loud, or wholly silent."""
        while self._next_loudness() < 0.05 if loud else self._next_loudness() > 0:
            self.answer(meanwhile)
        self.answer(*deltas)

    def answer_until(self, selector, text):
        """Keep the call alive, since 5 s without an answer change its state."""

        def is_shown():
            self._next_loudness()
            self.answer({})
            return self.tab[selector].is_visible() and text in self.tab[selector].text_content()

        wait_until(is_shown, text)


LISTEN = {"kind": "listen"}
SPEECH = {"kind": "audio", "audio": base64.b64encode(tone(12, 300, 24000).tobytes()).decode()}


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
    ScriptedCall(tab).answer(SPEECH)
    tab.wait_until(tab.pieces, "speech")
    expect(tab["#call-lag"]).to_be_visible()
    expect(tab["#call-state"]).to_have_text("The server is not answering")


def test_a_call_says_speaking_only_while_it_speaks(tab):
    call = ScriptedCall(tab)
    tab["#mute"].click()
    call.answer_next({"kind": "text", "text": "Well"}, loud=False, meanwhile=LISTEN)
    call.answer_until("#speech-lag", "its speech is")
    call.answer_until("#call-state", "Answering")
    call.answer(SPEECH)
    call.answer_until("#call-state", "Speaking")
    expect(tab["#speech-lag"]).to_contain_text("speech is 12 s behind")


def test_a_double_tap_neither_ends_a_new_call_nor_starts_another(tab):
    ScriptedCall(tab)
    # Wherever a layout puts them, one button here takes the exact place of the other.
    tab["#hang-up, #start-call"].evaluate_all(
        "all => all.forEach((each) => each.style.cssText = 'position: fixed; top: 40%; left: 40%')"
    )
    tab.double_tap("#hang-up")
    expect(tab["#composer"]).to_be_visible()
    assert tab.devices() == ["audio ended"]
    tab["#start-call"].evaluate("(button) => button.style.top = '20%'")
    tab["#hang-up"].evaluate("(button) => button.style.top = '20%'")
    tab.double_tap("#start-call")
    expect(tab[".note"]).to_contain_text(["Call started", "Call ended", "Call started"])
    assert tab.devices() == ["audio ended", "audio live"]


def test_hanging_up_in_the_queue_gives_up_the_place(tab, served):
    with served.session():
        tab["#start-call"].click()
        expect(tab["#call-state"]).to_contain_text("number 1 in the queue")
        tab["#hang-up"].click()
        served.wait_for_queue(0)
    assert tab.devices() == ["audio ended"]


def test_a_reload_in_a_call_leaves_every_button_usable(tab):
    ScriptedCall(tab)
    tab.reload()
    expect(tab["#new-chat"]).to_be_enabled()
    expect(tab["#problem"]).to_be_hidden()


def test_a_microphone_that_gives_no_sound_is_waited_for_and_takes_no_engine(tab):
    # As in Firefox on a machine without a loudspeaker.
    tab.page.evaluate(
        """() => {
            AudioContext.prototype.createMediaStreamSource = () => {
                seen.joined = true;
                return {connect: (next) => next};
            };
        }"""
    )
    tab["#start-call"].click()
    tab.wait_until(lambda: tab.page.evaluate("seen.joined"), "the microphone")
    assert tab["#call-state"].text_content() == "Waiting for the microphone"
    tab["#hang-up"].click()
    expect(tab["#composer"]).to_be_visible()
    assert tab.devices() == ["audio ended"]
    assert not tab.frames()


def test_a_blocked_microphone_is_explained(open_tab, served):
    tab = open_tab(served.url, permissions=[])
    if tab.in_firefox:
        pytest.skip("Playwright cannot deny one tab of Firefox the microphone")
    tab["#start-call"].click()
    expect(tab["#problem"]).to_contain_text("The microphone is blocked")
    expect(tab["#composer"]).to_be_visible()


def test_plain_http_from_afar_explains_the_microphone_and_still_chats_and_copies(
    open_tab, tmp_path
):
    with start_serve(tmp_path, "--allow-host", REMOTE_NAME) as served:
        tab = open_tab(served.url.replace("127.0.0.1", REMOTE_NAME), permissions=[])
        for button in ("#record", "#start-call"):
            tab[button].click()
            expect(tab["#problem"]).to_contain_text("only on localhost or over HTTPS")
            tab["#dismiss"].click()
        reply = tab.ask("Hello")
        assert 'text "Hello"' in tab.copied_by(reply.locator(".copy"))


@pytest.mark.parametrize(("width", "height"), [(568, 280), (844, 340)])
def test_a_phone_on_its_side_shows_the_replies_and_hang_up(open_tab, served, width, height):
    tab = open_tab(served.url, viewport={"width": width, "height": height})
    call = ScriptedCall(tab)
    tab["#camera"].click()
    expect(tab["#camera"]).to_have_attribute("aria-pressed", "true")
    call.answer({"kind": "text", "text": "In view"})
    expect(tab[".reply .text"]).to_have_text("In view")
    assert tab["#scroller"].bounding_box()["height"] > height / 2
    for part in (".reply .text", "#hang-up", "#mute", "#call-state"):
        expect(tab[part]).to_be_in_viewport(ratio=1)


def test_a_quick_second_key_press_mutes(tab):
    ScriptedCall(tab)
    tab.page.evaluate("pace.msBeforeClicks = [1000, 100]")
    tab["#camera"].press("Enter")
    tab["#mute"].press("Enter")
    expect(tab["#mute"]).to_have_attribute("aria-pressed", "true")


def test_a_call_says_that_a_new_system_prompt_must_wait(tab):
    ScriptedCall(tab)
    tab["#instructions"].fill("Be brief")
    notice = tab.page.get_by_text("Changes count from the next call")
    expect(notice).to_be_visible()
    assert tab.warns_of_leaving()
    tab["#hang-up"].click()
    expect(notice).to_be_hidden()
