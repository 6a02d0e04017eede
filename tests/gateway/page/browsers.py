"""The system's Chromium and Firefox, each with a fake microphone and camera, and no network."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.environment import PATIENCE, require, wait_until
from tests.support.samples import audio_bytes, tone

MICROPHONE_HERTZ = 440
# Leads to loopback too, but the browser does not know that, and treats it as insecure.
REMOTE_NAME = "omni.test"
TIMEOUT_MS = 60_000 * PATIENCE
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--use-fake-device-for-media-stream",
    f"--host-resolver-rules=MAP {REMOTE_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# On top of Playwright's, which turn off telemetry, updates and safe browsing.
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.dns.localDomains": REMOTE_NAME,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.download.alwaysOpenPanel": False,
    "media.navigator.streams.fake": True,
    "media.navigator.audio.fake_frequency": MICROPHONE_HERTZ,
    # Playwright can set neither a tab's permissions nor its colour scheme (0 is dark) in Firefox.
    "media.navigator.permission.disabled": True,
    "layout.css.prefers-color-scheme.content-override": 0,
    # Playwright loses hold of a page that Back takes from this cache, and hangs.
    "browser.sessionhistory.max_total_viewers": 0,
    # A machine without a mouse would otherwise count as having no pointer.
    "ui.primaryPointerCapabilities": 6,
}


@contextmanager
def start_chromium(playwright, downloads):
    program = require(shutil.which("chromium"), "chromium")
    # The louder whistle lies above what 16 kHz can hold: careless resampling makes it 5 kHz.
    sound = tone(5, MICROPHONE_HERTZ, 48000, 0.2) + tone(5, 11000, 48000, 0.4)
    with tempfile.TemporaryDirectory() as folder:
        wav = Path(folder, "microphone.wav")
        wav.write_bytes(audio_bytes(sound, 48000, subtype="PCM_16"))
        flags = [*_CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={wav}"]
        with playwright.chromium.launch(
            executable_path=program, args=flags, downloads_path=downloads
        ) as browser:
            yield browser


@contextmanager
def start_firefox(playwright, downloads):
    program = require(shutil.which("firefox-esr"), "firefox-esr")
    # Not pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        socket = Path(folder, "sound")
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "XDG_RUNTIME_DIR": folder,
            "PULSE_SERVER": f"unix:{socket}",
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
            # Also makes Firefox obey `services.settings.server`.
            "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
        }
        with (
            _silent_loudspeaker(socket, environment),
            playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=program,
                env=environment,
                downloads_path=downloads,
                firefox_user_prefs=_FIREFOX_PREFERENCES,
            ) as browser,
        ):
            yield browser


@contextmanager
def _silent_loudspeaker(socket, environment):
    """Firefox starts no AudioContext without an output device, not even to record."""
    command = [
        require(shutil.which("pulseaudio"), "pulseaudio"),
        "-n",
        "--exit-idle-time=-1",
        "--realtime=no",
        "--high-priority=no",
        "--disable-shm",
        "--log-level=error",
        "--load=module-null-sink norewinds=1",
        f"--load=module-native-protocol-unix auth-anonymous=1 socket={socket}",
    ]
    process = subprocess.Popen(command, env=environment)
    try:
        wait_until(lambda: socket.exists() or process.poll() is not None, "PulseAudio")
        assert process.poll() is None, "PulseAudio did not start"
        yield
    finally:
        process.kill()
        process.wait()
