"""Turns a file's bytes into grey pixels, as a viewer would show them."""

import io
import math
import warnings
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
    except UnidentifiedImageError:
        return False
    except Exception:  # It may be a picture that cannot be opened, and reading it will say why.
        return True


def decode(data: bytes) -> Picture:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=FORMATS) as image:
            return _upright_grey(image)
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
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if (factor := _spare_factor(image)) > 1:
        image.draft("L", (max(1, width // factor), max(1, height // factor)))
    else:
        image.draft("L", None)
    image.load()
    stored = image.size
    ImageOps.exif_transpose(image, in_place=True)
    if image.size != stored:
        width, height = height, width
    grey = _flattened(image)
    if (factor := _spare_factor(grey)) > 1:
        grey = grey.reduce(factor)
    return Picture(grey=np.array(grey), width=width, height=height)


def _spare_factor(image: Image.Image) -> int:
    return int(math.sqrt(image.width * image.height / ENOUGH_PIXELS))


def _flattened(image: Image.Image) -> Image.Image:
    """The picture in 8-bit grey, on a ground that shows its ink."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, np.float32))
        values -= min(0, values.min())
        return Image.fromarray((values * (255 / max(values.max(), 1e-9)) + 0.5).astype(np.uint8))
    if image.mode == "LAB":
        return image.getchannel("L")
    if not image.has_transparency_data:
        return image if image.mode == "L" else image.convert("L")
    ink, alpha = image.convert("RGBA").convert("LA").split()
    light = alpha.getbbox() is not None and ImageStat.Stat(ink, alpha).mean[0] > LIGHT_INK
    return Image.composite(ink, Image.new("L", image.size, 0 if light else 255), alpha)
