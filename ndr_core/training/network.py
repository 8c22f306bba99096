"""Fits a judge to labelled evidence."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag

from ndr_core.arrays import Array, Floats, Ints, kernel
from ndr_core.evidence import STEPS, TRAITS, Evidence
from ndr_core.judges import ROWS, WIDTH, Judge, respond, tally
from ndr_core.lanes import full, load, store, where

HIDDEN = 32
BATCH, LEARNING_RATE = 96, 0.008
# Steps for each case, and at most: more would only learn the cases by heart.
STEPS_A_CASE, MOST_STEPS = 0.5, 9000
# These keep a judge from leaning on any one number, which an edit that it never saw might upset: the decay of its
# weights, and noise on the counts and on the facts.
DECAY, COUNT_JITTER, FACT_JITTER = 0.06, 0.35, 0.3
# A case that is judged with less error than this has next to nothing to teach the filters, and is passed over.
SETTLED = 0.004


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
    counted = 2 * WIDTH * len(tables)
    on_counts = [
        block_diag(*(first[row : row + 2 * WIDTH] for first in firsts)) for row in range(0, counted, 2 * WIDTH)
    ]
    on_facts = np.hstack(firsts)[counted:]
    return Judge(
        filters=np.stack(filters, axis=1),
        weights=np.vstack([*on_counts, on_facts / spread[:, None]]),
        biases=np.concatenate(biases) - (mean / spread) @ on_facts,
        votes=np.concatenate(votes) / networks,
        prior=np.array(np.mean(priors), np.float32),
    )


def _fit(
    tables: list[tuple[Array, Ints]], facts: Floats, labels: Floats, chances: Array, rng: Generator
) -> list[Floats]:
    """Minimises the cross-entropy by Adam, with weight decay. Cases are drawn in proportion to their chances."""
    width, steps = 2 * WIDTH * len(tables) + facts.shape[1], min(MOST_STEPS, round(STEPS_A_CASE * len(facts)) + 100)
    filters = rng.standard_normal((len(tables), ROWS, WIDTH), np.float32) / TRAITS**0.5
    filters[:, :TRAITS, 0] = np.eye(TRAITS)[0]  # The first trait is a constant, and the first sense starts as one.
    jitter = np.r_[np.full(width - facts.shape[1], COUNT_JITTER), np.full(facts.shape[1], FACT_JITTER)].astype(
        np.float32
    )
    first = rng.standard_normal((width, HIDDEN), np.float32) / width**0.5
    votes = rng.standard_normal(HIDDEN, np.float32) / HIDDEN**0.5
    biases, prior = np.zeros(HIDDEN, np.float32), np.zeros(1, np.float32)
    parameters = [filters, first, biases, votes, prior]
    means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
    for step, batch in enumerate(rng.choice(len(facts), (steps, BATCH), p=chances), 1):
        counts = [forward(*table, batch, own) for table, own in zip(tables, filters, strict=True)]
        x = np.hstack([*counts, facts[batch]]) + jitter * rng.standard_normal((BATCH, width), np.float32)
        activity = np.maximum(x @ first + biases, 0)
        error = ((1 + np.tanh((activity @ votes + prior) / 2)) / 2 - labels[batch]) / BATCH
        back = np.outer(error, votes) * (activity > 0)
        open_ = np.flatnonzero(np.abs(error) * BATCH > SETTLED)
        on_counts = np.hsplit(back[open_] @ first[: -facts.shape[1]].T, len(tables))
        on_filters = np.stack(
            [
                backward(*table, batch[open_], own, counted[open_], slopes.copy())
                for table, own, counted, slopes in zip(tables, filters, counts, on_counts, strict=True)
            ]
        )
        gradients = on_filters, x.T @ back, back.sum(0), error @ activity, error.sum(keepdims=True)
        rate = LEARNING_RATE * min(step / 100, 1 - step / steps)
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            parameter -= rate * (mean / (np.sqrt(square) + 1e-8) + DECAY * parameter)
    return parameters


@kernel
def forward(traits: Array, starts: Ints, batch: Ints, filters: Floats) -> Floats:
    """The (n, 2 * WIDTH) counts of some cases' tables."""
    counts, senses = np.empty((len(batch), 2 * WIDTH), np.float32), np.empty(WIDTH, np.float32)
    for n, case in enumerate(batch):
        tally(traits[starts[case] : starts[case + 1]], filters, senses, counts[n])
    return counts


@kernel
def backward(traits: Array, starts: Ints, batch: Ints, filters: Floats, counts: Floats, slopes: Floats) -> Floats:
    """The loss's slope in the filters, from its slopes in the counts."""
    out, turned = np.zeros((ROWS, WIDTH), np.float32), filters[TRAITS:].T.copy()
    senses, of_totals, of_kinds = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32)
    for n, case in enumerate(batch):
        for kind in range(WIDTH):
            of_totals[kind] = slopes[n, kind] * 0.7 / np.exp((counts[n, kind] + 1.5) / 0.7)
            of_totals[kind] += slopes[n, WIDTH + kind] * 2 / (starts[case + 1] - starts[case] + 4)
        for block in range(starts[case], starts[case + 1]):
            active = where(respond(traits, block, filters, senses) > 0, load(of_totals, 0, WIDTH), 0)
            store(of_kinds, 0, active)
            of_senses = full(np.float32(0), WIDTH)
            for i in range(WIDTH):
                store(out, (TRAITS + i) * WIDTH, load(out, (TRAITS + i) * WIDTH, WIDTH) + active * senses[i])
                of_senses += load(turned, i * WIDTH, WIDTH) * of_kinds[i]
            of_senses = where(load(senses, 0, WIDTH) > 0, of_senses * (1 / STEPS), 0)
            for trait in range(TRAITS):
                store(out, trait * WIDTH, load(out, trait * WIDTH, WIDTH) + of_senses * traits[block, trait])
    return out
