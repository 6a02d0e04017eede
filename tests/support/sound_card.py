"""A real PortAudio device whose microphone and loudspeaker are files, through ALSA's plugins."""

import ctypes.util
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.environment import require

_CONFIG = """
pcm.wire {{ type file; slave.pcm {{ type null }}; format raw; file "{played}" }}
pcm.source {{ type file; slave.pcm {{ type null }}; format raw; file "{echo}"; infile "{heard}" }}
pcm.!default {{ type asym; playback.pcm "wire"; capture.pcm "source" }}
"""


@dataclass(frozen=True)
class SoundCard:
    folder: Path

    @property
    def env(self):
        """ALSA reads this once in each process, so it is for a child."""
        return {"ALSA_CONFIG_PATH": str(self.folder / "alsa.conf")}

    def played(self):
        path = self.folder / "played"
        data = path.read_bytes() if path.exists() else b""
        return np.frombuffer(data, "<i2", len(data) // 2) / np.float32(2**15)


def sound_card(folder, heard=()):
    """`heard` is what the microphone picks up, at whichever rate it is opened with."""
    require(ctypes.util.find_library("portaudio"), "libportaudio2")
    paths = {name: folder / name for name in ("played", "heard", "echo")}
    paths["heard"].write_bytes((np.asarray(heard) * 32767).astype("<i2").tobytes())
    (folder / "alsa.conf").write_text(_CONFIG.format(**paths))
    return SoundCard(folder)
