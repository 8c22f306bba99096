"""Prepares a process for matching."""

from pathlib import Path

import cv2
import numpy as np
import scipy.linalg  # noqa: F401  Kernels use its BLAS, which must be loaded before its threads can be limited.
from threadpoolctl import threadpool_limits

from ndr_core.alignment import Alignment
from ndr_core.arrays import BUILD
from ndr_core.matcher import Matcher
from ndr_core.motion import fit_field
from ndr_core.pictures import decode
from ndr_core.proposals import CHECKING, local_proposals
from ndr_core.pyramid import Pyramid
from ndr_core.segments import Index, Segment


def single_threaded() -> None:
    """Pictures are too small to share among threads, which would only spin. Run a process for each core instead."""
    cv2.setNumThreads(1)
    threadpool_limits(1)


def prepared(matcher: Matcher) -> Matcher:
    """For a command: one thread, and the kernels compiled once, before other processes need them."""
    single_threaded()
    if not is_compiled():
        warm_up(matcher)
    return matcher


def is_compiled() -> bool:
    """Whether numba's cache holds the last kernel that `warm_up` compiles."""
    return any(Path(fit_field.stats.cache_path).glob(f"motion.fit_field_{BUILD}-*.nbc"))  # type: ignore[attr-defined]


def warm_up(matcher: Matcher) -> None:
    """Compiles every kernel, or loads it from the cache."""
    blotches = cv2.resize(np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8), (300, 300))
    blotches[:, :60] = 255  # A margin, so that it has a panel.
    data = cv2.imencode(".png", blotches)[1].tobytes()
    watchlist = Index([Segment.build([(0, matcher.describe(data).fingerprint)])])
    image = matcher.check(data, watchlist)
    Segment.build([(0, image.fingerprint)])
    next(local_proposals(image.views[0].words, watchlist, CHECKING._replace(features=0)), None)
    Alignment(watchlist.pixels(0), Pyramid(decode(data).grey), np.eye(3), negative=False).compare_bent()
