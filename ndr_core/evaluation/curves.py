"""How accuracy changes with the size of the collection, and with the denoiser's iterations."""

from dataclasses import replace
from pathlib import Path

from ndr_core.evaluation.measuring import Result, measure
from ndr_core.evaluation.trials import Trial
from ndr_core.methods.interface import Method
from ndr_core.methods.lab import Lab
from ndr_core.methods.retrieval import Retrieval

# Of the pictures that no query should find.
SHARES = (0, 0.1, 0.3, 1)
# The paper found the best number to lie between 2 and 17, by the picture.
ITERATIONS = (0, 1, 2, 3, 5, 8, 17)

Curve = dict[int, float]


def accuracy(result: Result) -> float:
    return result.detection.micro_ap if result.detection else result.map


def against_scale(lab: Lab, method: Method, trial: Trial) -> Curve:
    """By the number of pictures. Where nothing is unrelated, a quarter of the groups ask, and the others distract."""
    if not trial.unrelated and not trial.detection:
        folders = set(sorted({query.parent for query in trial.copies})[::4])
        trial = replace(trial, copies={query: each for query, each in trial.copies.items() if query.parent in folders})
    unrelated: list[Path] = trial.unrelated
    counts = sorted({round(share * len(unrelated)) for share in SHARES})
    trials = [trial.without(set(unrelated[count:])) for count in counts]
    return {len(each.collection): accuracy(measure(lab, method, each)) for each in trials}


def against_iterations(lab: Lab, method: Retrieval, trial: Trial) -> Curve:
    return {count: accuracy(measure(lab, replace(method, iterations=count), trial)) for count in ITERATIONS}
