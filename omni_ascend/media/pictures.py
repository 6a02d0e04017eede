"""Any ordinary picture as an upright RGB JPEG of a size and shape that the engine can use."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import PIL.Image
import PIL.ImageOps
from PIL.Image import Image as PilImage
from PIL.Image import Resampling

from omni_ascend.errors import MediaError, OmniError, RefusedError
from omni_ascend.media.sources import (
    DEFAULT_MAX_JPEG_PIXELS,
    DEFAULT_MAX_PIXELS,
    PICTURE_KINDS,
    MediaInput,
    check_pixels,
    damaged,
    truncated,
)
from omni_ascend.phrases import phrase
from omni_ascend.protocol.turn import Picture
from omni_ascend.reasons import Reason

TILE_PIXELS = 448 * 448
DETAIL_PIXELS = 9 * TILE_PIXELS
# The engine works in 14-pixel patches, and a very thin strip crashes it.
_MOST_ELONGATED = 32
_SMALLEST_SIDE = 14
_WHITE, _BLACK, _GREY = 255, 0, 128
# Shades nearer than this to the background are hard to see on it.
_LEAST_CONTRAST = 48
_NEGLIGIBLE_SHARE = 0.01


def load_picture(image: MediaInput, max_pixels: int | None) -> Picture:
    with image.open() as file:
        try:
            picture = _header(file, image)
            check_pixels(image.name, *picture.size, max_pixels or _default_limit(picture, file))
            picture.draft(None, fitted(*picture.size, DETAIL_PIXELS))
            picture.load()
        except OmniError:
            raise
        except PIL.Image.DecompressionBombError as error:
            raise RefusedError(
                phrase("{name}: {error}", name=image.name, error=error),
                "Scale it down.",
                reason=Reason.IMAGE_TOO_LARGE,
            ) from error
        except Exception as error:  # Pillow's readers raise a dozen types on damaged data.
            if "truncated" in str(error).lower():
                raise truncated(image.name) from error
            raise damaged(image.name, error) from error
        with suppress(Exception):  # Broken metadata is no reason to refuse good pixels.
            PIL.ImageOps.exif_transpose(picture, in_place=True)
        small = _scaled(_in_eight_bits(picture))
    return encoded(_in_srgb(small, picture.info.get("icc_profile")))


def fitted(width: float, height: float, most_pixels: int) -> tuple[int, int]:
    """The size at which a picture, with any margin that `encoded` adds, has at most that area."""
    longer, shorter = max(width, height), min(width, height)
    area = longer * max(shorter, longer / _MOST_ELONGATED)
    scale = _SMALLEST_SIDE if longer < _SMALLEST_SIDE else min(1, math.sqrt(most_pixels / area))
    return max(1, int(width * scale)), max(1, int(height * scale))


def encoded(picture: PilImage) -> Picture:
    shortest = max(_SMALLEST_SIDE, max(picture.size) // _MOST_ELONGATED)
    width, height = max(picture.width, shortest), max(picture.height, shortest)
    # A fresh canvas also leaves all metadata behind.
    canvas = PIL.Image.new("RGB", (width, height), (_background(picture),) * 3)
    corner = (width - picture.width) // 2, (height - picture.height) // 2
    canvas.paste(picture, corner, picture if picture.mode == "RGBA" else None)
    jpeg = io.BytesIO()
    canvas.save(jpeg, "JPEG", quality=92, subsampling=0)
    return Picture(jpeg.getvalue(), width, height)


def tiled(frames: Sequence[Picture]) -> Picture:
    width, height = fitted(frames[0].width, frames[0].height, 2 * TILE_PIXELS)
    sheet = PIL.Image.new("RGB", (2 * width, math.ceil(len(frames) / 2) * height), "white")
    for index, frame in enumerate(frames):
        with PIL.Image.open(io.BytesIO(frame.jpeg)) as picture:
            sheet.paste(picture.resize((width, height)), (index % 2 * width, index // 2 * height))
    return encoded(sheet)


def _background(picture: PilImage) -> int:
    """The shade behind transparent parts: white, unless another hides less of the picture."""
    if picture.mode != "RGBA":
        return _WHITE
    shades, opacity = np.asarray(picture.convert("LA")).reshape(-1, 2).T
    ink = np.bincount(shades, opacity, 256)

    def hidden(background: int) -> float:
        near = np.abs(np.arange(256) - background) < _LEAST_CONTRAST
        return float(max(ink[near].sum(), _NEGLIGIBLE_SHARE * ink.sum()))

    return _WHITE if opacity.min() == 255 else min((_WHITE, _BLACK, _GREY), key=hidden)


def _default_limit(picture: PilImage, file: BinaryIO) -> int:
    """Only a JPEG in a single scan is scaled as it is read; all else is held at full size."""
    if picture.format != "JPEG" or picture.info.get("progressive"):
        return DEFAULT_MAX_PIXELS
    # Pillow has stopped just after the first scan's header, which must list every colour.
    colours = len(picture.getbands())
    file.seek(-8 - 2 * colours, io.SEEK_CUR)
    single_scan = file.read(5) == bytes([0xFF, 0xDA, 0, 6 + 2 * colours, colours])
    return DEFAULT_MAX_JPEG_PIXELS if single_scan else DEFAULT_MAX_PIXELS


def _header(file: BinaryIO, image: MediaInput) -> PilImage:
    kind = image.kind
    if kind == "HEIC":
        from pi_heif import HeifImageFile

        return HeifImageFile(file, "")  # type: ignore[no-any-return]
    PIL.Image.preinit()
    if kind not in PIL.Image.OPEN:
        PIL.Image.init()
    if kind not in PICTURE_KINDS or kind not in PIL.Image.OPEN:
        if kind == "AVIF":
            raise MediaError(
                phrase("{name} is an AVIF picture, which cannot be read.", name=image.name),
                "Export it as JPEG.",
            )
        raise MediaError(
            phrase("{name} is not an image in a supported format.", name=image.name),
            "Use JPEG, PNG, HEIC, WebP, GIF, BMP or TIFF.",
        )
    # Image.open would apply Pillow's own process-wide size limit before ours.
    reader, _ = PIL.Image.OPEN[kind]
    return reader(file, "")


def _in_eight_bits(picture: PilImage) -> PilImage:
    """The picture in L, RGB, RGBA or CMYK, which can all be resampled."""
    if picture.mode.startswith(("I", "F")):
        return _grey_from_deep(picture)
    if picture.has_transparency_data:
        return picture if picture.mode == "RGBA" else picture.convert("RGBA")
    if picture.mode in ("L", "RGB", "CMYK"):
        return picture
    return picture.convert("L" if picture.mode == "1" else "RGB")


def _grey_from_deep(picture: PilImage) -> PilImage:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.nan_to_num(np.array(picture, np.float32), copy=False, posinf=0, neginf=0)
    peak = float(values.max())
    whites = (65535,) if picture.mode.startswith("I;16") else (1, 255, 65535)
    white = next((level for level in whites if peak <= level), peak)
    clear = picture.info.get("transparency")
    opaque = PIL.Image.fromarray(values != clear) if isinstance(clear, int) else None
    values *= 255 / white
    grey = PIL.Image.fromarray(values.clip(0, 255, out=values).round(out=values).astype(np.uint8))
    if opaque:
        grey = grey.convert("RGBA")
        grey.putalpha(opaque)
    return grey


def _scaled(picture: PilImage) -> PilImage:
    size = fitted(*picture.size, DETAIL_PIXELS)
    method = Resampling.NEAREST if size[0] > picture.width else Resampling.LANCZOS
    return picture.resize(size, method, reducing_gap=2.0)


def _in_srgb(picture: PilImage, profile: bytes | None) -> PilImage:
    if profile and picture.mode in ("RGB", "CMYK"):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            matched = ImageCms.profileToProfile(
                picture, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            return matched or picture
    return picture
