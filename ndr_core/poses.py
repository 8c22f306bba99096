"""Finds, among each picture's hits, those that agree on one affine map."""

import numpy as np

from ndr_core.arrays import Array, Floats, Ints, Matrix, kernel, leaf
from ndr_core.keypoints import ANGLE, SIZE, X, Y
from ndr_core.votes import FEATURE, KEY, PLACE
from ndr_core.words import unpack_place

# Columns of a pair: the stored place, the place in the query, and the similarity (a, b) = s (cos t, sin t)
# that this one hit implies.
_X, _Y, _U, _V, _A, _B, _SIZE, _WEIGHT = range(8)
# Each of this many hits of a picture, the heaviest, is tried as the seed of a pose.
SEEDS = 10
# A repeating pattern, or a shared logo, can outvote the true pose; so the hits that it leaves get a second one.
POSES = 2
# A hit's similarity may differ from the pose's by this share: about 30 degrees, or a stretch of 1.7.
FRAME_TOLERANCE = 0.5
# A hit may miss its place by its own size, plus this share of its distance from the pose's centre, in each round.
DRIFTS = (0.3, 0.12, 0.07)
# In a repeating pattern each feature has this many hits or more, and such slack would take in wrong repeats.
# So its first pose allows only this share of the drift.
REPEATING, REPEATING_DRIFT = 2, 0.2
# In the fit, a hit's own size and angle count as much as places this many sizes apart.
FRAME_REACH = 2.5
# Few copies are negatives, or reach beyond their work as well as leave part of it out. Such a pose needs this many
# times the votes of another.
UNUSUAL = 4


@kernel
def best_poses(
    hits: Ints, weights: Floats, points: Floats, most: int, least_votes: float
) -> tuple[Ints, Matrix, Matrix]:
    """The heaviest poses: their keys, (n, 3, 3) maps, and (n, 2) votes and counts of inliers."""
    keys, poses, scores = (np.zeros(most, np.int64), np.zeros((most, 3, 3)), np.zeros((most, 2)))
    pairs, inliers, pose = (np.empty((len(hits), 8)), np.empty(len(hits), np.bool_), np.eye(3))
    used, found, end = np.zeros(len(points), np.bool_), 0, 0
    while end < len(hits):
        start, total = end, 0.0
        while end < len(hits) and hits[end, KEY] == hits[start, KEY]:
            total += weights[end]
            end += 1
        least = max(least_votes * (UNUSUAL if hits[start, KEY] & 1 else 1), scores[-1, 0])
        if end - start < 2 or total <= least:
            continue
        mirror = -1.0 if hits[start, KEY] & 2 else 1.0
        own, agree = pairs[start:end], inliers[start:end]
        _fill_pairs(own, hits[start:end], weights[start:end], points, mirror)
        features = 1 + np.count_nonzero(hits[start + 1 : end, FEATURE] != hits[start : end - 1, FEATURE])
        for attempt in range(POSES):
            leeway = REPEATING_DRIFT if attempt == 0 and end - start >= REPEATING * features else 1.0
            if not _fit_pose(own, agree, pose, leeway):
                continue
            votes, count = _tally(own, hits[start:end], agree, used)
            if count < 2 or votes <= max(least, scores[-1, 0]):
                continue
            at, found = most - 1, min(most, found + 1)
            while at and scores[at - 1, 0] < votes:
                keys[at], scores[at, 0], scores[at, 1] = (keys[at - 1], scores[at - 1, 0], scores[at - 1, 1])
                _copy(poses[at - 1], poses[at], 1.0)
                at -= 1
            keys[at], scores[at, 0], scores[at, 1] = hits[start, KEY], votes, count
            _copy(pose, poses[at], mirror)
    return keys[:found], poses[:found], scores[:found]


@leaf
def _copy(pose: Matrix, target: Matrix, mirror: float) -> None:
    for row in range(3):
        target[row, 0], target[row, 1], target[row, 2] = (pose[row, 0], pose[row, 1] * mirror, pose[row, 2])


@leaf
def _fill_pairs(pairs: Matrix, hits: Ints, weights: Floats, points: Floats, mirror: float) -> None:
    """A mirrored picture is turned upside down here, so that every pose keeps orientation."""
    for i in range(len(hits)):
        x, y, size, angle = unpack_place(hits[i, PLACE])
        point = points[hits[i, FEATURE]]
        scale, turn = point[SIZE] / size, point[ANGLE] - mirror * angle
        pairs[i, _X], pairs[i, _Y], pairs[i, _U], pairs[i, _V] = (x, mirror * y, point[X], point[Y])
        pairs[i, _A], pairs[i, _B] = scale * np.cos(turn), scale * np.sin(turn)
        pairs[i, _SIZE], pairs[i, _WEIGHT] = size, weights[i]


@leaf
def _fit_pose(pairs: Matrix, inliers: Array, pose: Matrix, leeway: float) -> bool:
    """Sets the pose and its inliers, from the best seed. False if no two pairs agree."""
    best, best_votes, ceiling = -1, 0.0, np.inf
    for _ in range(SEEDS):
        seed = -1
        for i in range(len(pairs)):
            # The index breaks ties between equal weights.
            if 0 < pairs[i, _WEIGHT] * (1 + i * 1e-9) < ceiling and (
                seed < 0 or pairs[i, _WEIGHT] >= pairs[seed, _WEIGHT]
            ):
                seed = i
        if seed < 0:
            break
        ceiling = pairs[seed, _WEIGHT] * (1 + (seed - 0.5) * 1e-9)
        votes = _seed_votes(pairs, seed, inliers, pose, leeway)
        if votes > max(best_votes, pairs[seed, _WEIGHT]):
            best, best_votes = seed, votes
    if best < 0:
        return False
    _seed_votes(pairs, best, inliers, pose, leeway)
    for drift in DRIFTS[1:]:
        x, y = _refit(pairs, inliers, pose)
        if not _mark(pairs, pose, x, y, drift * leeway, inliers):
            return False
    _refit(pairs, inliers, pose)
    return True


@leaf
def _seed_votes(pairs: Matrix, seed: int, inliers: Array, pose: Matrix, leeway: float) -> float:
    x, y, a, b = pairs[seed, _X], pairs[seed, _Y], pairs[seed, _A], pairs[seed, _B]
    pose[0, 0], pose[0, 1], pose[0, 2] = a, -b, pairs[seed, _U] - a * x + b * y
    pose[1, 0], pose[1, 1], pose[1, 2] = b, a, pairs[seed, _V] - b * x - a * y
    return _mark(pairs, pose, x, y, DRIFTS[0] * leeway, inliers)


@leaf
def _mark(pairs: Matrix, pose: Matrix, x: float, y: float, drift: float, inliers: Array) -> float:
    """Marks the pairs that agree with a pose that is surest at (x, y), and returns their weight."""
    a, b = (pose[0, 0] + pose[1, 1]) / 2, (pose[1, 0] - pose[0, 1]) / 2
    squared_scale, votes = a * a + b * b, 0.0
    for i in range(len(pairs)):
        px, py, pa, pb = pairs[i, _X], pairs[i, _Y], pairs[i, _A], pairs[i, _B]
        du = pose[0, 0] * px + pose[0, 1] * py + pose[0, 2] - pairs[i, _U]
        dv = pose[1, 0] * px + pose[1, 1] * py + pose[1, 2] - pairs[i, _V]
        slack = (pairs[i, _SIZE] + 1) ** 2 + drift**2 * ((px - x) ** 2 + (py - y) ** 2)
        alike = (pa - a) ** 2 + (pb - b) ** 2 < FRAME_TOLERANCE**2 * min(squared_scale, pa * pa + pb * pb)
        inliers[i] = alike & (du * du + dv * dv < slack * squared_scale) & (pairs[i, _WEIGHT] > 0)
        votes += inliers[i] * pairs[i, _WEIGHT]
    return votes


@leaf
def _refit(pairs: Matrix, inliers: Array, pose: Matrix) -> tuple[float, float]:
    """Least squares on the inliers' places and frames. Returns their centre."""
    total = x = y = u = v = 0.0
    for i in range(len(pairs)):
        w = inliers[i] * pairs[i, _WEIGHT]
        total, x, y = total + w, x + w * pairs[i, _X], y + w * pairs[i, _Y]
        u, v = u + w * pairs[i, _U], v + w * pairs[i, _V]
    x, y, u, v = x / total, y / total, u / total, v / total
    xx = xy = yy = ux = uy = vx = vy = 0.0
    for i in range(len(pairs)):
        w = inliers[i] * pairs[i, _WEIGHT]
        dx, dy, du, dv = (pairs[i, _X] - x, pairs[i, _Y] - y, pairs[i, _U] - u, pairs[i, _V] - v)
        frame, a, b = (FRAME_REACH * pairs[i, _SIZE]) ** 2, pairs[i, _A], pairs[i, _B]
        xx, xy, yy = (xx + w * (dx * dx + frame), xy + w * dx * dy, yy + w * (dy * dy + frame))
        ux, uy = ux + w * (du * dx + frame * a), uy + w * (du * dy - frame * b)
        vx, vy = vx + w * (dv * dx + frame * b), vy + w * (dv * dy + frame * a)
    determinant = xx * yy - xy * xy
    for row, (along_x, along_y, centre) in enumerate(((ux, uy, u), (vx, vy, v))):
        pose[row, 0] = (along_x * yy - along_y * xy) / determinant
        pose[row, 1] = (along_y * xx - along_x * xy) / determinant
        pose[row, 2] = centre - pose[row, 0] * x - pose[row, 1] * y
    return x, y


@leaf
def _tally(pairs: Matrix, hits: Ints, inliers: Array, used: Array) -> tuple[float, int]:
    """The inliers' weight and number, each feature of the query once. They take no part in a later pose."""
    votes, count = 0.0, 0
    for i in range(len(pairs)):
        if inliers[i]:
            if not used[hits[i, FEATURE]]:
                used[hits[i, FEATURE]] = True
                votes, count = votes + pairs[i, _WEIGHT], count + 1
            pairs[i, _WEIGHT] = 0
    for i in range(len(pairs)):
        used[hits[i, FEATURE]] = False
    return votes, count
