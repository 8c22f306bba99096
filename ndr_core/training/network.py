"""Fits a judge to labelled evidence."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from ndr_core.arrays import Array, Floats, Ints, kernel
from ndr_core.evidence import TRAITS, Evidence
from ndr_core.judges import Judge, count_kinds

KINDS, HIDDEN = 24, 32
BATCH, LEARNING_RATE = 96, 0.008
# Steps for each case, and at most: more would only learn the cases by heart.
STEPS_A_CASE, MOST_STEPS = 0.5, 9000
# Both keep a judge from leaning on any one number, which an edit that it never saw might upset.
DECAY, JITTER = 0.1, 0.15


def fit_judge(
    evidence: Sequence[Evidence], is_copy: Array, weights: Array, networks: int, jobs: int, rng: Generator
) -> Judge:
    """The mean of several networks, since one alone is too sure of itself where cases are few."""
    tables = [
        (np.concatenate(column), np.cumsum([0, *map(len, column)]))
        for column in zip(*(e.tables for e in evidence), strict=True)
    ]
    facts = np.array([e.facts for e in evidence])
    mean, spread = facts.mean(0), facts.std(0) + np.float32(0.02)
    data = tables, (facts - mean) / spread, is_copy.astype(np.float32), weights / weights.sum()
    with ThreadPoolExecutor(jobs) as threads:
        filters, firsts, biases, votes, priors = zip(
            *threads.map(lambda own: _fit(*data, own), rng.spawn(networks)), strict=True
        )
    # Side by side, each network reads the counts of its own filters, and all read the facts.
    counted = 2 * KINDS * len(tables)
    on_counts = [block_diag(*(first[row : row + KINDS] for first in firsts)) for row in range(0, counted, KINDS)]
    on_facts = np.hstack(firsts)[counted:]
    return Judge(
        filters=np.concatenate(filters, axis=2),
        weights=np.vstack([*on_counts, on_facts / spread[:, None]]),
        biases=np.concatenate(biases) - (mean / spread) @ on_facts,
        votes=np.concatenate(votes) / networks,
        prior=np.array(np.mean(priors), np.float32),
    )


def _fit(
    tables: list[tuple[Array, Ints]], facts: Floats, labels: Floats, chances: Array, rng: Generator
) -> list[Floats]:
    """Minimises the cross-entropy by Adam, with weight decay. Cases are drawn in proportion to their chances."""
    width, steps = 2 * KINDS * len(tables) + facts.shape[1], min(MOST_STEPS, round(STEPS_A_CASE * len(facts)) + 100)
    filters = rng.standard_normal((len(tables), TRAITS, KINDS), np.float32) / TRAITS**0.5
    first = rng.standard_normal((width, HIDDEN), np.float32) / width**0.5
    votes = rng.standard_normal(HIDDEN, np.float32) / HIDDEN**0.5
    biases, prior = np.zeros(HIDDEN, np.float32), np.zeros(1, np.float32)
    parameters = [filters, first, biases, votes, prior]
    means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
    for step, batch in enumerate(rng.choice(len(facts), (steps, BATCH), p=chances), 1):
        noisy = facts[batch] + JITTER * rng.standard_normal((BATCH, facts.shape[1]), np.float32)
        counts, slopes = zip(
            *(forward(*table, batch, own) for table, own in zip(tables, filters, strict=True)), strict=True
        )
        x = np.hstack([*counts, noisy])
        activity = np.maximum(x @ first + biases, 0)
        error = ((1 + np.tanh((activity @ votes + prior) / 2)) / 2 - labels[batch]) / BATCH
        back = np.outer(error, votes) * (activity > 0)
        on_counts = (back @ first[: -facts.shape[1]].T).reshape(BATCH, len(tables), 2, KINDS)
        on_filters = np.stack([np.einsum("nhk,nhtk->tk", on_counts[:, i], slope) for i, slope in enumerate(slopes)])
        gradients = on_filters, x.T @ back, back.sum(0), error @ activity, error.sum(keepdims=True)
        rate = LEARNING_RATE * min(step / 100, 1 - step / steps)
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            parameter -= rate * (mean / (np.sqrt(square) + 1e-8) + DECAY * parameter)
    return parameters


@kernel
def forward(traits: Array, starts: Ints, batch: Ints, filters: Floats) -> tuple[Floats, Floats]:
    """For some cases' tables: the (n, 2 * kinds) counts, and each one's (n, 2, TRAITS, kinds) slope in its filter."""
    kinds = filters.shape[1]
    counts, slopes = np.empty((len(batch), 2 * kinds), np.float32), np.empty((len(batch), 2, TRAITS, kinds), np.float32)
    for n, case in enumerate(batch):
        counts[n], inputs, responses = count_kinds(traits[starts[case] : starts[case + 1]], filters)
        active = responses.ravel()
        for i in range(len(active)):
            active[i] = active[i] > 0
        of_total = inputs.T @ responses
        for kind in range(kinds):
            of_logarithm, of_mean = 0.7 / np.exp((counts[n, kind] + 1.5) / 0.7), 2 / (len(inputs) + 4)
            for trait in range(TRAITS):
                slopes[n, 0, trait, kind] = of_logarithm * of_total[trait, kind]
                slopes[n, 1, trait, kind] = of_mean * of_total[trait, kind]
    return counts, slopes
