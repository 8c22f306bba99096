"""A trial: queries, a collection, and the truth about which of its pictures each query should find."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ndr_core.errors import NdrError


class Label(NamedTuple):
    suite: str
    edit: str


@dataclass(frozen=True, kw_only=True)
class Trial:
    copies: Mapping[Path, Mapping[Path, Label]]  # For each query. A query that is in the collection never finds itself.
    collection: Sequence[Path]
    detection: bool  # Whether the queries are works, for which a method must also say what is no copy.
    origins: Mapping[Path, str] = field(default_factory=dict)  # What to call pictures that were made for the trial.

    @property
    def unrelated(self) -> list[Path]:
        """The pictures of the collection that no query should find."""
        wanted = {copy for copies in self.copies.values() for copy in copies}
        return [path for path in self.collection if path not in wanted]

    def without(self, paths: Collection[Path]) -> "Trial":
        copies = {
            query: {copy: label for copy, label in labels.items() if copy not in paths}
            for query, labels in self.copies.items()
            if query not in paths
        }
        if not any(copies.values()):
            wanted = "copy of a work" if self.detection else "folder with two or more readable pictures"
            raise NdrError(f"There is nothing to find: the set has no {wanted}.")
        return replace(self, copies=copies, collection=[path for path in self.collection if path not in paths])

    def shuffled(self) -> "Trial":
        """A ranking breaks ties by order, which must tell nothing."""
        return replace(self, collection=random.Random(0).sample(self.collection, len(self.collection)))


def by_folder(pictures: Sequence[Path], root: Path) -> dict[Path, list[Path]]:
    """The pictures of each folder below the root."""
    folders = defaultdict(list)
    for path in pictures:
        if path.parent != root:
            folders[path.parent].append(path)
    return folders


def groups_trial(pictures: Sequence[Path], root: Path) -> Trial:
    """Each picture should find the others of its folder. One that is alone, or in the root, only distracts."""
    groups = [group for group in by_folder(pictures, root).values() if len(group) > 1]
    label = Label("groups", "near-duplicate")
    copies = {query: {other: label for other in group if other != query} for group in groups for query in group}
    return Trial(copies=copies, collection=pictures, detection=False)
