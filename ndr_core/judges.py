"""The small neural networks that weigh evidence."""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Judge:
    """One hidden layer, from the evidence so far to the log-odds of a copy."""

    weights: Floats  # (evidence, hidden)
    biases: Floats  # (hidden,)
    votes: Floats  # (hidden,)
    prior: Floats  # ()
    bounds: Floats  # (2,): the case is dismissed below the first, and proven from the second on.

    def log_odds(self, evidence: Floats) -> Floats:
        odds: Floats = np.maximum(evidence @ self.weights + self.biases, 0) @ self.votes + self.prior
        return odds
