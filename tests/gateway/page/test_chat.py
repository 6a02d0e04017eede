import base64
import io
import json
import re
from itertools import pairwise

import av
import pytest
from playwright.sync_api import expect

from tests.gateway.page.browsers import MICROPHONE_HERTZ
from tests.gateway.page.browsing import ENDLESS
from tests.support.relay import start_relay
from tests.support.samples import (
    audio_bytes,
    decode_audio,
    dominant_frequency,
    image_bytes,
    tone,
    video_bytes,
)
from tests.support.serving import start_serve


def test_each_turn_carries_the_history_and_holds_no_engine_afterwards(tab, served):
    tab["#instructions"].fill("Be brief")
    expect(tab.ask("你好")).to_contain_text('text "你好". System prompt "Be brief"')
    served.wait_for("ready")
    expect(tab.ask("And now?")).to_contain_text("1 earlier turn")
    tab["#new-chat"].click()
    expect(tab["#welcome"]).to_be_visible()
    expect(tab.ask("Afresh")).not_to_contain_text("earlier")


def test_a_follow_up_names_its_media_and_another_host_is_sent_them(open_tab, served, home):
    with start_relay(served.url) as relay, start_serve(home) as other:
        tab = open_tab(relay.url)
        tab["#speak"].click()
        tab.attach("a.wav", audio_bytes(tone(3)))
        tab.attach("a.png", image_bytes())
        for host, has_data in ((served, False), (served, False), (other, True), (other, False)):
            relay.target = host.url
            earlier = len(tab.frames())
            tab.ask("And?")
            sent = sum(frame["length"] for frame in tab.frames()[earlier:])
            assert (sent > 10_000) == has_data
            prompt = host.journal()[-1]["prompt"]
            assert (prompt.count("[image]"), prompt.count("[audio]")) == (1, 1)


def test_html_in_a_reply_stays_text(tab, served):
    html = "<img src=x onerror=alert(1)><script>alert(2)</script> [a](javascript:alert(3))"
    served.script({"say": f"{html} **{html}** `{html}`\n```html\n{html}\n```\nend"})
    reply = tab.ask(html).locator(".text")
    expect(reply.locator("p, pre")).to_have_text([f"[simulated] {html} {html} {html}", html, "end"])
    tags = reply.locator("*").evaluate_all("all => all.map((each) => each.localName)")
    assert tags == ["p", "strong", "code", "div", "button", "svg", "use", "span", "pre", "p"]
    expect(tab[".question p"]).to_have_text(html)


def test_speech_is_played_whole_and_without_gaps(tab, served):
    served.script({"say": "Speak on. ", "repeat": 20})
    tab.hold_speech()
    reply = tab.ask("Speak")
    pieces = tab.pieces()
    assert len(pieces) > 5
    assert sum(piece["seconds"] for piece in pieces) == pytest.approx(0.04 * 212, abs=0.05)
    for piece, following in pairwise(pieces):
        assert following["at"] == pytest.approx(piece["at"] + piece["seconds"], abs=1e-6)
        assert following["at"] > following["now"]
    reply.get_by_role("button", name="Play again").click()
    tab["#stop"].click()
    replayed = tab.pieces()[len(pieces) :]
    assert len(replayed) == len(pieces)
    assert replayed[-1]["stopped"]


def test_stop_goes_when_the_speech_has_played_out(tab, served):
    served.script({"say": "Yes."})
    tab.ask("Speak")
    expect(tab["#stop"]).to_be_hidden()
    assert {piece["stopped"] for piece in tab.pieces()} == {False}


def test_speech_can_be_turned_off_for_good(tab, served):
    tab["#speak"].click()
    tab.reload()
    tab.ask("Quietly")
    assert not served.journal()[-1]["speech"]
    assert not tab.pieces()


def test_stop_frees_the_engine_and_keeps_what_was_said(tab, served):
    served.script(ENDLESS)
    restarts = served.engines("restarts")
    tab.send("Go on")
    expect(tab[".reply"]).to_contain_text("On")
    assert served.engines("state") == ["busy"]
    tab.page.keyboard.press("Escape")
    expect(tab[".reply footer"]).to_contain_text("Stopped")
    served.wait_for("ready")
    expect(tab.ask("Next")).to_contain_text("1 earlier turn")
    assert served.engines("restarts") == restarts


def test_the_place_in_the_queue_is_shown_and_can_be_given_up(tab, served):
    with served.session():
        tab.send("My turn?")
        expect(tab[".wait"]).to_contain_text("number 1 in the queue")
        expect(tab["#health"]).to_have_text("Busy")
        tab["#stop"].click()
        served.wait_for_queue(0)
        expect(tab["#message"]).to_have_value("My turn?")
        tab["#send"].click()
        served.wait_for_queue(1)
    expect(tab[".reply"]).to_contain_text('text "My turn?"')


def test_a_recording_reaches_the_model_at_its_own_pitch(tab, served):
    tab["#record"].click()
    expect(tab["#record-time"]).not_to_be_empty()
    expect(tab["#record-time"]).not_to_have_text("0:00")
    tab.ask("What is this?")
    clip = [part for part in served.journal()[-1]["context"] if part["kind"] == "audio"][-1]
    part = tab.uploads()[0]["messages"][0]["content"][0]
    samples, rate = decode_audio(base64.b64decode(part["data"]))
    # A busy machine's dropouts blur the pitch. Taking 44.1 kHz for 48 would move it by 9%.
    assert dominant_frequency(samples, rate) == pytest.approx(MICROPHONE_HERTZ, rel=0.06)
    assert clip["seconds"] == pytest.approx(len(samples) / rate, abs=0.1)
    assert clip["seconds"] >= 1
    assert tab.devices() == ["audio ended"]


def test_picked_and_dropped_files_arrive_in_order(tab, served):
    tab.attach("unwanted.png", image_bytes(), "image/png")
    tab.page.get_by_role("button", name="Remove unwanted.png").click()
    tab.attach("clip.mkv", video_bytes(1, "mkv", size=(96, 64), sound=False))
    tab.attach("tone.flac", audio_bytes(tone(1, 700), format="flac"))
    dropped = tab.page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "a.png", {type: "image/png"}));
            return transfer;
        }""",
        list(image_bytes()),
    )
    tab["body"].dispatch_event("drop", {"dataTransfer": dropped})
    expected = 'received image 96x64, audio 1.0 s at 700 Hz, image 64x48, text "Compare"'
    expect(tab.ask("Compare")).to_contain_text(expected)


def test_every_refused_file_is_named_until_it_is_removed(tab):
    refused = {"notes.pdf": b"%PDF", "empty.wav": b"", "broken.png": image_bytes()[:60]}
    for name, data in refused.items():
        tab.attach(name, data)
    tab.send("Look")
    expect(tab["#problem-list > div"]).to_contain_text(list(refused))
    expect(tab["#message"]).to_have_value("Look")
    expect(tab[".question"]).to_have_count(0)
    for name in refused:
        tab.page.get_by_role("button", name=f"Remove {name}").click()
        expect(tab["#problem-list"]).not_to_contain_text(name)
    expect(tab["#problem"]).to_be_hidden()
    expect(tab.ask("Look")).not_to_contain_text("earlier")


def test_the_server_judges_what_a_file_is(tab):
    for container, codec in (("webm", "libopus"), ("mp4", "aac")):
        with av.open(file := io.BytesIO(), "w", format=container) as output:
            track = output.add_stream(codec, rate=16000, layout="mono")
            frame = av.AudioFrame.from_ndarray(tone(1)[None], format="flt", layout="mono")
            frame.sample_rate = 16000
            output.mux([*track.encode(frame), *track.encode()])
        tab.attach(f"voice.{container}", file.getvalue(), f"video/{container}")
    tab.attach("IMG_0001", image_bytes())
    expect(tab.ask("These")).to_contain_text(
        re.compile(r"(audio 1.\d s at \d+ Hz, ){2}image 64x48")
    )


def test_a_text_file_and_a_scanned_pdf_reach_the_model_in_every_turn(tab, served):
    served.script({"say": "Yes."})
    tab.attach("纪要.txt", "会议定在周五下午，请大家准时参加。".encode("gb18030"), "text/plain")
    tab.attach("scan.pdf", image_bytes(format="PDF"), "application/pdf")
    for question in ("Read these", "And?"):
        tab.ask(question)
        prompt = served.journal()[-1]["prompt"]
        for part in ("纪要.txt", "会议定在周五下午", "scan.pdf", "[image]"):
            assert part in prompt


def test_a_video_too_long_is_uploaded_once_and_one_that_fits_stays(tab, served):
    served.script({"say": "Yes."})
    tab.attach("long.mp4", video_bytes(70, fps=1))
    expect(tab["#problem"]).to_contain_text(re.compile(r"long.mp4.*About 29 s of video"))
    assert len(tab.uploads()) == 1
    tab.page.get_by_role("button", name="Remove long.mp4").click()
    tab["#speak"].click()
    tab.attach("short.mp4", video_bytes(44, fps=1))
    tab.ask("Watch")
    tab.ask("Who was in it?")
    assert served.journal()[-1]["prompt"].count("[image]") == 44
    expect(tab[".note"]).to_have_count(0)


def test_the_oldest_exchanges_give_way_and_are_counted_in_view(tab, served):
    served.script({"say": "Yes."})
    tab["#speak"].click()
    for letter in "abcd":
        tab.ask(letter * 1400)
    expect(tab[".note"]).to_have_text([re.compile("reply: 1$"), re.compile("reply: 2$")])
    expect(tab[".note"].last).to_be_in_viewport()
    prompt = served.journal()[-1]["prompt"]
    assert [letter * 1400 in prompt for letter in "abcd"] == [False, False, True, True]
    expect(tab[".left-out"]).to_have_count(2)


def test_a_message_that_can_never_fit_costs_no_history(tab):
    tab.ask("Remember me")
    tab.send("x" * 5000)
    expect(tab["#problem"]).to_contain_text("the context holds 4096")
    expect(tab["#message"]).to_have_value("x" * 5000)
    expect(tab.ask("Still there?")).to_contain_text("1 earlier turn")


def test_a_crash_in_a_reply_is_shown_and_the_input_is_kept(tab, served):
    served.script({"then": "crash-after-text", "once": True})
    tab.send("Risky")
    expect(tab["#problem"]).to_contain_text("The engine crashed")
    expect(tab["#message"]).to_have_value("Risky")
    expect(tab.ask("Risky")).not_to_contain_text("earlier")


def test_enter_does_not_send_during_composition_or_with_shift(tab):
    tab["#message"].focus()
    if tab.in_firefox:
        # Playwright has no IME there, so this is the event that one gives.
        tab["#message"].fill("你")
        tab["#message"].dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    else:
        ime = tab.page.context.new_cdp_session(tab.page)
        ime.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
        ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
        ime.send("Input.insertText", {"text": "你"})
    tab["#message"].dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    tab.page.keyboard.press("Shift+Enter")
    tab.page.keyboard.type("好")
    expect(tab[".question"]).to_have_count(0)
    tab.page.keyboard.press("Enter")
    assert tab[".question p"].text_content() == "你\n好"


@pytest.mark.parametrize(
    ("locale", "remarks"),
    [
        (
            "en",
            ["Ended because the model kept repeating itself", "Only part of this reply was spoken"],
        ),
        ("zh-CN", ["模型不断重复，回复已终止", "这条回复只朗读了一部分"]),
    ],
)
def test_warnings_are_shown_under_the_reply(open_tab, served, locale, remarks):
    reasons = ("degenerate_output", "speech_incomplete")
    done = {"type": "response.done", "finish_reason": "length"}
    done["warnings"] = [{"reason": reason, "message": "…"} for reason in reasons]

    def accept(socket):
        events = iter([{"type": "session.created"}, done])
        socket.on_message(lambda _: socket.send(json.dumps(next(events))))

    tab = open_tab(served.url, locale=locale)
    tab.page.route_web_socket("**/backend", accept)
    tab.reload()
    tab.send("Hello")
    expect(tab[".reply footer > span"]).to_have_text(remarks)
