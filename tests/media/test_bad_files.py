import select
import socket
from functools import cache

import av
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.errors import MediaError, RefusedError
from omni_ascend.media.audio import audio_seconds, load_audio
from omni_ascend.media.parts import has_video, image_part, video_parts
from tests.support import samples as make

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")

READERS = [load_audio, image_part, video_parts]
AUDIO = [*make.SOUNDFILE_FORMATS, *make.AV_FORMATS, "amr", "live webm", "fast m4a", "bare mp3"]
PICTURES = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]
FILES = [
    *((load_audio, format) for format in AUDIO),
    *((image_part, format) for format in PICTURES),
    *((video_parts, format) for format in make.VIDEO_FORMATS),
]
VARIANTS = {
    "live webm": {"format": "webm", "live": "1"},
    "fast m4a": {"format": "m4a", "movflags": "frag_keyframe+empty_moov"},
    "bare mp3": {"format": "mp3", "write_xing": "0", "id3v2_version": "0"},
}


@cache
def good_file(reader, format):
    if reader is image_part:
        speckles = np.random.default_rng(1).integers(0, 256, (32, 32, 3), np.uint8)
        return make.image_bytes(PIL.Image.fromarray(speckles), format)
    if reader is video_parts:
        return make.video_bytes(2, format)
    if format == "amr":
        return make.amr_bytes(3)
    noise = np.random.default_rng(1).uniform(-0.5, 0.5, 3 * 16_000).astype(np.float32)
    return make.audio_bytes(noise, **VARIANTS.get(format, {"format": format}))


@pytest.mark.parametrize("reader", READERS)
def test_missing_empty_and_foreign_files_are_named(tmp_path, reader):
    (tmp_path / "folder").mkdir()
    (tmp_path / "空.wav").touch()
    (tmp_path / "page.mp3").write_text("<html>Not found</html>\n" * 500)
    (tmp_path / "notes.wav").write_text("会议记录 notes\n" * 500, "utf-16")
    causes = {
        "missing": "does not exist",
        "folder": "is a folder",
        "空.wav": "is empty",
        "page.mp3": "is not .* in a supported format",
        "notes.wav": "is not .* in a supported format",
    }
    for name, cause in causes.items():
        with pytest.raises(MediaError, match=f"{name} {cause}"):
            reader(tmp_path / name)
        assert not has_video(tmp_path / name)
        assert audio_seconds(tmp_path / name) is None


@pytest.mark.parametrize(
    ("reader", "data", "cause"),
    [
        (load_audio, make.image_bytes(), "is a PNG picture, not audio"),
        (load_audio, make.video_bytes(1, sound=False), "has no sound track"),
        (load_audio, make.audio_bytes(make.silence(0)), "holds no samples"),
        (load_audio, make.audio_bytes(make.tone(), rate=1), "has a sample rate of 1 Hz"),
        (video_parts, b"\x02#!SILK_V3" + bytes(99), "is a SILK voice message"),
        (video_parts, make.image_bytes(format="JPEG"), "is a JPEG picture, not video"),
        (video_parts, make.audio_bytes(make.tone()), "has no video track"),
        (image_part, make.audio_bytes(make.tone()), "is not an image"),
        (image_part, make.image_bytes(format="EPS"), "is not an image"),
        (load_audio, b"\0\0\0\x18ftypheic" + bytes(99), "is a HEIC picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_wrong_kind_of_file(reader, data, cause):
    with pytest.raises(MediaError, match=f"upload {cause}"):
        reader(data, name="upload")


@pytest.mark.parametrize(("reader", "format"), FILES)
def test_a_truncated_file_is_reported(reader, format):
    data = good_file(reader, format)
    reader(data)
    for share in (0.31, 0.53, 0.91):
        with pytest.raises(MediaError, match=r"upload is (damaged or )?truncated"):
            reader(data[: int(len(data) * share) | 1], name="upload")


def test_an_mp3_cut_between_frames_is_told_by_its_header():
    data = good_file(load_audio, "mp3")
    with pytest.raises(MediaError, match="truncated"):
        load_audio(data[: -40 * 216])


@pytest.mark.parametrize(("reader", "format"), FILES)
def test_a_file_cut_inside_its_header_is_refused(reader, format):
    for length in (1, 4, 9, 13, 21, 30):
        with pytest.raises(MediaError, match="upload"):
            reader(good_file(reader, format)[:length], name="upload")


@given(st.sampled_from(FILES), st.dictionaries(st.integers(0, 700), st.integers(0, 255)))
def test_damage_ends_in_a_result_or_a_refusal_by_name(file, changes):
    reader, _ = file
    data = bytearray(good_file(*file))
    for position, byte in changes.items():
        data[position % len(data)] = byte
    limits = {} if reader is image_part else {"max_seconds": 10}
    try:
        reader(bytes(data), name="upload", **limits)
    except RefusedError as refusal:
        assert "upload" in refusal.cause


def references_to(target):
    return {
        "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n",
        "list.ffconcat": f"ffconcat version 1.0\nfile '{target}'\n",
        "list.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static">'
        '<Period><AdaptationSet mimeType="video/mp4"><Representation id="1">'
        f"<BaseURL>{target}</BaseURL></Representation></AdaptationSet></Period></MPD>",
    }


def assert_all_refuse(path):
    for source in (path, path.read_bytes()):
        assert not has_video(source)
        assert audio_seconds(source) is None
        for reader in READERS:
            with pytest.raises(MediaError, match="supported format"):
                reader(source)


def test_playlists_cannot_open_a_neighbouring_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.ts").write_bytes(make.video_bytes(2, "ts"))
    for name, text in references_to("private.ts").items():
        (tmp_path / name).write_text(text)
        assert_all_refuse(tmp_path / name)
    with av.open("list.ffconcat") as unguarded:
        assert unguarded.streams.video, "left to itself, FFmpeg follows the reference"


def test_playlists_cannot_open_an_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        for name, text in references_to(address).items():
            (tmp_path / name).write_text(text)
            assert_all_refuse(tmp_path / name)
        assert not select.select([listener], [], [], 0)[0]


def test_a_file_name_is_never_taken_for_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.mp3").write_bytes(make.audio_bytes(make.tone(1, 900), format="mp3"))
    path = (tmp_path / "concat:private.mp3").relative_to(tmp_path)
    path.write_bytes(make.audio_bytes(make.tone(1, 440), format="mp3"))
    assert make.dominant_frequency(load_audio(path)) == pytest.approx(440, abs=2)


def reference_movie(m4a, target):
    """`m4a` with silence for samples, and an alias that says its samples are in `target`."""
    record = bytes(10) + bytes(28) + bytes(12) + bytes([len(target)]) + target.ljust(63, b"\0")
    record += bytes(16) + b"\0\1\0\1" + bytes(16)
    record += b"\0\2" + (len(target) + 1).to_bytes(2, "big") + b"/" + target + b"\xff\xff\0\0"
    alias = (12 + len(record)).to_bytes(4, "big") + b"alis" + bytes(4) + record
    data = bytearray(m4a)
    moov = data.rindex(b"moov")
    samples = data.index(b"mdat") + 4
    data[samples : moov - 4] = bytes(moov - 4 - samples)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = data.index(box, moov) - 4
        size = int.from_bytes(data[at : at + 4], "big") + len(alias) - 12
        data[at : at + 4] = size.to_bytes(4, "big")
    at = data.index(b"url ", moov) - 4
    return bytes(data[:at] + alias + data[at + 12 :])


def test_a_reference_movie_cannot_open_its_target(tmp_path):
    private = make.audio_bytes(make.tone(), format="m4a")
    (tmp_path / "private.m4a").write_bytes(private)
    path = tmp_path / "reference.mov"
    path.write_bytes(reference_movie(private, b"private.m4a"))
    with av.open(str(path), options={"enable_drefs": "1"}) as unguarded:
        assert list(unguarded.decode(audio=0)), "the reference is a working one"
    with pytest.raises(MediaError, match=r"reference\.mov"):
        load_audio(path)
