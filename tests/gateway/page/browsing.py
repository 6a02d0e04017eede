"""The page as a user meets it."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.gateway.page.browsers import TIMEOUT_MS
from tests.support.environment import wait_until

# A rule for a reply that begins at once, and outlasts any test.
ENDLESS = {"when": "Go on", "say": "On and ", "bare": True, "repeat": 200, "tokens_per_second": 4}
_STORED = """async () => {
  const result = (asked) => new Promise((done) => asked.onsuccess = () => done(asked.result));
  const database = await result(indexedDB.open("omni-ascend"));
  const store = (name) => database.transaction(name).objectStore(name);
  return [await result(store("conversations").getAll()), await result(store("files").getAllKeys())];
}"""


class Tab:
    def __init__(self, browser, url, **options):
        self.in_firefox = browser.browser_type.name == "firefox"
        permissions = [] if self.in_firefox else ["microphone", "camera", "clipboard-write"]
        options = {"locale": "en-GB", "permissions": permissions} | options
        self.url = url
        self.page = browser.new_context(**options).new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.requested, self.errors = [], []
        self.page.on("request", lambda request: self.requested.append(request.url))
        self.page.on("pageerror", self._note_error)
        self.page.add_init_script(path=Path(__file__).with_name("spies.js"))
        self.page.goto(url)

    def _note_error(self, error):
        # Firefox also reports a socket or a file that failed to open, under no exception's name.
        if not self.in_firefox or re.match(r"\w*Error\b|uncaught", error.name or error.message):
            self.errors.append(f"{error.name}: {error.message}")

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def reload(self):
        """Until the stored conversation is open again, which is when the input gets the focus."""
        self.page.reload()
        expect(self["#message"]).to_be_focused()

    def wait_until(self, condition, what):
        # Playwright runs our handlers only while it is being called.
        return wait_until(lambda: self.page.title() and condition(), what)

    def double_tap(self, selector):
        self.page.evaluate("pace.msBeforeClicks = [1000, 300]")
        self[selector].dblclick()

    def hold_speech(self):
        """Stop the loudspeaker's clock, so that no speech runs out. Call it before the first."""
        self.page.evaluate("pace.speechHeld = true")

    def copied_by(self, button):
        """What a paste gives afterwards."""
        button.evaluate(
            """(button) => new MutationObserver(() => button.dataset.said ??= button.textContent)
                .observe(button, {childList: true, subtree: true})"""
        )
        button.click()
        expect(button).to_have_attribute("data-said", "Copied")
        self["#message"].fill("")
        self["#message"].press("Control+v")
        expect(self["#message"]).not_to_have_value("")
        return self["#message"].input_value()

    def stored(self):
        """The records in the browser, and the keys of their files."""
        return self.page.evaluate(_STORED)

    def send(self, text):
        self["#message"].fill(text)
        self["#message"].press("Enter")

    def ask(self, text):
        """The reply's element, once it is whole."""
        earlier = self[".reply"].count()  # just after a reload, their footers are still to come
        self.send(text)
        expect(self[".reply footer"]).to_have_count(earlier + 1)
        return self[".reply"].last

    def attach(self, name, data, kind="application/octet-stream"):
        self["#files"].set_input_files({"name": name, "mimeType": kind, "buffer": data})

    def pieces(self):
        """The speech that has been given to the browser to play."""
        return self.page.evaluate("seen.pieces")

    def devices(self):
        return self.page.evaluate("seen.tracks.map((track) => `${track.kind} ${track.readyState}`)")

    def frames(self):
        """The address and length of each message sent on a WebSocket."""
        return self.page.evaluate("seen.frames")

    def uploads(self):
        return [json.loads(body) for body in self.page.evaluate("seen.uploads")]

    def addresses(self):
        return self.requested + [frame["url"] for frame in self.frames()]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def open_again(self):
        """A second tab, on the newest conversation."""
        other = self.page.context.new_page()
        other.on("pageerror", self._note_error)
        other.goto(self.url)
        other.locator("#chat-list .title").first.click()
        return other

    def warns_of_leaving(self):
        return self.page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    def check_and_close(self):
        with self.page.context:
            self.page.unroute_all(behavior="ignoreErrors")
            violations, addresses = self.page.evaluate("seen.violations"), self.addresses()
        hosts = {urlsplit(address.removeprefix("blob:")).netloc for address in addresses}
        # The browser's own media controls draw their icons from data URLs, which have no host.
        assert hosts - {""} == {urlsplit(self.url).netloc}, hosts
        assert not violations, violations
        assert not self.errors, self.errors


class ScriptedTurns:
    """Stands in for `/backend`, so that a test decides when each piece arrives."""

    def __init__(self, tab):
        self.tab, self.sockets = tab, []
        tab.page.route_web_socket("**/backend", lambda socket: self.sockets.append(socket))
        tab.reload()
        tab.hold_speech()

    def begin(self, question):
        self.after(lambda: self.tab.send(question))

    def after(self, action):
        """Until the session that `action` opens."""
        earlier = len(self.sockets)
        action()
        self.tab.wait_until(lambda: self.sockets[earlier:], "a session")

    def give(self, *events):
        for event in events:
            self.sockets[-1].send(json.dumps(event))

    def say(self, text, *before):
        self.give(*before, {"kind": "text", "text": text})
        expect(self.tab[".reply"].last).to_contain_text(text.split()[-1])

    def finish(self, text, **done):
        self.say(text)
        self.give({"type": "response.done", **done})
        expect(self.tab[".reply"].last.locator("footer")).to_be_visible()
