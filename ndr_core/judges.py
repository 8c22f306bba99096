"""The small neural networks that weigh evidence.

Each of a judge's filters responds to one kind of block, such as "faint, central and exactly alike". The
judge counts each kind in each table, and one hidden layer turns the counts and the facts into log-odds.
"""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Floats, kernel
from ndr_core.evidence import STEPS, Evidence


@dataclass(frozen=True, kw_only=True)
class Judge:
    filters: Floats  # (tables, TRAITS, kinds)
    weights: Floats  # (tables * 2 * kinds + facts, hidden)
    biases: Floats  # (hidden,)
    votes: Floats  # (hidden,)
    prior: Floats  # ()

    def log_odds(self, evidence: Evidence) -> float:
        counts = [count_kinds(table, filters)[0] for table, filters in zip(evidence.tables, self.filters, strict=True)]
        hidden = np.concatenate([*counts, evidence.facts]) @ self.weights + self.biases
        return float(np.maximum(hidden, 0) @ self.votes + self.prior)


@kernel
def count_kinds(table: Array, filters: Floats) -> tuple[Floats, Floats, Floats]:
    """The logarithm of each filter's total response, then its mean; and, for training, the traits and responses."""
    blocks, kinds = len(table), filters.shape[1]
    traits, totals = np.empty(table.shape, np.float32), np.zeros(kinds, np.float32)
    flat, stored = traits.ravel(), table.ravel()
    for i in range(len(flat)):
        flat[i] = np.float32(stored[i]) * np.float32(1 / STEPS)
    responses = traits @ filters
    for i in range(blocks):
        for kind in range(kinds):
            totals[kind] += max(responses[i, kind], np.float32(0))
    counts = np.empty(2 * kinds, np.float32)
    for kind in range(kinds):
        counts[kind], counts[kinds + kind] = 0.7 * np.log1p(totals[kind]) - 1.5, 2 * totals[kind] / (blocks + 4) - 0.5
    return counts, traits, responses
