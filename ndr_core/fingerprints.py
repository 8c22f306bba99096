"""Describes works and images, and packs what must be kept of each.

A fingerprint is named arrays (see packing.py), in three tables:

- features: `words`, `signatures` and `places`;
- sketches, one for the picture and one for each panel: `boxes` and `vectors`, and a work's gates as `bits`,
  `limits` and `axes`;
- the picture itself: `model`, and a work's `sizes` and `pixels` (see work_pixels.py).
"""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Floats
from ndr_core.errors import NdrError
from ndr_core.features import image_features, work_features
from ndr_core.geometry import Box
from ndr_core.model import Model
from ndr_core.packing import pack, unpack
from ndr_core.panels import find_panels
from ndr_core.pyramid import Pyramid
from ndr_core.qoss import build_gate, transformed_histograms
from ndr_core.texture import as_bytes, histogram_of
from ndr_core.words import SPAN, Words, pack_places, quantize
from ndr_core.work_pixels import store_pixels


@dataclass(frozen=True)
class Sketches:
    """The texture vector of each box, of which the first is the whole picture."""

    boxes: list[Box]
    vectors: Floats


@dataclass(frozen=True)
class Description:
    """A picture as both channels see it."""

    picture: Pyramid
    words: Words
    sketches: Sketches


def describe_image(picture: Pyramid, model: Model) -> Description:
    panels = find_panels(picture.grey)
    words = quantize(image_features(picture, panels), model.codebook, model.context)
    return Description(picture, words, sketch(picture, panels, model))


def describe_work(picture: Pyramid, model: Model) -> Description:
    """A work's largest panel is what is left of it on a page of its own ground's colour."""
    words = quantize(work_features(picture), model.codebook, model.context)
    return Description(picture, words, sketch(picture, find_panels(picture.grey)[:1], model))


def sketch(picture: Pyramid, panels: list[Box], model: Model) -> Sketches:
    boxes = [picture.box, *panels]
    return Sketches(boxes, model.texture.project(np.array([histogram_of(picture, box) for box in boxes])))


def image_fingerprint(image: Description, model: Model) -> bytes:
    return b"".join(pack(_columns(image, model)))


def work_fingerprint(work: Description, model: Model) -> bytes:
    gates = [
        build_gate(model.texture, vector, model.texture.project(transformed_histograms(work.picture, box)))
        for box, vector in zip(work.sketches.boxes, work.sketches.vectors, strict=True)
    ]
    bits, limits, axes = map(np.array, zip(*gates, strict=True))
    sizes, pixels = store_pixels(work.picture)
    extras = {"bits": bits.astype(np.int32), "limits": limits, "axes": axes, "sizes": sizes[None], "pixels": pixels}
    return b"".join(pack(_columns(work, model) | extras))


def read_fingerprint(fingerprint: bytes) -> dict[str, Array]:
    try:
        return unpack(np.frombuffer(bytearray(fingerprint), np.uint8))
    except ValueError as error:
        raise NdrError(f"a fingerprint is damaged ({error}): describe its picture again.") from error


def _columns(description: Description, model: Model) -> dict[str, Array]:
    words, unit = description.words, max(description.picture.grey.shape) / SPAN
    return {
        "model": np.frombuffer(model.id.encode(), np.uint8),
        "words": words.words[:, 0],
        "signatures": words.signatures[:, 0],
        "places": pack_places(words.points, words.flipped, unit),
        "boxes": np.array(description.sketches.boxes, np.float32) / np.float32(unit),
        "vectors": as_bytes(description.sketches.vectors),
    }
