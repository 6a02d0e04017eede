"""Conversations that the browser keeps."""

import base64
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.gateway.page.browsing import ENDLESS, ScriptedTurns
from tests.support.environment import wait_until
from tests.support.samples import audio_bytes, image_bytes, tone

RELEASED = Path(__file__).parents[2] / "released"
_PUT = """async ({record, files}) => {
  const result = (asked) => new Promise((done) => asked.onsuccess = () => done(asked.result));
  const database = await result(indexedDB.open("omni-ascend"));
  const store = (name) => database.transaction(name, "readwrite").objectStore(name);
  for (const [id, {type, base64}] of Object.entries(files)) {
    const bytes = Uint8Array.from(atob(base64), (each) => each.charCodeAt(0));
    await result(store("files").put(new Blob([bytes], {type}), [record.id, id]));
  }
  await result(store("conversations").put(record));
}"""


def put(tab, stored):
    tab["#message"].fill("The database now exists")
    expect(tab["#chat-list li"]).to_have_count(1)
    tab["#message"].fill("")
    expect(tab["#chat-list li"]).to_have_count(0)
    tab.page.evaluate(_PUT, stored)
    tab.reload()
    tab["#chat-list .title"].click()


def export(tab, title, downloads, ending):
    """The text of the saved file. Playwright is not told of Firefox's downloads."""
    earlier = set(downloads.iterdir())
    tab.page.get_by_role("button", name=f"Export {title}").click()

    def whole_file():
        # A browser renames a file once it is written.
        with suppress(FileNotFoundError):
            for file in set(downloads.iterdir()) - earlier:
                if (data := file.read_bytes()).rstrip().endswith(ending.encode()):
                    return data.decode()
        return None

    return wait_until(whole_file, "the export")


def wait_for_draft(tab, text):
    wait_until(lambda: text in [each["draft"]["text"] for each in tab.stored()[0]], "the draft")


def test_a_reload_and_new_chat_lose_neither_turns_nor_draft_nor_files(tab, served):
    tab.attach("sent.png", image_bytes(), "image/png")
    tab.ask("Look")
    tab.attach("unsent.png", image_bytes(), "image/png")
    tab["#message"].fill("And this")
    wait_for_draft(tab, "And this")
    tab.reload()
    expect(tab["#message"]).to_have_value("And this")
    tab["#new-chat"].click()
    expect(tab["#welcome"]).to_be_visible()
    expect(tab[".chip"]).to_have_count(0)
    tab["#chat-list .title"].click()
    expect(tab[".reply footer"]).to_have_count(1)
    expect(tab[".reply"]).not_to_contain_text("Stopped")
    expect(tab.ask("And this")).to_contain_text("1 earlier turn")
    assert served.journal()[-1]["prompt"].count("[image]") == 2


@pytest.mark.parametrize("way", ["reload", "back"])
def test_leaving_in_mid_reply_keeps_the_text_so_far_and_the_draft(tab, served, way):
    served.script(ENDLESS)
    tab.send("Go on")
    expect(tab[".reply"]).to_contain_text("On")
    tab["#message"].fill("Next")
    wait_for_draft(tab, "Next")
    if way == "reload":
        tab.reload()
    else:
        tab.page.goto(f"{served.url}/static/icon.svg")
        tab.page.go_back()
    expect(tab[".reply footer"]).to_contain_text("Stopped")
    expect(tab[".reply"]).to_contain_text("On")
    expect(tab["#message"]).to_have_value("Next")
    expect(tab["#problem"]).to_be_hidden()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_one_opens_whole_and_can_be_exported_and_deleted(tab, served, downloads, version):
    stored = json.loads((RELEASED / f"version_{version}/page-conversation.json").read_text("utf-8"))
    put(tab, stored)
    expect(tab[".reply strong"]).to_have_text("红色")
    expect(tab[".question img"]).to_have_js_property("naturalWidth", 8)
    expect(tab["#message"]).to_have_value("还有呢？")
    (picture,) = stored["files"].values()
    exported = export(tab, "这是什么？", downloads, ending=picture["base64"])
    for part in ("![red.png]", "这是什么？", "**红色**", "还有呢？"):
        assert part in exported
    tab.ask("Go on")
    assert "[image]" in served.journal()[-1]["prompt"]
    tab.wait_until(lambda: len(tab.stored()[0][0]["exchanges"]) == 2, "the new turn")
    tab.reload()
    expect(tab[".reply"]).to_contain_text(["一个红色的方块", "Go on"])
    expect(tab[".reply"].first).to_contain_text("Cut off at the length limit")
    expect(tab[".question img"]).to_have_js_property("naturalWidth", 8)
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.page.get_by_role("button", name="Delete 这是什么？").click()
    expect(tab["#chat-list li"]).to_have_count(0)
    assert tab.stored() == [[], []]


def test_a_later_version_is_named_and_left_alone(tab):
    record = {"version": 3, "id": "later", "updated": 1}
    put(tab, {"record": record, "files": {}})
    expect(tab["#problem"]).to_contain_text("A newer version")
    tab.ask("Hello")
    assert record in tab.stored()[0]


def test_two_tabs_that_change_one_conversation_both_keep_their_work(tab):
    tab.ask("Shared")
    other = tab.open_again()
    expect(other.locator(".reply")).to_have_count(1)
    other.locator("#message").fill("Theirs")
    wait_for_draft(tab, "Theirs")
    tab["#message"].fill("Ours")
    wait_for_draft(tab, "Ours")
    assert sorted(each["draft"]["text"] for each in tab.stored()[0]) == ["Ours", "Theirs"]


def test_without_storage_the_page_says_so_and_still_chats(tab):
    tab.page.add_init_script("indexedDB.open = () => { throw new Error('Denied') }")
    tab.reload()
    expect(tab.ask("Hello")).to_contain_text('text "Hello"')
    expect(tab["#problem"]).to_contain_text("cannot store this conversation")
    assert tab.warns_of_leaving()


def test_a_second_tab_follows_the_turns_and_the_model_gets_what_is_shown(tab, served):
    tab["#speak"].click()
    numbers = " ".join(map(str, range(100, 220)))
    served.script({"when": "Count", "say": numbers, "tokens_per_second": 80, "once": True})
    tab.send("Count")
    expect(tab[".reply"]).to_contain_text("120")
    other = tab.open_again()
    expect(other.locator(".reply")).to_contain_text("219")
    expect(tab[".reply footer"]).to_be_visible()
    other.locator("#message").fill("Theirs")
    other.locator("#message").press("Enter")
    expect(tab[".reply"].last).to_contain_text('text "Theirs"')
    expect(tab[".reply footer > span"]).to_have_count(0)
    expect(tab.ask("Ours")).to_contain_text("2 earlier turns")
    assert [numbers in entry["prompt"] for entry in served.journal()[-2:]] == [True, True]
    expect(other.locator(".question p")).to_have_text(["Count", "Theirs", "Ours"])
    assert len(tab.stored()[0]) == 1


def test_a_reply_that_grows_is_never_stored_under_an_earlier_text_s_id(tab):
    turns = ScriptedTurns(tab)
    turns.begin("Count")
    ids = []
    for piece, so_far in (("One", "One"), (" two", "One two")):
        turns.say(piece)
        pattern = rf'"id": "(\w+)", "text": "{so_far}"'
        found = tab.wait_until(lambda p=pattern: re.search(p, json.dumps(tab.stored())), "a save")
        ids.append(found[1])
    assert ids[0] != ids[1]


@pytest.mark.parametrize("is_told", [True, False], ids=["awake", "frozen"])
def test_a_deleted_conversation_stays_deleted_in_a_second_tab(tab, is_told):
    tab.ask("Secret")
    other = tab.open_again()
    expect(other.locator(".reply")).to_have_count(1)
    if not is_told:
        tab.page.evaluate("() => { BroadcastChannel.prototype.postMessage = () => {} }")
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.button("Delete Secret").click()
    expect(tab["#chat-list li"]).to_have_count(0)
    other.locator("#message").fill("x")
    wait_for_draft(tab, "x")
    assert "Secret" not in json.dumps(tab.stored())
    expect(other.locator("#problem")).to_contain_text("deleted in another tab")
    expect(other.locator(".reply")).to_have_count(0)


def test_a_block_left_open_ends_with_its_reply_in_the_export(tab, downloads):
    whole = "1. Run\n   ```py\n   a()\n   ```\n\n$$x$$ end"
    replies = ["```py\nfirst(", "- ~~~\n  a\n\n````\n```\nb", "<!-- note", whole]
    turns = ScriptedTurns(tab)
    for reply in replies:
        turns.begin("Code")
        turns.say(reply)
        tab["#stop"].click()
    tab.attach("a.png", picture := image_bytes(), "image/png")
    expect(tab[".chip"]).to_have_attribute("aria-busy", "false")
    tab["#message"].fill("Last")
    wait_for_draft(tab, "Last")
    exported = export(tab, "Code", downloads, ending=base64.b64encode(picture).decode())
    html = MarkdownIt().render(exported)
    assert re.findall("<h2>(.*)</h2>", html) == ["You", "MiniCPM-o"] * 4 + ["Draft"]
    assert '<img src="data:image/png' in html
    assert '<code class="language-py">first(' in html
    assert f"\n\n{whole}\n\n" in exported


def test_conversations_have_dates_and_titles_and_can_be_renamed_and_searched(tab, served):
    served.script({"say": "**Rain** is coming", "bare": True, "once": True})
    tab.attach("recording.wav", audio_bytes(tone(1)), "audio/wav")
    tab.ask("")
    tab["#new-chat"].click()
    expect(tab["#welcome"]).to_be_visible()
    tab.ask("Trains")
    titles = tab["#chat-list .title"]
    expect(titles).to_have_text(["Trains", "Rain is coming"])
    expect(tab["#chat-list time"]).to_have_text([re.compile(r"^20\d\d-\d\d-\d\d \d\d:\d\d$")] * 2)
    names = iter(["天气", "Travel"])
    tab.page.on("dialog", lambda dialog: dialog.accept(next(names)))
    tab.button("Rename Rain is coming").click()
    expect(titles).to_have_text(["Trains", "天气"])
    tab.button("Rename Trains").click()
    expect(titles).to_have_text(["Travel", "天气"])
    tab.reload()
    for query, found in (("COMING .wav", ["天气"]), ("trav", ["Travel"]), ("snow", [])):
        tab["#search"].fill(query)
        expect(titles).to_have_text(found)
    expect(tab["#not-found"]).to_be_visible()
