"""What people run instead. Each takes the works' bytes, and then scores an image's bytes against every work."""

import io

import cv2
import numpy as np
import pdqhash
from PIL import Image


class Pdq:
    """Meta's perceptual hash, with each work in its eight turns and mirrors. A score counts the bits that agree."""

    name = "PDQ"

    def __init__(self, works):
        self._signs = np.array([pdqhash.compute_dihedral(self._pixels(data))[0] for data in works], np.float32) * 2 - 1
        self._signs = self._signs.reshape(-1, 256)

    def __call__(self, data):
        signs = pdqhash.compute(self._pixels(data))[0].astype(np.float32) * 2 - 1
        return (self._signs @ signs).reshape(-1, 8).max(1)

    @staticmethod
    def _pixels(data):
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


class Sift:
    """OpenCV's SIFT, a FLANN forest over the works and their mirror images, and MAGSAC. A score counts inliers."""

    name = "SIFT + FLANN"
    FEATURES, LONGEST_SIDE, RATIO, CANDIDATES, LEAST_MATCHES = 500, 800, 0.8, 3, 5

    def __init__(self, works):
        self._sift, self._works = cv2.SIFT_create(self.FEATURES), len(works)
        found = [self._extract(side) for grey in map(self._grey, works) for side in (grey, np.fliplr(grey))]
        self._views = np.concatenate([np.full(len(places), view) for view, (places, _) in enumerate(found)])
        self._places = np.concatenate([places for places, _ in found])
        self._descriptors = np.concatenate([descriptors for _, descriptors in found])
        self._forest = cv2.flann_Index(self._descriptors, {"algorithm": 1, "trees": 4})

    def __call__(self, data):
        scores, (places, descriptors) = np.zeros(self._works, np.float32), self._extract(self._grey(data))
        if len(places) < self.LEAST_MATCHES:
            return scores
        neighbours, squares = self._forest.knnSearch(descriptors, 3, params={"checks": 32})
        distinct = squares[:, 0] < self.RATIO**2 * squares[:, -1]
        places, matched = places[distinct], neighbours[distinct, 0]
        votes = np.bincount(self._views[matched])
        for view in np.argsort(-votes)[: self.CANDIDATES]:
            if votes[view] >= self.LEAST_MATCHES:
                own = self._views[matched] == view
                homography, inliers = cv2.findHomography(self._places[matched[own]], places[own], cv2.USAC_MAGSAC, 5)
                if homography is not None:
                    count = len({tuple(place) for place in self._places[matched[own]][inliers[:, 0] == 1].round()})
                    scores[view // 2] = max(scores[view // 2], count)
        return scores

    def _grey(self, data):
        grey = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
        shrink = self.LONGEST_SIDE / max(grey.shape)
        return cv2.resize(grey, None, None, shrink, shrink, cv2.INTER_AREA) if shrink < 1 else grey

    def _extract(self, grey):
        keypoints, descriptors = self._sift.detectAndCompute(np.ascontiguousarray(grey), None)
        if descriptors is None:
            return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)
        roots = np.sqrt(descriptors / np.maximum(descriptors.sum(1, keepdims=True), 1))
        return np.array([keypoint.pt for keypoint in keypoints], np.float32), roots


def alerts_of(scores, copies, allowed):
    """The pairs above the threshold that suits a peer best in hindsight: the lowest with `allowed` false alerts."""
    wrong = [np.delete(row, [work for at, work in copies if at == image]) for image, row in scores.items()]
    threshold = np.sort(np.concatenate(wrong))[-1 - allowed]
    return {(image, int(work)) for image, row in scores.items() for work in np.flatnonzero(row > threshold)}
