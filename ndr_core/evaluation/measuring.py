"""Runs a method on a trial, and turns its answers into figures."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from statistics import mean
from typing import NamedTuple, TypeVar

import numpy as np

from ndr_core.arrays import Array, Ints
from ndr_core.evaluation.metrics import average_precision, micro_average_precision, threshold_for
from ndr_core.evaluation.trials import Label, Trial
from ndr_core.methods.interface import Answer, Method
from ndr_core.methods.lab import Lab

_Key = TypeVar("_Key")

# The precision at which the subspace-shifting paper compares methods.
PRECISION = 0.97
# False alerts that are named.
MOST_NAMED = 20


@dataclass(frozen=True, kw_only=True)
class Detection:
    """At the method's own verdicts or, if it has none, at the best threshold in hindsight for PRECISION."""

    precision: float | None  # None with no alert.
    recall: float
    false_alerts: int
    micro_ap: float
    own_threshold: bool
    recall_at_97: float  # At that best threshold, whether or not the method has its own.
    precision_per_query: float | None  # Eq. 13, averaged over the queries that have copies and alerts.
    recall_per_query: float  # Eq. 14
    recall_by_suite: dict[str, float]  # The mean of its edits.
    recall_by_edit: dict[str, float]
    false_pairs: list[dict[str, str]]  # The surest.


@dataclass(frozen=True, kw_only=True)
class Result:
    map: float
    ms_per_query: float  # CPU time, without indexing the collection.
    ms_per_image: float  # All CPU time, over the pictures of the collection.
    detection: Detection | None
    precisions: list[float]  # Eq. 9, for each query that has copies.
    survivors: Array  # (rounds, 2): the pictures that a query has left on average, and the copies among them.


class _Marked(NamedTuple):
    """An answer, with the truth."""

    items: Ints
    scores: Array
    hits: Array
    alerts: int | None
    survivors: list[tuple[int, int]]


def measure(lab: Lab, method: Method, trial: Trial) -> Result:
    queries, places = list(trial.copies), {path: i for i, path in enumerate(trial.collection)}
    list(method.index(lab, queries[:2])(queries[:2]))  # So that fitting, loading and compiling are not timed.
    started = lab.clock()
    search = method.index(lab, trial.collection)
    indexed, marked, marking = lab.clock(), [], 0.0
    for query, answer in zip(queries, search(queries), strict=True):
        paused = lab.clock()
        marked.append(_mark(answer, places.get(query, -1), [places[copy] for copy in trial.copies[query]]))
        marking += lab.clock() - paused
    ended = lab.clock() - marking
    counts = [len(copies) for copies in trial.copies.values()]
    precisions = [average_precision(each.hits, count) for each, count in zip(marked, counts, strict=True) if count]
    return Result(
        map=mean(precisions),
        ms_per_query=1000 * (ended - indexed) / len(queries),
        ms_per_image=1000 * (ended - started) / len(trial.collection),
        detection=_detection(marked, trial) if trial.detection else None,
        precisions=precisions,
        survivors=_mean_survivors([each.survivors for each, count in zip(marked, counts, strict=True) if count]),
    )


def _mark(answer: Answer, itself: int, copies: list[int]) -> _Marked:
    others = answer.items != itself
    return _Marked(
        items=answer.items[others],
        scores=answer.scores[others],
        hits=np.isin(answer.items[others], copies),
        alerts=answer.alerts and int(others[: answer.alerts].sum()),
        survivors=[(int((left != itself).sum()), int(np.isin(left, copies).sum())) for left in answer.survivors],
    )


def _mean_survivors(by_query: list[list[tuple[int, int]]]) -> Array:
    """A query that ends early stays at its fixed point."""
    rounds = max(map(len, by_query))
    return np.asarray(np.mean([each + each[-1:] * (rounds - len(each)) for each in by_query], axis=0))


def _detection(marked: list[_Marked], trial: Trial) -> Detection:
    scores, hits = np.concatenate([each.scores for each in marked]), np.concatenate([each.hits for each in marked])
    threshold, relevant = threshold_for(scores, hits, PRECISION), sum(map(len, trial.copies.values()))
    found: list[tuple[Label, bool]] = []
    false, precisions, recalls, alerts = [], [], [], 0
    for (work, copies), each in zip(trial.copies.items(), marked, strict=True):
        count = int((each.scores >= threshold).sum()) if each.alerts is None else each.alerts
        true = {trial.collection[item] for item in each.items[:count][each.hits[:count]]}
        found += [(label, copy in true) for copy, label in copies.items()]
        wrong = islice(np.flatnonzero(~each.hits[:count]), MOST_NAMED)
        false += [(-each.scores[i], work, trial.collection[each.items[i]]) for i in wrong]
        precisions += [len(true) / count] if copies and count else []
        recalls += [len(true) / len(copies)] if copies else []
        alerts += count
    true_alerts, by_label = sum(hit for _, hit in found), _means(sorted(found))
    return Detection(
        precision=true_alerts / alerts if alerts else None,
        recall=true_alerts / relevant,
        false_alerts=alerts - true_alerts,
        micro_ap=micro_average_precision(scores, hits, relevant),
        own_threshold=marked[0].alerts is not None,
        recall_at_97=float(hits[scores >= threshold].sum() / relevant),
        precision_per_query=mean(precisions) if precisions else None,
        recall_per_query=mean(recalls),
        recall_by_suite=_means((label.suite, recall) for label, recall in by_label.items()),
        recall_by_edit=_means((label.edit, hit) for label, hit in sorted(found)),
        false_pairs=[
            {"image": trial.origins.get(image, str(image)), "work": str(work)}
            for _, work, image in sorted(false)[:MOST_NAMED]
        ],
    )


def _means(pairs: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    values = defaultdict(list)
    for key, value in pairs:
        values[key].append(value)
    return {key: sum(each) / len(each) for key, each in values.items()}
