"""What the darkroom's processes do: everything that decodes a picture. Only fresh JPEGs leave here."""

import io
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw

from ndr_core.errors import UnreadablePicture
from ndr_core.pictures import preview
from workers.blobs import BlobStore

if TYPE_CHECKING:
    from ndr_core import Matcher

QUALITY = 85
OUTLINE, UNCOVERED = (255, 0, 170), (38, 39, 48)
# A copy may be a small part of its image, which is then read at up to this side.
MAX_SOURCE_SIDE = 4096

Outline = list[list[float]]

_store = cache(BlobStore)


def _jpeg(picture: Image.Image) -> bytes:
    Image.frombytes("RGB", picture.size, picture.tobytes()).save(file := io.BytesIO(), "JPEG", quality=QUALITY)
    return file.getvalue()


def scaled(blobs: Path | str, sha256: str, frame: int, side: int, outline: Outline | None = None) -> bytes:
    picture, size = preview(_store(blobs).get(sha256), side, frame)
    if outline:
        corners = np.array([*outline, *outline[:2]]) / size * picture.size
        ImageDraw.Draw(picture).line(corners.ravel().tolist(), OUTLINE, max(2, side // 250), "curve")
    return _jpeg(picture)


def aligned(
    blobs: Path | str, work: str, image: str, frame: int, outline: Outline, share: float, side: int, blend: bool
) -> bytes:
    """The copy, which fills `share` of its image, moved into its work's frame. `blend` lays it over the work."""
    original, _ = preview(_store(blobs).get(work), side)
    enough = min(MAX_SOURCE_SIDE, int(side / max(share, 1e-3) ** 0.5))
    copy, size = preview(_store(blobs).get(image), enough, frame)
    coefficients = _perspective(original.size, np.array(outline) / size * copy.size)
    moved = copy.transform(
        original.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC, fillcolor=UNCOVERED
    )
    return _jpeg(Image.blend(original, moved, 0.5) if blend else moved)


def _perspective(size: tuple[int, int], corners: Any) -> list[float]:
    """The eight coefficients that take a rectangle of this size to four corners, clockwise from its top left."""
    width, height = size
    equations = []
    for (x, y), (u, v) in zip(((0, 0), (width, 0), (width, height), (0, height)), corners, strict=True):
        equations += [(x, y, 1, 0, 0, 0, -u * x, -u * y), (0, 0, 0, x, y, 1, -v * x, -v * y)]
    return list(np.linalg.lstsq(np.array(equations), corners.ravel())[0])


def suffix(blobs: Path | str, sha256: str) -> str:
    """By the content, since a URL's ending may be anything."""
    with Image.open(io.BytesIO(_store(blobs).get(sha256))) as picture:
        kind = picture.format or "bin"
    return {"JPEG": "jpg", "MPO": "jpg", "HEIF": "heic"}.get(kind, kind.lower())


@cache
def _matcher(model: Path | None) -> "Matcher":
    from ndr_core import Matcher, Model
    from ndr_core.runtime import single_threaded

    single_threaded()
    return Matcher(Model.load(model))


def compared(model: Path | None, work: bytes, image: bytes, draw: bool) -> dict[str, Any]:
    """The verdict of `ndr compare`, as plain values, so that the server need not load the matcher to read it."""
    from ndr_core.drawing import draw_explanation
    from ndr_core.explanation import explain

    for name, data in {"work": work, "image": image}.items():
        try:
            preview(data, 1)
        except UnreadablePicture as error:
            raise UnreadablePicture(f"The {name}: {error}") from None
    verdict = explain(_matcher(model), work, image)
    return {
        "is_copy": verdict.is_copy,
        "reason": verdict.reason,
        "closest": verdict.closest and vars(verdict.closest),
        "drawing": _jpeg(draw_explanation(work, image, verdict)) if draw else None,
    }
