"""What the darkroom's processes do: everything that decodes a picture. Only fresh JPEGs leave here."""

import io
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from ndr_core.errors import UnreadablePicture
from ndr_core.formats import opened
from ndr_core.pictures import preview
from workers.blobs import BlobStore
from workers.store.alerts import Alert

if TYPE_CHECKING:
    from ndr_core import Matcher

QUALITY = 85
OUTLINE, UNCOVERED = (255, 0, 170), (38, 39, 48)
# A copy may be a small part of its image, which is then read at up to this side.
MAX_SOURCE_SIDE = 4096
# Tones are compared at this size. Less chroma than GREY, of 128, looks grey, and a resave changes less than the rest.
TONE_SIDE, GREY, LEAST_SHIFT, LEAST_GAIN = 128, 2, 10, 1.12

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


def _lined_up(blobs: Path | str, alert: Alert, side: int) -> tuple[Image.Image, Image.Image]:
    """The work, and the copy moved into its frame. The copy is transparent where it lacks a part of the work."""
    original, _ = preview(_store(blobs).get(alert.work_sha256), side)
    enough = min(MAX_SOURCE_SIDE, int(side / max(alert.image_share, 1e-3) ** 0.5))
    copy, size = preview(_store(blobs).get(alert.image_sha256), enough, alert.frame)
    frame = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * original.size
    corners = np.array(alert.outline) / size * copy.size
    coefficients = cv2.getPerspectiveTransform(frame.astype(np.float32), corners.astype(np.float32)).ravel().tolist()
    method, resampling = Image.Transform.PERSPECTIVE, Image.Resampling.BICUBIC
    return original, copy.convert("RGBA").transform(original.size, method, coefficients, resampling)


def aligned(blobs: Path | str, alert: Alert, side: int, blend: bool) -> bytes:
    """The copy in its work's frame. `blend` lays it over the work."""
    original, moved = _lined_up(blobs, alert, side)
    shown = Image.composite(moved.convert("RGB"), Image.new("RGB", moved.size, UNCOVERED), moved)
    return _jpeg(Image.blend(original, shown, 0.5) if blend else shown)


def tones(blobs: Path | str, alert: Alert) -> list[str]:
    """What was done to the work's colours, in plain words. The matcher sees only grey, and tells only of shape."""
    original, moved = _lined_up(blobs, alert, TONE_SIDE)
    shared = np.asarray(moved.getchannel("A")) == 255
    if not shared.any() or "made a negative" in alert.changes:
        return []
    before, after = (np.asarray(each.convert("RGB").convert("YCbCr"), float)[shared] for each in (original, moved))
    had, has = (np.hypot(*(each[:, 1:] - 128).T).mean() for each in (before, after))
    # Medians, so that a caption or a sticker does not count.
    shift = np.median(np.hypot(*(after - before)[:, 1:].T))
    gain = np.median((after[:, 0] + 8) / (before[:, 0] + 8))
    greyed = has < GREY and had > 2 * GREY
    findings = {
        "made black and white": greyed,
        "colours changed": not greyed and shift > LEAST_SHIFT,
        "brightened": gain > LEAST_GAIN,
        "darkened": gain < 1 / LEAST_GAIN,
    }
    return [words for words, found in findings.items() if found]


def suffix(blobs: Path | str, sha256: str) -> str:
    """By the content, since a URL's ending may be anything."""
    with opened(_store(blobs).get(sha256)) as picture:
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
