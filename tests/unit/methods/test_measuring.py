"""The figures, for a method whose answers are given."""

import time
from pathlib import Path

import numpy as np
import pytest

from ndr_core.evaluation.measuring import measure
from ndr_core.evaluation.metrics import micro_average_precision, threshold_for
from ndr_core.evaluation.trials import Label, Trial, groups_trial
from ndr_core.methods.interface import ranked


class Scripted:
    """`scores` has each query's score for each picture that it finds."""

    def __init__(self, scores, threshold=None):
        self.scores, self.threshold = scores, threshold

    def index(self, lab, collection):
        def answer(query):
            found = {i: score for i, path in enumerate(collection) if (score := self.scores[query.name].get(path.name))}
            items, scores = np.array(list(found), int), np.array(list(found.values()))
            if self.threshold is None:
                return ranked(items, scores)
            alerted = items[scores >= self.threshold]
            return ranked(items, scores, alerts=len(alerted), survivors=(items, alerted)[: len(items)])

        return lambda queries: map(answer, queries)


CROP, FLIP, BLUR = Label("shape", "crop"), Label("shape", "flip"), Label("tone", "blur")
TRIAL = Trial(
    copies={
        Path("A"): {Path("a1"): CROP, Path("a2"): CROP, Path("a3"): FLIP},
        Path("B"): {Path("b1"): BLUR},
        Path("C"): {},
    },
    collection=[Path(name) for name in ("x", "a1", "a2", "a3", "b1", "y")],
    detection=True,
)
SCORES = {"A": {"a1": 9, "x": 6, "a3": 5, "a2": 2}, "B": {"b1": 8}, "C": {"y": 7}}


def test_eq_13_and_14_precision_and_recall(lab):
    result = measure(lab, Scripted(SCORES, threshold=5), TRIAL)
    found = result.detection
    # A alerts for a1, x and a3, and misses a2. B alerts for b1, and C for y.
    assert (found.precision_per_query, found.recall_per_query) == pytest.approx(((2 / 3 + 1) / 2,) * 2)
    assert (found.precision, found.recall, found.false_alerts, found.own_threshold) == (3 / 5, 3 / 4, 2, True)
    assert found.recall_by_edit == {"crop": 0.5, "flip": 1, "blur": 1}
    assert found.recall_by_suite == {"shape": 0.75, "tone": 1}
    assert found.false_pairs == [{"image": "y", "work": "C"}, {"image": "x", "work": "A"}]
    # In one list: a1, b1, y, x, a3, a2.
    assert (found.micro_ap, found.recall_at_97) == pytest.approx(((1 + 1 + 3 / 5 + 4 / 6) / 4, 2 / 4))
    assert result.map == pytest.approx(((1 + 2 / 3 + 3 / 4) / 3 + 1) / 2)
    assert result.survivors.tolist() == [[(4 + 1) / 2, (3 + 1) / 2], [(3 + 1) / 2, (2 + 1) / 2]]


def test_a_method_that_only_ranks_gets_its_best_threshold(lab):
    found = measure(lab, Scripted(SCORES), TRIAL).detection
    assert (found.precision, found.recall, found.false_alerts, found.own_threshold) == (1, 0.5, 0, False)
    found = measure(lab, Scripted({"A": {}, "B": {}, "C": {}}), TRIAL).detection
    assert (found.precision, found.recall, found.micro_ap) == (None, 0, 0)


def test_a_query_does_not_find_itself_and_a_lone_picture_only_distracts(lab):
    trial = groups_trial([Path(name) for name in ("g/1", "g/2", "h/3", "4")], Path())
    result = measure(lab, Scripted({"1": {"1": 9, "2": 8}, "2": {"2": 9, "3": 8, "4": 7, "1": 6}}), trial)
    assert result.precisions == [1, 1 / 3] and result.detection is None


@pytest.mark.parametrize("seed", range(5))
def test_tied_scores_pass_or_fail_together(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(12, size=200)
    hits = rng.random(200) < scores / 11
    precision = {score: hits[scores >= score].mean() for score in scores}
    assert micro_average_precision(scores, hits, 150) == pytest.approx(sum(map(precision.get, scores[hits])) / 150)
    assert threshold_for(scores, hits, 0.8) == min(score for score in scores[hits] if precision[score] >= 0.8)


def test_a_description_is_made_once_and_charged_at_each_use(lab, monkeypatch):
    calls = []
    monkeypatch.setattr(time, "process_time", lambda: 10.0 * len(calls))

    def describe(path):
        calls.append(path)
        return path.name

    for _ in range(2):
        before = lab.clock()
        assert list(lab.described("name", describe, [Path("p"), Path("q")])) == ["p", "q"]
        assert lab.clock() - before == 20
    assert calls == [Path("p"), Path("p"), Path("q")]  # The first is a rehearsal.
