"""Turns a file's bytes into grey pixels, as a viewer would show them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageStat

from ndr_core.arrays import Bytes
from ndr_core.errors import UnreadablePicture
from ndr_core.formats import frame_count, opened
from ndr_core.views import most_different

# No stage looks at more pixels than this, so larger pictures are reduced by a whole factor as they are decoded.
ENOUGH_PIXELS = 600_000
# But a tall page keeps this width, or the small pictures on it would be lost.
ENOUGH_SIDE = 640
# Ink on transparency that is lighter than this would vanish on white, so it is shown on black first.
LIGHT_INK = 235
# On its second ground, ink that spans fewer grey levels than this is not seen.
FAINTEST_INK = 24
# What undoes each EXIF orientation. Pillow's own function also rewrites the EXIF, and fails if any of it is broken.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True, kw_only=True)
class Picture:
    """`grey` may be smaller than `width` by `height`, which is the upright size of the original."""

    grey: Bytes
    width: int
    height: int
    frame: int = 0


def decode(data: bytes) -> Picture:
    """The first of a file's views."""
    with opened(data) as image:
        return next(_views(image, 1))


def decode_views(data: bytes) -> list[Picture]:
    """The different ways in which a file is seen (see views.py)."""
    with opened(data) as image:
        frames = frame_count(image)
        if frames == 1 and not image.has_transparency_data:
            return list(_views(image, 1))
        return most_different((view.grey, view) for view in _views(image, frames))


def in_colour(data: bytes, side: int, frame: int = 0) -> tuple[Image.Image, tuple[int, int]]:
    """In RGB, reduced by a whole factor to no less than twice this side, with the upright size of the original."""
    with opened(data) as image:
        image.seek(min(frame, frame_count(image) - 1) if frame else image.tell())
        upright, size = _upright(image, "RGB")
        return next(_flattened(upright, "RGB")).reduce(max(1, max(upright.size) // (2 * side))), size


def preview(data: bytes, side: int, frame: int = 0) -> tuple[Image.Image, tuple[int, int]]:
    """As `in_colour`, but to fit a square of this side."""
    shown, size = in_colour(data, side, frame)
    return shown.resize([max(1, round(each * side / max(size))) for each in size], Image.Resampling.LANCZOS), size


def _views(image: Image.Image, frames: int) -> Iterator[Picture]:
    for frame in range(frames):
        if frame and not _reaches(image, frame):
            return
        upright, (width, height) = _upright(image, "L")
        if width == height == 1:
            raise UnreadablePicture("this is a tracking pixel, 1 by 1, which shows nothing: leave it out.")
        for ground, grey in enumerate(_flattened(upright, "L")):
            factor = _spare_factor(grey)
            pixels = np.array(grey.reduce(factor) if factor > 1 else grey)
            if not ground or np.ptp(pixels) >= FAINTEST_INK:
                yield Picture(grey=pixels, width=width, height=height, frame=frame)
            if frames > 1:
                break


def _reaches(image: Image.Image, frame: int) -> bool:
    """Moves on to a frame. A viewer plays a damaged animation as far as it goes."""
    try:
        image.seek(frame)
        image.load()
    except (OSError, EOFError, SyntaxError, ValueError):
        return False
    return True


def _upright(image: Image.Image, mode: str) -> tuple[Image.Image, tuple[int, int]]:
    """Decodes no more of a JPEG than is needed. Also returns the upright size of the whole."""
    (width, height), factor = image.size, _spare_factor(image)
    image.draft(mode, (max(1, width // factor), max(1, height // factor)) if factor > 1 else None)
    image.load()
    turn = None
    if image.format != "JPEG" or "exif" in image.info or "xmp" in image.info:
        with suppress(Exception):  # Viewers ignore EXIF that they cannot parse.
            turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    upright = image if turn is None else image.transpose(turn)
    return upright, (width, height) if upright.size == image.size else (height, width)


def _spare_factor(image: Image.Image) -> int:
    return int(min(math.sqrt(image.width * image.height / ENOUGH_PIXELS), min(image.size) / ENOUGH_SIDE))


def _flattened(image: Image.Image, mode: str) -> Iterator[Image.Image]:
    """The picture at 8 bits. If it is transparent: on the ground that shows its ink, and then on the other."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.array(image, np.float32), copy=False)
        values -= min(0, values.min())
        values *= 255 / max(values.max(), 1e-9)
        image = Image.fromarray(np.rint(values, out=values).astype(np.uint8))
    elif image.mode == "LAB":
        image = image.getchannel("L")
    if not image.has_transparency_data:
        yield image if image.mode == mode else image.convert(mode)
        return
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    ink, alpha = image.convert(mode), image.getchannel("A")
    if alpha.getextrema()[0] == 255:
        yield ink
        return
    light = alpha.getbbox() is not None and min(ImageStat.Stat(ink, alpha).mean) > LIGHT_INK
    for ground in ("black", "white") if light else ("white", "black"):
        yield Image.composite(ink, Image.new(mode, image.size, ground), alpha)
