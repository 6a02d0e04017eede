"""Conversations that the browser keeps."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.gateway.page.browsing import ENDLESS
from tests.support.environment import wait_until
from tests.support.samples import image_bytes

FIXTURE = Path(__file__).parents[2] / "released/version_1/page-conversation.json"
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


def test_version_1_opens_whole_and_can_be_exported_and_deleted(tab, served, downloads):
    stored = json.loads(FIXTURE.read_text("utf-8"))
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
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.page.get_by_role("button", name="Delete 这是什么？").click()
    expect(tab["#chat-list li"]).to_have_count(0)
    assert tab.stored() == [[], []]


def test_a_later_version_is_named_and_left_alone(tab):
    record = {"version": 2, "id": "later", "updated": 1}
    put(tab, {"record": record, "files": {}})
    expect(tab["#problem"]).to_contain_text("A newer version")
    tab.ask("Hello")
    assert record in tab.stored()[0]


def test_two_tabs_that_change_one_conversation_both_keep_their_work(tab):
    tab.ask("Shared")
    other = tab.page.context.new_page()
    other.goto(tab.url)
    other.locator("#chat-list .title").click()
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
