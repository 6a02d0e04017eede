"""A real browser with a fake microphone and camera, and the page as a user meets it."""

import json
import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.environment import PATIENCE, require
from tests.support.samples import audio_bytes, tone

MICROPHONE_HERTZ = 440
# The simulator counts zero crossings, so each dropout of a busy machine lowers its reading.
HEARD_HERTZ = pytest.approx(MICROPHONE_HERTZ, rel=0.3)
# Leads to loopback too, but the browser does not know that, and treats it as insecure.
REMOTE_NAME = "omni.test"
TIMEOUT_MS = 60_000 * PATIENCE
IN_FIREFOX = os.environ.get("OMNI_TEST_BROWSER") == "firefox"
chromium_only = pytest.mark.skipif(IN_FIREFOX, reason="needs sound, downloads or an IME")
_FIREFOX_PREFERENCES = {
    # A machine without a mouse would otherwise count as having no pointer.
    "ui.primaryPointerCapabilities": 6,
    "network.dns.forceResolve": "127.0.0.1",
}
_PERMISSIONS = [] if IN_FIREFOX else ["microphone", "camera"]
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--use-fake-device-for-media-stream",
    f"--host-resolver-rules=MAP {REMOTE_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SPIES = """
window.seen = {pieces: [], tracks: [], violations: []};
addEventListener("securitypolicyviolation", (event) => seen.violations.push(event.blockedURI));
const source = AudioBufferSourceNode.prototype, {start, stop} = source;
source.start = function (at) {
  const now = this.context.currentTime, seconds = this.buffer.duration;
  seen.pieces.push(this.piece = {at, now, seconds, stopped: false});
  start.call(this, at);
};
source.stop = function () { this.piece.stopped = true; stop.call(this); };
const devices = navigator.mediaDevices, ask = devices?.getUserMedia.bind(devices);
if (ask) devices.getUserMedia = async (wanted) => {
  const stream = await ask(wanted);
  seen.tracks.push(...stream.getTracks());
  return stream;
};
"""
_STORED = """async () => {
  const result = (asked) => new Promise((done) => asked.onsuccess = () => done(asked.result));
  const database = await result(indexedDB.open("omni-ascend"));
  const store = (name) => database.transaction(name).objectStore(name);
  return [await result(store("conversations").getAll()), await result(store("files").getAllKeys())];
}"""


@contextmanager
def start_browser(folder):
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield _firefox(playwright) if IN_FIREFOX else _chromium(playwright, folder)


def _firefox(playwright):
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=require(shutil.which("firefox-esr"), "firefox-esr"),
        firefox_user_prefs=_FIREFOX_PREFERENCES,
    )


def _chromium(playwright, folder):
    # The louder whistle lies above what 16 kHz can hold: careless resampling makes it 5 kHz.
    sound = tone(5, MICROPHONE_HERTZ, 48000, 0.2) + tone(5, 11000, 48000, 0.4)
    wav = folder / "microphone.wav"
    wav.write_bytes(audio_bytes(sound, 48000, subtype="PCM_16"))
    program = require(shutil.which("chromium"), "chromium")
    flags = [*_FLAGS, f"--use-file-for-fake-audio-capture={wav}"]
    return playwright.chromium.launch(executable_path=program, args=flags)


class Tab:
    def __init__(self, browser, url, **options):
        options = {"locale": "en-GB", "permissions": _PERMISSIONS} | options
        self.url = url
        self.page = browser.new_context(**options).new_page()
        self.page.set_default_timeout(TIMEOUT_MS)
        self.addresses, self.errors, self.sent = [], [], []
        self.page.on("request", lambda request: self.addresses.append(request.url))
        self.page.on("websocket", self._watch)
        self.page.on("pageerror", lambda error: self.errors.append(error.message))
        self.page.add_init_script(_SPIES)
        self.page.goto(url)

    def _watch(self, socket):
        self.addresses.append(socket.url)
        socket.on("framesent", lambda text: self.sent.append(json.loads(text)))

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def press_again(self, selector):
        """Slowly enough not to be the second half of a double tap."""
        self[selector].click(delay=600)

    def copied_by(self, button):
        self.page.evaluate("() => { navigator.clipboard.writeText = async (t) => seen.copied = t }")
        button.click()
        return self.page.evaluate("seen.copied")

    def stored(self):
        """The records in the browser, and the keys of their files."""
        return self.page.evaluate(_STORED)

    def send(self, text):
        self["#message"].fill(text)
        self["#message"].press("Enter")

    def ask(self, text):
        """The reply's element, once it is whole."""
        earlier = self[".reply footer"].count()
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

    def check_and_close(self):
        violations = self.page.evaluate("seen.violations")
        self.page.context.close()
        hosts = {urlsplit(address.removeprefix("blob:")).netloc for address in self.addresses}
        # The browser's own media controls draw their icons from data URLs, which have no host.
        assert hosts - {""} == {urlsplit(self.url).netloc}
        assert not violations
        assert not self.errors
