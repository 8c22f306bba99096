"""Describes works and images, and packs what must be kept of each.

A fingerprint is named arrays (see packing.py). Each view (see views.py) has these, with its number before their names:

- features: `keys` (see codebook.py) and `places` (see words.py);
- sketches, one for the picture and one for each panel: `boxes` and `vectors`, and a work's gates as `bits`,
  `limits` and `axes`;
- the picture itself: `model`, and a work's `sizes` and `pixels` (see work_pixels.py).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Floats, Ints, kernel
from ndr_core.errors import NdrError
from ndr_core.features import image_features, work_features
from ndr_core.geometry import Box
from ndr_core.keypoints import RANK, X, Y
from ndr_core.model import Model
from ndr_core.packing import Columns, pack, unpack
from ndr_core.panels import find_panels, screens
from ndr_core.pyramid import Pyramid
from ndr_core.qoss import build_gate, transformed_histograms
from ndr_core.texture import as_bytes, histogram_of
from ndr_core.words import SPAN, Words, quantize
from ndr_core.work_pixels import store_pixels

# Of an image's features, the archive keeps this many for each screen. Each takes 12 bytes here, and 12 in the index.
ARCHIVED_FEATURES = 224
# A small copy needs them most. It is often a panel, and seldom at the very rim: ranks are multiplied by these there.
IN_PANEL, AT_RIM = 0.3, 4.0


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
    words = quantize(image_features(picture, panels), model.codebook)
    return Description(picture, words, sketch(picture, panels, model))


def describe_work(picture: Pyramid, model: Model) -> Description:
    """A work's largest panel is what is left of it on a page of its own ground's colour."""
    words = quantize(work_features(picture), model.codebook)
    return Description(picture, words, sketch(picture, find_panels(picture.grey)[:1], model))


def sketch(picture: Pyramid, panels: list[Box], model: Model) -> Sketches:
    boxes = [picture.box, *panels]
    return Sketches(boxes, model.texture.project(np.array([histogram_of(picture, box) for box in boxes])))


def image_columns(image: Description, model: Model) -> Columns:
    return _columns(image, model, _worth_archiving(image))


def work_columns(work: Description, model: Model) -> Columns:
    gates = [
        build_gate(model.texture, vector, model.texture.project(transformed_histograms(work.picture, box)))
        for box, vector in zip(work.sketches.boxes, work.sketches.vectors, strict=True)
    ]
    bits, limits, axes = map(np.array, zip(*gates, strict=True))
    sizes, pixels = store_pixels(work.picture)
    extras = {"bits": bits.astype(np.int32), "limits": limits, "axes": axes, "sizes": sizes[None], "pixels": pixels}
    return _columns(work, model, np.arange(len(work.words.points))) | extras


def write_fingerprint(views: Sequence[Columns]) -> bytes:
    return b"".join(pack({f"{i:x}{name}": array for i, view in enumerate(views) for name, array in view.items()}))


def read_fingerprint(fingerprint: bytes) -> list[Columns]:
    views: defaultdict[str, Columns] = defaultdict(dict)
    try:
        for name, array in unpack(np.frombuffer(bytearray(fingerprint), np.uint8)).items():
            views[name[0]][name[1:]] = array
    except ValueError as error:
        raise NdrError(f"a fingerprint is damaged ({error}): describe its picture again.") from error
    return list(views.values())


def _worth_archiving(image: Description) -> Ints:
    points, most = image.words.points, round(ARCHIVED_FEATURES * screens(image.picture.grey))
    if len(points) <= most:
        return np.arange(len(points))
    ranks = _archive_ranks(points, np.array(image.sketches.boxes, np.float32))
    return np.flatnonzero(ranks < np.partition(ranks, most)[most])


@kernel
def _archive_ranks(points: Floats, boxes: Floats) -> Floats:
    """Lowest for the features that are most worth keeping. The (n, 4) boxes are the picture's, then its panels'."""
    ranks = np.empty(len(points), np.float32)
    for i in range(len(points)):
        at_rim, in_panel = 0.0, False
        for box in range(len(boxes)):
            # How far out the feature lies: 0 in the middle of the box, and 1 on its rim.
            across = abs(2 * (points[i, X] - boxes[box, 0]) / boxes[box, 2] - 1)
            out = max(across, abs(2 * (points[i, Y] - boxes[box, 1]) / boxes[box, 3] - 1))
            at_rim, in_panel = (at_rim, in_panel or out < 1) if box else (out**6, False)
        ranks[i] = points[i, RANK] * (IN_PANEL if in_panel else 1) * (1 + (AT_RIM - 1) * at_rim)
    return ranks


def _columns(description: Description, model: Model, features: Ints) -> Columns:
    unit = max(description.picture.grey.shape) / SPAN
    keys, places = description.words.stored(model.context, unit, features)
    return {
        "model": np.frombuffer(model.id.encode(), np.uint8),
        "keys": keys,
        "places": places,
        "boxes": np.array(description.sketches.boxes, np.float32) / np.float32(unit),
        "vectors": as_bytes(description.sketches.vectors),
    }
