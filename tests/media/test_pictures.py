import io
import struct
import subprocess
import sys
import zlib

import av
import numpy as np
import PIL.Image
import PIL.ImageCms
import PIL.ImageOps
import pytest

from omni_ascend.errors import RefusedError
from omni_ascend.media.parts import contact_sheet, image_part
from tests.support import samples as make
from tests.support.environment import REPO
from tests.support.samples import QUADRANTS, WHITE, image_bytes, picture, quadrant_colours


def opened(part):
    image = PIL.Image.open(io.BytesIO(part.jpeg))
    assert (image.format, image.mode, image.size) == ("JPEG", "RGB", (part.width, part.height))
    return image


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *((format, "RGB") for format in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "AVIF")),
        ("JPEG", "CMYK"),
        ("TIFF", "CMYK"),
        ("PNG", "P"),
        ("GIF", "P"),
    ],
)
def test_colours_survive_every_format_and_a_misleading_name(tmp_path, format, mode):
    path = tmp_path / "照片.EPS"
    path.write_bytes(image_bytes(picture().convert(mode), format))
    part = image_part(path)
    assert opened(part).size == (64, 48)
    assert quadrant_colours(part.jpeg) == QUADRANTS


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(format, orientation):
    data = image_bytes(format=format, orientation=orientation)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
    part = image_part(data)
    assert opened(part).size == ((48, 64) if orientation > 4 else (64, 48))
    assert quadrant_colours(part.jpeg) == quadrant_colours(image_bytes(upright))
    assert not opened(part).getexif()


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    "metadata",
    [
        {"exif": b"Exif\0\0nonsense"},
        {"icc_profile": b"nonsense"},
        {"icc_profile": PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()},
    ],
)
def test_metadata_neither_stops_a_picture_nor_travels_with_it(metadata):
    part = image_part(image_bytes(format="JPEG", comment="private", **metadata))
    assert quadrant_colours(part.jpeg) == QUADRANTS
    assert not {"comment", *metadata} & set(opened(part).info)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "GIF"])
def test_transparency_becomes_white(format):
    image = picture(colours=[(0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 255, 0), (255, 0, 0, 255)])
    part = image_part(image_bytes(image, format))
    assert quadrant_colours(part.jpeg) == [WHITE, (0, 0, 0), WHITE, make.RED]


@pytest.mark.parametrize(
    ("format", "value"), [("PNG", np.uint16(0x6400)), ("TIFF", np.float32(100 / 255))]
)
def test_deep_grey_keeps_its_shade(format, value):
    part = image_part(image_bytes(PIL.Image.fromarray(np.full((32, 32), value)), format))
    assert opened(part).getpixel((9, 9)) == pytest.approx((100, 100, 100), abs=2)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_large_picture_is_scaled_to_nine_tiles(format):
    part = image_part(image_bytes(picture(3200, 2400), format))
    assert 0.99 < part.width * part.height / (9 * 448**2) <= 1
    assert part.width / part.height == pytest.approx(4 / 3, abs=0.01)
    assert quadrant_colours(part.jpeg) == QUADRANTS


@pytest.mark.parametrize("size", [(1, 1), (2, 13), (1, 5000), (70_000, 2), (500, 3)])
def test_specks_and_strips_get_a_safe_shape(size):
    image = opened(image_part(image_bytes(PIL.Image.new("RGB", size, "black"))))
    assert min(image.size) >= max(14, max(image.size) // 32)
    assert image.width * image.height <= 9 * 448**2
    assert image.convert("L").getextrema()[0] < 50


def test_the_pixel_limit_is_checked_from_the_header():
    png = image_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 50_000) + png[24:29]
    huge = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    with pytest.raises(RefusedError, match=r"a has 3000000000 pixels.* is 65000000") as refusal:
        image_part(huge, name="a")
    assert refusal.value.reason == "image_too_large"
    assert image_part(png, max_pixels=64 * 48).width == 64
    with pytest.raises(RefusedError, match="3071"):
        image_part(png, max_pixels=64 * 48 - 1)


def test_a_contact_sheet_keeps_its_frames_in_reading_order():
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    frames = [image_part(image_bytes(picture(colours=[colour] * 4))) for colour in colours]
    assert list(quadrant_colours(contact_sheet(frames).jpeg)) == [*colours, (255, 255, 255)]


def test_white_text_on_nothing_stays_visible():
    shades = np.asarray(opened(image_part(make.FILES / "white-text.png")).convert("L"))
    assert np.median(shades) < 10 and shades.max() > 245


@pytest.mark.parametrize(
    ("format", "mode"),
    [("PNG", "RGBA"), ("PNG", "LA"), ("WEBP", "RGBA"), ("GIF", "RGBA"), ("TIFF", "RGBA")],
)
@pytest.mark.parametrize("inks", [(255, 255), (0, 0), (255, 0), (230, 128)])
def test_every_ink_stands_out_from_the_background(format, mode, inks):
    clear = (255, 255, 255, 0)
    image = picture(colours=[clear, *((ink, ink, ink, 255) for ink in inks), clear]).convert(mode)
    shades = opened(image_part(image_bytes(image, format))).convert("L")
    background, *seen = (shades.getpixel(at) for at in [(16, 12), (48, 12), (16, 36)])
    assert seen == pytest.approx(inks, abs=6)
    assert min(abs(ink - background) for ink in inks) > 100


def test_deep_white_on_nothing_stays_visible():
    values = np.repeat(np.uint16([[7, 65535]]), 32, axis=1).repeat(32, axis=0)
    image = opened(image_part(image_bytes(PIL.Image.fromarray(values), transparency=7)))
    assert (image.getpixel((9, 9)), image.getpixel((50, 9))) == ((0, 0, 0), WHITE)


def test_a_heic_photo_is_read():
    photo = (make.FILES / "photo.heic").read_bytes()
    with av.open(io.BytesIO(photo)) as other_reader:
        expected = next(other_reader.decode(video=0)).to_image()
    image = opened(image_part(photo))
    assert image.size == expected.size
    assert np.abs(np.asarray(image, int) - np.asarray(expected)).mean() < 20
    with pytest.raises(RefusedError, match="the limit is 99"):
        image_part(photo, max_pixels=99)
    with pytest.raises(RefusedError, match=r"photo is (damaged or )?truncated"):
        image_part(photo[:-20], name="photo")


def huge_jpeg(width, height):
    """Blue above green. Bands between restart marks can be repeated, so none is held whole."""
    bands = []
    for colour in (make.BLUE, make.GREEN):
        band = image_bytes(PIL.Image.new("RGB", (width, 16), colour), "JPEG", restart_marker_rows=1)
        scan = band.index(b"\xff\xda") + 14
        bands += [band[scan:-2]] * (height // 32)
    size = band.index(b"\xff\xc0") + 5
    header = band[:size] + struct.pack(">H", len(bands) * 16) + band[size + 2 : scan]
    marked = (one + bytes([0xFF, 0xD0 + index % 8]) for index, one in enumerate(bands))
    return header + b"".join(marked)[:-2] + b"\xff\xd9"


@pytest.mark.parametrize("size", [(8192, 6144), (16384, 12288)])
def test_a_phones_largest_jpeg_is_read_in_little_memory(tmp_path, size):
    (tmp_path / "photo.jpg").write_bytes(huge_jpeg(*size))
    script = """
import pathlib, re, sys
from omni_ascend.media.parts import image_part
sys.stdout.buffer.write(image_part(sys.argv[1]).jpeg)
sys.stderr.write(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
    command = [sys.executable, "-c", script, tmp_path / "photo.jpg"]
    result = subprocess.run(command, cwd=REPO, capture_output=True, check=True)
    assert quadrant_colours(result.stdout) == [make.BLUE, make.BLUE, make.GREEN, make.GREEN]
    assert int(result.stderr) < 150_000  # KiB; the smaller of the two takes 200 MB at full size


def test_a_jpeg_that_would_be_held_at_full_size_has_the_lower_limit():
    def claiming(side, **options):
        jpeg = image_bytes(format="JPEG", **options)
        at = jpeg.index(b"\xff\xc2" if options else b"\xff\xc0") + 5
        return jpeg[:at] + struct.pack(">HH", side, side) + jpeg[at + 4 :]

    scan = b"\xff\xda\0\x0c\3\1\0\2\x11\3\x11"
    colour_by_colour = claiming(9000).replace(scan, b"\xff\xda\0\x08\1\1\0")
    for jpeg in (claiming(9000, progressive=True), colour_by_colour):
        with pytest.raises(RefusedError, match="the limit is 65000000"):
            image_part(jpeg)
    with pytest.raises(RefusedError, match="the limit is 210000000"):
        image_part(claiming(15_000))


def test_a_heic_photo_is_turned_once():
    """As a phone does, the file states its rotation both in the container and in EXIF."""
    part = image_part(make.FILES / "turned.heic")
    assert (part.width, part.height) == (64, 128)
    assert quadrant_colours(part.jpeg) == [QUADRANTS[index] for index in (2, 0, 3, 1)]
