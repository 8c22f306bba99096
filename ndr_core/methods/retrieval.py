"""The noise-reduction paper's framework: features, words, perhaps a filter, an inverted file, and a way of scoring."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy import sparse

from ndr_core.arrays import Array, Bits, Floats, Ints
from ndr_core.context import ITERATIONS
from ndr_core.methods.filters import Filter
from ndr_core.methods.interface import Answer, Search, ranked
from ndr_core.methods.lab import Lab
from ndr_core.methods.local_features import Feature
from ndr_core.methods.relations import Relations, relations_of
from ndr_core.methods.vocabulary import Bag, vocabulary_of


@dataclass(frozen=True, kw_only=True)
class InvertedFile:
    """A collection's features in order of word, each under its chosen word alone."""

    pictures: int
    starts: Ints  # (words + 1,)
    owners: Array
    points: Floats
    signatures: Bits
    weights: Floats
    relations: Callable[[], Relations]

    @classmethod
    def of(cls, bags: Iterable[Bag], size: int, relations: Callable[[], Relations]) -> "InvertedFile":
        rows = [(bag.points, bag.words[:, 0].copy(), bag.signatures[:, 0].copy(), bag.weights) for bag in bags]
        points, words, signatures, weights = map(np.concatenate, zip(*rows, strict=True))
        owners = np.repeat(np.arange(len(rows), dtype=np.int32), [len(row[0]) for row in rows])
        order = np.argsort(words, kind="stable")
        return cls(
            pictures=len(rows),
            starts=np.concatenate([[0], np.bincount(words, minlength=size).cumsum()]),
            owners=owners[order],
            points=points[order],
            signatures=signatures[order],
            weights=weights[order].astype(np.float32),
            relations=relations,
        )

    @cached_property
    def counts(self) -> sparse.csr_array:
        """(words, pictures): each word's frequency in each picture."""
        shape = len(self.starts) - 1, self.pictures
        counts = sparse.csr_array((self.weights, self.owners, self.starts), shape, copy=True)
        counts.sum_duplicates()
        return counts

    @cached_property
    def idf(self) -> Floats:
        """A word that every picture holds still counts a little, or a collection of copies would match nothing."""
        return np.asarray(np.log((self.pictures + 1) / np.maximum(1, np.diff(self.counts.indptr))), np.float32)

    @cached_property
    def lengths(self) -> Floats:
        """Of each picture's tf-idf vector."""
        return np.asarray(np.sqrt(self.idf**2 @ self.counts.power(2)) + 1e-9, np.float32)


# Gives a query's score for each picture of the collection: 0 where they have nothing in common.
Scoring = Callable[[InvertedFile, Bag], Array]


@dataclass(frozen=True)
class Retrieval:
    feature: Feature
    scoring: Scoring
    filter: Filter | None = None
    iterations: int = ITERATIONS
    weighing: Callable[[Bag, Relations], Array] | None = None

    def index(self, lab: Lab, collection: Sequence[Path]) -> Search:
        relations = partial(relations_of, lab, self.feature)
        file = InvertedFile.of(self.bags(lab, collection), len(vocabulary_of(lab, self.feature)), relations)
        file.lengths  # noqa: B018  Worked out now, as a part of indexing.

        def search(queries: Sequence[Path]) -> Iterator[Answer]:
            for bag in self.bags(lab, queries):
                scores = self.scoring(file, bag)
                yield ranked(found := np.flatnonzero(scores), scores[found])

        return search

    def bags(self, lab: Lab, paths: Sequence[Path]) -> Iterator[Bag]:
        describe = partial(vocabulary_of(lab, self.feature).bag, self.feature)
        for bag in lab.described(self.feature.name, describe, paths):
            if self.filter:
                bag = bag.choosing(self.filter(bag, relations_of(lab, self.feature), self.iterations))
            yield bag._replace(weights=self.weighing(bag, relations_of(lab, self.feature))) if self.weighing else bag
