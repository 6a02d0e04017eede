"""No words are lost to a retry, an edit, a crash, an upload or a reload."""

import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.gateway.page.browsing import ScriptedTurns
from tests.support.samples import image_bytes


def edit(tab, text):
    tab.button("Edit").last.click()
    tab[".editor textarea"].fill(text)
    tab[".editor textarea"].press("Enter")


def wait_until_stored(tab, text):
    tab.wait_until(lambda: text in json.dumps(tab.stored()), "a save")


@pytest.fixture
def turns(tab):
    """After one whole exchange."""
    turns = ScriptedTurns(tab)
    turns.begin("Question")
    turns.finish("Finished")
    return turns


def test_a_reload_before_the_first_word_keeps_the_old_reply_and_the_edit(tab, turns):
    for again in (tab.button("Retry").click, lambda: edit(tab, "Reworded")):
        turns.after(again)
        tab.stored()  # waits for the writes under way
        tab.reload()
        expect(tab[".question p"]).to_have_text("Question")
        expect(tab[".reply .text"]).to_have_text("Finished")
    # It is back in the input, unless the browser left before the page could store that.
    expect(tab[".reply footer"]).to_be_visible()
    if tab[".pager"].count():
        tab.button("Next version").click()
        expect(tab[".question p"]).to_have_text("Reworded")
    else:
        expect(tab["#message"]).to_have_value("Reworded")


def test_an_edit_is_stored_as_a_version_before_the_first_word(tab, turns):
    turns.after(lambda: edit(tab, "Reworded"))
    wait_until_stored(tab, "Reworded")
    other = tab.open_again()
    expect(other.locator(".reply .text")).to_have_text("Finished")
    expect(other.locator(".pager")).to_have_text("1/2")
    other.get_by_role("button", name="Next version").click()
    expect(other.locator(".question p")).to_have_text("Reworded")


def test_a_stopped_retry_leaves_the_old_reply_chosen(tab, turns):
    turns.after(tab.button("Retry").click)
    turns.say("Half")
    tab["#stop"].click()
    expect(tab[".reply .text"]).to_have_text("Finished")
    tab.button("Next version").click()
    expect(tab[".reply"]).to_contain_text("Half")
    expect(tab[".reply footer"]).to_contain_text("Stopped")


def test_the_model_is_given_the_version_that_the_user_went_back_to(tab, served):
    served.script({"say": "Former", "once": True}, {"say": "Latter"})
    tab.ask("Question")
    tab.button("Retry").click()
    expect(tab[".pager"]).to_have_text("2/2")
    expect(tab[".reply"]).to_contain_text("Latter")
    tab.button("Previous version").click()
    wait_until_stored(tab, '"chosen": 0')
    tab.reload()
    tab.ask("Next")
    prompt = served.journal()[-1]["prompt"]
    assert ("Former" in prompt, "Latter" in prompt) == (True, False)


def test_a_broken_reply_outlives_a_reload_and_retry_asks_its_question(tab, turns):
    turns.begin("Risky")
    turns.say("Half")
    turns.give({"type": "session.closed", "reason": "engine_crashed"})
    expect(tab[".reply"].last).to_contain_text("Broken off")
    tab.stored()
    tab.reload()
    expect(tab[".reply .text"]).to_have_text(["Finished", "Half"])
    turns.after(tab.button("Retry").click)
    turns.finish("Whole")
    expect(tab[".question p"]).to_have_text(["Question", "Risky"])
    expect(tab[".reply .text"]).to_have_text(["Finished", "Whole"])
    expect(tab["#message"]).to_have_value("")


def test_an_edit_of_a_waiting_question_takes_its_place(tab, turns):
    turns.begin("Typo")
    turns.after(lambda: edit(tab, "Mended"))
    expect(tab[".question p"]).to_have_text(["Question", "Mended"])
    expect(tab["#message"]).to_have_value("")


def test_an_edit_can_remove_a_file(tab, served):
    for name, width in (("keep.png", 64), ("drop.png", 32)):
        tab.attach(name, image_bytes(Image.new("RGB", (width, 48))), "image/png")
    tab.ask("Look")
    tab.button("Edit").click()
    tab.button("Remove drop.png").click()
    tab[".editor textarea"].press("Enter")
    expect(tab[".pager"]).to_have_text("2/2")
    expect(tab[".reply"]).to_contain_text("image 64x48")
    assert served.journal()[-1]["prompt"].count("[image]") == 1


def test_enter_during_an_upload_is_shown_can_be_cancelled_and_sends_only_its_own_words(tab):
    uploads = []
    tab.page.route("**/v1/prompt", lambda route: uploads.append(route))
    tab.attach("a.png", image_bytes())
    tab.send("First")
    expect(tab["#sending"]).to_contain_text("Sent once the upload ends")
    tab.page.keyboard.press("Escape")
    expect(tab["#sending"]).to_be_hidden()
    expect(tab["#message"]).to_have_value("First")
    tab.send("Second")
    tab.page.keyboard.type("Later")
    wait_until_stored(tab, r"Second\nLater")
    tab.wait_until(lambda: uploads, "the upload")[0].continue_()
    expect(tab[".reply"]).to_contain_text('image 64x48, text "Second"')
    expect(tab["#message"]).to_have_value("Later")


def test_leaving_warns_of_a_recording_or_an_edit(tab, turns):
    assert not tab.warns_of_leaving()
    tab["#record"].click()
    expect(tab["#record-time"]).not_to_be_empty()
    assert tab.warns_of_leaving()
    tab["#record"].click()
    tab.button("Edit").click()
    assert not tab.warns_of_leaving()
    tab[".editor textarea"].fill("Reworded")
    assert tab.warns_of_leaving()
    asked = []
    tab.page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    tab["#new-chat"].click()
    assert asked == ["Your edit has not been sent. Discard it?"]
    expect(tab[".editor textarea"]).to_have_value("Reworded")
