"""G-HC and T-HC, the subspace-shifting paper's baselines: the Hamming distance between codes of 32 bits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ndr_core.methods.global_features import DIMENSIONS, GlobalFeature
from ndr_core.methods.interface import Answer, Search, ranked
from ndr_core.methods.lab import Lab


@dataclass(frozen=True)
class HashCoding:
    """It only ranks: the paper tries every threshold, and keeps the best."""

    feature: GlobalFeature

    def index(self, lab: Lab, collection: Sequence[Path]) -> Search:
        projection = self.feature.projection(lab)
        codes = projection.codes(self.feature.vectors(lab, collection))

        def search(queries: Sequence[Path]) -> Iterator[Answer]:
            for code in projection.codes(self.feature.vectors(lab, queries)):
                yield ranked(np.arange(len(codes)), 1 - np.bitwise_count(codes ^ code) / DIMENSIONS)

        return search
