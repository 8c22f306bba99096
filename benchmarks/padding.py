"""Pictures and fingerprints that fill a watchlist or an archive to any size."""

from functools import partial

import cv2
import numpy as np

from ndr_core import Index, Segment
from ndr_core.codebook import WORD_BITS
from ndr_core.pool import Pool
from ndr_core.training.cases import load
from ndr_core.views import MOST_VIEWS

# A photo is read in each of this many pictures in a row, so that it is seldom decoded.
IN_A_ROW = 8


def synthesised(photos, number):
    """Two photos, each turned, mirrored, zoomed and stretched at random, that meet along a random seam."""
    rng, (width, height) = np.random.default_rng(number), [(448, 336), (336, 448), (388, 388)][number % 3]
    layers = []
    for photo in np.random.default_rng([1, number // IN_A_ROW]).integers(len(photos), size=2):
        grey = load(photos[photo])
        first, second = (cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] for angle in rng.uniform(0, 360, 2))
        stretch = np.diag([rng.choice([-1, 1]), rng.uniform(0.5, 0.8)])
        linear = first @ stretch @ second * rng.uniform(0.7, 1.3) * min(grey.shape) / 336
        offset = rng.uniform(0.35, 0.65, 2) * grey.shape[::-1] - linear @ (width / 2, height / 2)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        layers.append(cv2.warpAffine(grey, np.c_[linear, offset], (width, height), None, flags, cv2.BORDER_REFLECT))
    share = cv2.resize(rng.normal(0.5, 1.5, (4, 4)).astype(np.float32), (width, height)).clip(0, 1)
    return cv2.imencode(".jpg", cv2.blendLinear(*layers, share, 1 - share), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _as_work(matcher, photos, number):
    work = matcher.describe(synthesised(photos, number))
    return work.fingerprint if work.protectable else None


def _as_image(matcher, photos, number):
    return matcher.check(synthesised(photos, number), Index()).fingerprint


def padding(matcher, photos, ids, path, *, works):
    """A segment of synthesised pictures with these ids. It is made only if the path does not have it."""
    if path.exists():
        return Segment.open(path, verify=False)
    with Pool(None, len(ids)) as pool:
        made = pool.map(partial(_as_work if works else _as_image, matcher, photos), ids)
        return Segment.build(((id, data) for id, data in zip(ids, made, strict=True) if data), into=path)


def resampled(segment, first_id):
    """As many images again, which share out the same words at random, with noise in their signatures and sketches."""
    rng, columns = np.random.default_rng(first_id), dict(segment.columns)
    count, slots = len(columns["keys"]), len(columns["starts"]) - 2
    noise = np.bitwise_and.reduce(rng.integers(2**44, size=(3, count), dtype=np.uint64)) << WORD_BITS
    owners = rng.integers(len(segment.ids), size=count, dtype=np.uint64)
    columns["keys"] = (columns["keys"] ^ noise) & ~np.uint64(slots) | owners
    columns["vectors"] = (
        ((columns["vectors"] + rng.permutation(columns["vectors"]).astype(float)) * 0.7).clip(-127, 127).astype(np.int8)
    )
    columns["ids"] = (first_id + np.arange(len(segment.ids))) * MOST_VIEWS
    return Segment(columns)
