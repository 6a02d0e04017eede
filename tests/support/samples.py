"""Makers of sound, pictures and videos for tests, and measures of what came out.

Makers of files return bytes: `path.write_bytes(audio_bytes(tone(), format="mp3"))`.
"""

import io
import struct
from fractions import Fraction
from pathlib import Path

import numpy as np

# Small files in forms that the makers below cannot write.
FILES = Path(__file__).parents[1] / "media" / "files"
RATE = 16_000
RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
WHITE = (255, 255, 255)
QUADRANTS = [RED, GREEN, BLUE, YELLOW]
SOUNDFILE_FORMATS = ("wav", "wavex", "rf64", "flac", "ogg", "aiff", "caf")
# Muxer and codec.
AV_FORMATS = {
    "mp3": ("mp3", "libmp3lame"),
    "opus": ("ogg", "libopus"),
    "m4a": ("ipod", "aac"),
    "aac": ("adts", "aac"),
    "webm": ("webm", "libopus"),
    "wma": ("asf", "wmav2"),
}
# Muxer, video codec and audio codec.
VIDEO_FORMATS = {
    "mp4": ("mp4", "libx264", "aac"),
    "mov": ("mov", "mpeg4", "aac"),
    "webm": ("webm", "libvpx", "libopus"),
    "mkv": ("matroska", "mpeg4", "flac"),
    "avi": ("avi", "mpeg4", "pcm_s16le"),
    "flv": ("flv", "libx264", "aac"),
    "ts": ("mpegts", "libx264", "aac"),
}


def tone(seconds=1.0, frequency=440.0, rate=RATE, amplitude=0.5):
    time = np.arange(round(seconds * rate)) / rate
    return (amplitude * np.sin(2 * np.pi * frequency * time)).astype(np.float32)


def silence(seconds, rate=RATE):
    return np.zeros(round(seconds * rate), np.float32)


def with_pauses(lengths, pause=0.6, rate=RATE, amplitude=0.5):
    """Tones of these lengths in seconds, at 300, 400, 500... Hz, with silence between them."""
    parts = []
    for index, seconds in enumerate(lengths):
        parts += [silence(pause, rate), tone(seconds, 300 + 100 * (index % 30), rate, amplitude)]
    return np.concatenate(parts[1:])


def dominant_frequency(samples, rate=RATE):
    """In Hz, of an array or of float32 PCM bytes."""
    if isinstance(samples, bytes):
        samples = np.frombuffer(samples, "<f4")
    spectrum = np.abs(np.fft.rfft((samples - np.mean(samples)) * np.hanning(len(samples))))
    return float(spectrum.argmax() * rate / len(samples))


def loudness(samples):
    """The amplitude of a tone with the same power."""
    return float(np.sqrt(2 * np.mean(np.square(samples))))


def audio_bytes(samples, rate=RATE, format="wav", subtype=None, **muxer_options):
    """A file of (frames,) or (frames, channels). `subtype` is soundfile's, such as "ULAW"."""
    file = io.BytesIO()
    if format in SOUNDFILE_FORMATS:
        import soundfile

        channels = 1 if samples.ndim == 1 else samples.shape[1]
        with soundfile.SoundFile(file, "w", rate, channels, subtype, format=format) as sound:
            for start in range(0, len(samples), rate):
                sound.write(samples[start : start + rate])
        return file.getvalue()
    import av

    muxer, codec = AV_FORMATS[format]
    with av.open(file, "w", format=muxer, container_options=muxer_options) as container:
        _mux_sound(container, _add_sound(container, codec, samples, rate), samples, rate)
    return file.getvalue()


def unfinished(wav, size=0):
    """A WAV as a recorder leaves it that was killed, or that wrote to a pipe."""
    at = wav.index(b"data") + 4
    mark = struct.pack("<I", size)
    return wav[:4] + mark + wav[8:at] + mark + wav[at + 4 :]


def amr_bytes(seconds=1.0):
    """AMR at 12.2 kbit/s. PyAV has no encoder for it, so this is one frame's buzz, repeated."""
    frame = b"\x3c" + np.random.default_rng(1).bytes(31)
    return b"#!AMR\n" + frame * round(seconds * 50)


def decode_audio(data):
    """(first channel, rate) by FFmpeg alone, as an independent reader of what we write."""
    import av

    with av.open(io.BytesIO(data)) as container:
        planar = av.AudioResampler(format="fltp")
        frames = [out for frame in container.decode(audio=0) for out in planar.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate


def picture(width=64, height=48, colours=QUADRANTS):
    """A Pillow image with a colour in each quadrant, in reading order."""
    import PIL.Image

    quadrants = PIL.Image.fromarray(np.array(colours, np.uint8).reshape(2, 2, -1))
    return quadrants.resize((width, height), PIL.Image.Resampling.NEAREST)


def image_bytes(image=None, format="PNG", orientation=None, **options):
    """A file of `image` (default: `picture()`), with an EXIF orientation if one is given."""
    import PIL.Image

    if orientation:
        options["exif"] = PIL.Image.Exif()
        options["exif"][0x0112] = orientation
    file = io.BytesIO()
    (image or picture()).save(file, format, **options)
    return file.getvalue()


def quadrant_colours(data):
    """The colours of an image file's quadrants, with each channel rounded to 0 or 255."""
    import PIL.Image

    image = PIL.Image.open(io.BytesIO(data)).convert("RGB")
    centres = [(image.width * x // 4, image.height * y // 4) for y in (1, 3) for x in (1, 3)]
    return [tuple(255 * (value > 127) for value in image.getpixel(at)) for at in centres]


def colours_at(second):
    """The quadrants of `video_bytes` during that second."""
    return [QUADRANTS[(second + index) % 4] for index in range(4)]


def frequency_at(second):
    """The tone of `video_bytes` during that second."""
    return 400 + 200 * (second % 30)


def video_bytes(
    seconds=3,
    format="mp4",
    *,
    size=(64, 48),
    fps=10,
    sound=True,
    sound_start=0,
    rotation=0,
    mirrored=False,
):
    """`sound` may also be 16 kHz samples. `rotation` is what a player applies, anticlockwise.

    After that, the player swaps left and right if the video is `mirrored`.
    """
    import av

    muxer, video_codec, audio_codec = VIDEO_FORMATS[format]
    if sound is True:
        tones = [tone(1, frequency_at(second)) for second in range(int(seconds) + 1)]
        sound = np.concatenate(tones)[: round(seconds * RATE)]
    file = io.BytesIO()
    with av.open(file, "w", format=muxer) as container:
        track = container.add_stream(video_codec, rate=fps)
        track.width, track.height = size
        if rotation or mirrored:
            track.set_display_rotation(rotation, hflip=mirrored)
        if sound is not False:
            sound_track = _add_sound(container, audio_codec, sound, RATE)
        for index in range(round(seconds * fps)):
            frame = av.VideoFrame.from_image(picture(*size, colours_at(int(index / fps))))
            frame.pts, frame.time_base = index, 1 / Fraction(fps)
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
        if sound is not False:
            _mux_sound(container, sound_track, sound, RATE, sound_start)
    return file.getvalue()


def _layout(samples):
    return {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[samples.size // len(samples)]


def _add_sound(container, codec, samples, rate):
    track = container.add_stream(
        codec, rate=48_000 if codec == "libopus" else rate, layout=_layout(samples)
    )
    track.bit_rate = 48_000 * (samples.size // len(samples))
    return track


def _mux_sound(container, track, samples, rate, start=0):
    import av

    packed = np.ascontiguousarray(samples, np.float32).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=_layout(samples))
    frame.sample_rate, frame.pts, frame.time_base = rate, round(start * rate), Fraction(1, rate)
    container.mux(track.encode(frame))
    container.mux(track.encode(None))
