"""The recording that the stored transcription journal belongs to."""

import struct
import wave

RATE = 16_000
# Pitch in Hz and length in seconds. The journal holds the first, the second and the fourth.
TONES = ((250, 26), (320, 15), (400, 25), (500, 27), (800, 12))


def write_recording(path):
    """Square waves with pauses between. Integers only, since a journal is named by a digest."""
    high, low = struct.pack("<h", 8000), struct.pack("<h", -8000)
    tones = []
    for pitch, seconds in TONES:
        half = RATE // pitch // 2
        tones.append((high * half + low * half) * pitch * seconds)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(bytes(RATE).join(tones))
    return path
