"""The pictures that a benchmark runs on: a labelled set, or one that is made from any folder of photos."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from ndr_core import Index, Segment
from ndr_core.pool import Pool
from workers import truth
from workers.trials import trial_of

HELP = "a labelled set or a folder of photos, as `ndr evaluate` reads them"


@dataclass(frozen=True)
class Labelled:
    works: list[bytes]
    images: list[bytes]
    copies: dict[tuple[int, int], tuple[str, str]]  # The suite and edit of each (image, work).
    unedited: set[int]

    @property
    def innocents(self):
        return sorted(set(range(len(self.images))) - {image for image, _ in self.copies})

    def recall(self, pairs):
        """By suite and edit."""
        found = defaultdict(lambda: defaultdict(list))
        for pair, (suite, edit) in self.copies.items():
            found[suite][edit].append(pair in pairs)
        return {suite: {edit: mean(hits) for edit, hits in edits.items()} for suite, edits in sorted(found.items())}

    def summary(self, pairs):
        parts = []
        for suite, edits in self.recall(pairs).items():
            worst = min(edits, key=edits.get)
            parts.append(f"{suite} {mean(edits.values()):.1%} (weakest: {worst}, {edits[worst]:.0%})")
        return f"{', '.join(parts)}; false alerts: {len(pairs - self.copies.keys())}"


def labelled(folder: Path) -> Labelled:
    with Pool(None, 10_000) as pool:
        trial = trial_of(folder, None, [], pool, print)
        works, images = sorted(trial.copies), sorted(trial.collection, key=str)
        ids = {path: id for id, path in enumerate(images)}
        return Labelled(
            works=[path.read_bytes() for path in works],
            images=[path.read_bytes() for path in images],
            copies={
                (ids[copy], id): label for id, work in enumerate(works) for copy, label in trial.copies[work].items()
            },
            unedited={ids[path] for path in _unedited(folder, trial)},
        )


def _unedited(folder, trial):
    """In a labelled set, they are the images whose edit is called plain."""
    if trial.origins:
        return set(trial.collection) - trial.origins.keys()
    rows = truth.LAYOUT.read(truth.parts_in(folder)["truth.csv"].read_bytes())
    names = {row.cells["image"] for row in rows if row.cells.get("edit") == "plain"}
    return {path for path in trial.collection if path.name in names}


def timed(function, items):
    """The results, and the CPU time in seconds."""
    start = time.process_time()
    return [function(item) for item in items], time.process_time() - start


def fingerprints_of(matcher, works):
    return {id: work.fingerprint for id, work in enumerate(map(matcher.describe, works)) if work.protectable}


def watchlist_of(matcher, works):
    return Index([Segment.build(fingerprints_of(matcher, works).items())])


def pairs_of(matches):
    """Each (image, work), from each image's matches."""
    return {(image, match.work) for image, found in enumerate(matches) for match in found}
