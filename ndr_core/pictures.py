"""Turns a file's bytes into grey pixels, as a viewer would show them."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pi_heif
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from ndr_core.arrays import Bytes
from ndr_core.errors import UnreadablePicture

pi_heif.register_heif_opener()

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "TIFF", "BMP")
# Above the largest camera sensors, and below the size at which Pillow itself refuses.
MAX_PIXELS = 170_000_000
# No stage looks at more pixels than this, so larger pictures are reduced by a whole factor as they are decoded.
ENOUGH_PIXELS = 600_000
# But a tall page keeps this width, or the small pictures on it would be lost.
ENOUGH_SIDE = 640
# Ink on transparency that is lighter than this would vanish on white, so it is shown on black.
LIGHT_INK = 235


@dataclass(frozen=True, kw_only=True)
class Picture:
    """`grey` may be smaller than `width` by `height`, which is the upright size of the original."""

    grey: Bytes
    width: int
    height: int


def looks_like_picture(path: Path) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except Exception:  # Decoders raise many kinds of error for a file that only starts like a picture.
        return False


def decode(data: bytes) -> Picture:
    with _opened(data) as image:
        return _upright_grey(image)


def preview(data: bytes, side: int) -> tuple[Image.Image, tuple[int, int]]:
    """The picture in colour, to fit a square of this side, and the upright size of the original."""
    with _opened(data) as image:
        size = _load_upright(image, "RGB")
        shown = _flattened(image, "RGB")
        return ImageOps.contain(shown, (side, side), Image.Resampling.LANCZOS) if min(size) * side > max(
            size
        ) else shown.copy(), size


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except UnidentifiedImageError as error:
        what = "this is not a picture" if data else "the file is empty"
        raise UnreadablePicture(f"{what}: give one of {', '.join(FORMATS)}.") from error
    except Image.DecompressionBombError as error:
        raise UnreadablePicture(f"the picture is over {MAX_PIXELS // 10**6} megapixels: scale it down.") from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise many kinds of error for a damaged file.
        reason = " ".join(str(error).split())
        raise UnreadablePicture(f"the picture is damaged ({reason}): fetch or save it again.") from error


def _upright_grey(image: Image.Image) -> Picture:
    width, height = _load_upright(image, "L")
    grey = _flattened(image, "L")
    if (factor := _spare_factor(grey)) > 1:
        grey = grey.reduce(factor)
    return Picture(grey=np.array(grey), width=width, height=height)


def _load_upright(image: Image.Image, mode: str) -> tuple[int, int]:
    """Decodes no more of a JPEG than is needed. Returns the upright size of the whole."""
    (width, height), factor = image.size, _spare_factor(image)
    image.draft(mode, (max(1, width // factor), max(1, height // factor)) if factor > 1 else None)
    image.load()
    stored = image.size
    with suppress(Exception):  # Viewers ignore EXIF that they cannot parse.
        ImageOps.exif_transpose(image, in_place=True)
    return (width, height) if image.size == stored else (height, width)


def _spare_factor(image: Image.Image) -> int:
    return int(min(math.sqrt(image.width * image.height / ENOUGH_PIXELS), min(image.size) / ENOUGH_SIDE))


def _flattened(image: Image.Image, mode: str) -> Image.Image:
    """The picture at 8 bits, on a ground that shows its ink."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, np.float32))
        values -= min(0, values.min())
        image = Image.fromarray((values * (255 / max(values.max(), 1e-9)) + 0.5).astype(np.uint8))
    elif image.mode == "LAB":
        image = image.getchannel("L")
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    image = image.convert("RGBA")
    ink, alpha = image.convert(mode), image.getchannel("A")
    light = alpha.getbbox() is not None and min(ImageStat.Stat(ink, alpha).mean) > LIGHT_INK
    return Image.composite(ink, Image.new(mode, image.size, "black" if light else "white"), alpha)
