"""The small neural networks that weigh evidence. A judge is the mean of several.

A network's first layer senses combinations of a block's traits. From those, each of its filters responds to one kind of
block, such as "faint, central and exactly alike". It counts each kind in each table, and one hidden layer turns the
counts and the facts into log-odds.
"""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Floats, inlined, kernel, leaf
from ndr_core.evidence import STEPS, TRAITS, Evidence
from ndr_core.lanes import Lanes, full, load, store

# A network's senses, and its filters, for each table.
WIDTH = 32
# Rows of a network's weights for one table: each trait's part in the senses, then each sense's part in the filters.
ROWS = TRAITS + WIDTH


@dataclass(frozen=True, kw_only=True)
class Judge:
    filters: Floats  # (tables, networks, ROWS, WIDTH)
    weights: Floats  # (tables * networks * 2 * WIDTH + facts, hidden)
    biases: Floats  # (hidden,)
    votes: Floats  # (hidden,)
    prior: Floats  # ()

    def log_odds(self, evidence: Evidence) -> float:
        counts = [count_kinds(table, filters) for table, filters in zip(evidence.tables, self.filters, strict=True)]
        hidden = np.concatenate([*counts, evidence.facts]) @ self.weights + self.biases
        return float(np.maximum(hidden, 0) @ self.votes + self.prior)


@kernel
def count_kinds(table: Array, filters: Floats) -> Floats:
    """For each network in turn, the 2 * WIDTH numbers of `tally`."""
    counts, senses = np.empty((len(filters), 2 * WIDTH), np.float32), np.empty(WIDTH, np.float32)
    for network in range(len(filters)):
        tally(table, filters[network], senses, counts[network])
    return counts.ravel()


@leaf
def tally(table: Array, filters: Floats, senses: Floats, counts: Floats) -> None:
    """Fills `counts` with the logarithm of each filter's total response, and then with its mean."""
    totals = full(np.float32(0), WIDTH)
    for block in range(len(table)):
        totals += max(respond(table, block, filters, senses), 0)
    store(counts, 0, totals)
    store(counts, WIDTH, totals * (2 / (len(table) + 4)) - 0.5)
    for kind in range(WIDTH):
        counts[kind] = np.float32(0.7) * np.log(1 + counts[kind]) - np.float32(1.5)


@inlined
def respond(table: Array, block: int, filters: Floats, senses: Floats) -> Lanes:
    """Sets a block's senses, and returns its filters' responses, of which only the positive count."""
    sensed = responses = full(np.float32(0), WIDTH)
    for trait in range(TRAITS):
        sensed += load(filters, trait * WIDTH, WIDTH) * table[block, trait]
    store(senses, 0, max(sensed * (1 / STEPS), 0))
    for sense in range(WIDTH):
        responses += load(filters, (TRAITS + sense) * WIDTH, WIDTH) * senses[sense]
    return responses
