"""Opens a file's bytes as a picture, within limits, and names what they are if they are none."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pi_heif
from PIL import Image, UnidentifiedImageError

from ndr_core.errors import UnreadablePicture

pi_heif.register_heif_opener()

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "TIFF", "BMP", "PPM")
# Above the largest camera sensors, and below the size at which Pillow itself refuses.
MAX_PIXELS = 170_000_000
# An animation is decoded to its end, so these bound its time: over a minute of video, or 480 frames of full HD.
MAX_FRAMES, MAX_ANIMATED_PIXELS = 2000, 1_000_000_000
# What `starts_like_picture` needs of a file.
HEAD_BYTES = 4096

_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_PROLOGUE = rb"(?is)(\xef\xbb\xbf)?(\s|<\?[^>]*+>|<!--(?>.*?-->))*+"
# What the web sends in place of a picture, by how it starts.
_OTHERS = {
    rb"\Z": "the file is empty",
    _PROLOGUE + rb"<(!doctype\s+)?(\w+:)?svg": "this is an SVG drawing, which has no pixels",
    _PROLOGUE
    + rb"<(!doctype\s+html|html|head|body|title|meta|script|h1|div|p\b)": "this is an HTML page, not a picture",
    rb"%PDF": "this is a PDF document, not a picture",
    rb"\x1f\x8b|PK\x03\x04": "this is a compressed file, not a picture",
    rb"(?s)\xff\x0a|.{4}JXL ": "this is a JPEG XL picture, which ndr cannot read",
    rb"\x00\x00\x01\x00": "this is an icon file, which ndr does not read",
    rb"(?s).{4}ftyp(iso|mp4|M4V|qt)|\x1a\x45\xdf\xa3": "this is a video, not a picture",
}


def starts_like_picture(head: bytes) -> bool:
    """Whether a file's first bytes are the mark of one of FORMATS."""
    Image.init()
    return any((accept := Image.OPEN[name][1]) and accept(head[:16]) is True for name in FORMATS)


def holds_picture(path: Path, most_bytes: int) -> bool:
    """Whether a file has a picture's whole header. A larger one needs only the mark: decoders may read it all."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if not starts_like_picture(file.read(HEAD_BYTES)):
                return False
            return path.stat().st_size > most_bytes or bool(Image.open(file, formats=FORMATS))
    except Image.DecompressionBombError:
        return True
    except Exception:  # Decoders raise many kinds of error for a file that only starts like a picture.
        return False


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Any error in the block is taken for a fault of the picture, and becomes UnreadablePicture."""
    if data.startswith(_JPEG_START) and not data.endswith(_JPEG_END):
        data += _JPEG_END  # With an end mark, the decoder shows as much as has arrived, as a browser does.
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except UnidentifiedImageError as error:
        raise UnreadablePicture(_what_else(data[:HEAD_BYTES])) from error
    except Image.DecompressionBombError as error:
        raise UnreadablePicture(f"the picture is over {MAX_PIXELS // 10**6} megapixels: scale it down.") from error
    except (MemoryError, UnreadablePicture):
        raise
    except Exception as error:  # Decoders raise many kinds of error for a damaged file.
        reason = " ".join(str(error).split())
        raise UnreadablePicture(f"the picture is damaged ({reason}): fetch or save it again.") from error


def frame_count(image: Image.Image) -> int:
    """1 unless it is an animation: a TIFF's further pages, or a JPEG's, are not what a viewer shows."""
    frames: int = getattr(image, "n_frames", 1) if image.format in _ANIMATED else 1
    if frames > MAX_FRAMES or frames * image.width * image.height > MAX_ANIMATED_PIXELS:
        limits = f"{MAX_FRAMES:,} frames, or {MAX_ANIMATED_PIXELS // 10**6:,} megapixels in all"
        raise UnreadablePicture(f"the animation is over the limit of {limits}: shorten it.")
    return frames


def _what_else(head: bytes) -> str:
    what = next((words for pattern, words in _OTHERS.items() if re.match(pattern, head)), None)
    if what is None and starts_like_picture(head):
        return "the picture is damaged (its header cannot be read): fetch or save it again."
    return f"{what or 'this is not a picture'}: give one of {', '.join(FORMATS)}."
