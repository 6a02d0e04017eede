"""What a reply looks like, and what can be done with it."""

import base64
import re

from playwright.sync_api import expect

from tests.gateway.page.browsing import ScriptedTurns
from tests.support.samples import tone

RICH = (
    "Plan\n\n| a | b |\n|--|--:|\n| 1 | 2 |\n\n> *quoted*\n\n"
    "3. Run\n   ```py\n   if a:\n       b()\n   ```\n\n![cat](https://example.com/cat.png)"
)
SPEECH = {"kind": "audio", "audio": base64.b64encode(tone(1, 300, 24000).tobytes()).decode()}


def test_markdown_is_drawn_and_copied_as_written(tab, served):
    served.script({"say": RICH})
    reply = tab.ask("Show")
    expect(reply.locator("td")).to_have_text(["1", "2"])
    expect(reply.locator("td").last).to_have_css("text-align", "right")
    expect(reply.locator("blockquote em")).to_have_text("quoted")
    expect(reply.locator("ol")).to_have_attribute("start", "3")
    expect(reply.locator("a")).to_have_text("cat")
    assert tab.copied_by(reply.locator(".code .copy")) == "if a:\n    b()"
    assert tab.copied_by(reply.locator("footer .copy")) == f"[simulated] {RICH}"


def test_formulas_are_typeset_or_left_as_written(tab, served):
    said = "2*3*4 = 24\n\\[\n\\frac{a}{b}\n=\n- c\n\\]\nand \\(\\odd{x}_1*y*z\\)"
    served.script({"say": said.replace("\\", "\\\\")})
    text = tab.ask("Sums").locator(".text")
    expect(text).to_contain_text("2*3*4 = 24")
    expect(text).to_contain_text(r"\(\odd{x}_1*y*z\)")
    expect(text.locator("h1, li, em")).to_have_count(0)
    above, below = (each.bounding_box() for each in text.locator("mfrac mi").all())
    assert above["y"] + above["height"] <= below["y"]


def test_markdown_has_a_limit(served):
    refusal = served.post("/page/markdown", {"text": "a" * 70_000}).json()["error"]
    assert refusal["code"] == "string_above_max_length"


def test_a_selection_outlasts_further_text(tab):
    turns = ScriptedTurns(tab)
    turns.begin("Talk")
    turns.say("Keep this")
    tab[".reply .text p"].evaluate(
        "({firstChild: text}) => getSelection().setBaseAndExtent(text, 0, text, 4)"
    )
    turns.say(" and **that** too\n\nNext\n\n- one\n\nEnd")
    turns.say(" here")
    assert tab.page.evaluate("getSelection().toString()") == "Keep"
    expect(tab[".reply .text > *"]).to_have_text(
        ["Keep this and that too", "Next", "one", "End here"]
    )


def test_a_reply_may_fill_half_the_context_and_then_be_continued(tab, served):
    tab["#speak"].click()
    numbers = " ".join(map(str, range(1000, 2000)))
    served.script({"say": numbers, "once": True})
    reply = tab.ask("Count")
    expect(reply).to_contain_text("Cut off at the length limit")
    assert len(reply.locator(".text").text_content()) > 1500
    reply.get_by_role("button", name="Continue").click()
    expect(tab[".reply"].last).to_contain_text("Continue from where you stopped")
    expect(tab[".reply"].last).to_contain_text("1 earlier turn")


def test_retry_and_edit_replace_the_last_exchange_and_copy_an_earlier_one(tab, served):
    tab.ask("First")
    tab.ask("Second")
    served.script({"when": "Second", "say": "Anew", "once": True})
    tab.page.get_by_role("button", name="Retry").click()
    expect(tab[".reply"]).to_contain_text(['text "First"', "Anew"])
    expect(tab[".exchange"]).to_have_count(2)
    expect(tab[".reply footer"]).to_have_count(2)
    for index, text, questions in ((1, "2nd", ["First", "2nd"]), (0, "1st", ["1st"])):
        tab[".question"].nth(index).get_by_role("button", name="Edit").click()
        tab[".editor textarea"].fill(text)
        tab[".editor textarea"].press("Enter")
        expect(tab[".question p"]).to_have_text(questions)
        expect(tab[".reply"].last).to_contain_text(f'text "{text}"')
        assert "Second" not in served.journal()[-1]["prompt"]
    expect(tab["#chat-list .title"]).to_have_text(["1st", "First"])
    expect(tab["#chat-list small"]).to_have_text([re.compile(r"\dCopy$"), re.compile(r"\d$")])


def test_a_retry_that_fails_keeps_the_old_reply(tab):
    turns = ScriptedTurns(tab)
    turns.begin("Once")
    turns.say("Old")
    turns.give({"type": "response.done"})
    tab.page.get_by_role("button", name="Retry").click()
    tab.wait_until(lambda: turns.sockets[1:], "the retry")
    turns.give({"type": "session.closed", "reason": "engine_crashed"})
    expect(tab["#problem"]).to_be_visible()
    expect(tab[".reply .text:visible"]).to_have_text(["Old"])
    expect(tab["#message"]).to_have_value("")


def test_a_double_tap_on_send_does_not_stop_the_turn(tab):
    turns = ScriptedTurns(tab)
    tab["#message"].fill("Twice")
    tab.double_tap("#send")
    tab.wait_until(lambda: turns.sockets, "a session")
    turns.say("Still here")


def test_a_streaming_reply_falls_silent_for_good_when_something_else_takes_over(tab):
    turns = ScriptedTurns(tab)
    turns.begin("Earlier")
    turns.say("Said", SPEECH)
    turns.give({"type": "response.done"})
    for control, presses, playing in (
        (".replay >> nth=0", 1, 1),
        ("#speak", 2, 0),
        ("#record", 1, 0),
    ):
        expect(tab["#stop"]).to_be_visible(visible=control != "#record")
        turns.begin("Speak")
        turns.say("One", SPEECH)
        tab[control].click(click_count=presses)
        turns.say(" Two", SPEECH)
        assert sum(not piece["stopped"] for piece in tab.pieces()) == playing
        turns.give({"type": "response.done"})
        expect(tab[".reply"].last.locator("footer")).to_be_visible()


def test_escape_and_new_chat_end_a_recording_and_keep_it(tab):
    for end in (lambda: tab.page.keyboard.press("Escape"), tab["#new-chat"].click):
        tab["#record"].click()
        expect(tab["#record-time"]).not_to_be_empty()
        end()
        expect(tab["#record"]).to_have_attribute("aria-pressed", "false")
    assert tab.devices() == ["audio ended"] * 2
    expect(tab["#chat-list .title"]).to_have_text("recording.wav, recording.wav")
    expect(tab[".chip"]).to_have_count(0)
