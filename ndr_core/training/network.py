"""Fits a judge to labelled evidence."""

import numpy as np
from numpy.random import Generator

from ndr_core.arrays import Array, Floats
from ndr_core.judges import Judge

# A judge is the mean of this many networks, since one alone is too sure of itself where cases are few.
NETWORKS = 4
BATCH, STEPS, LEARNING_RATE = 256, 3000, 0.006
# Both keep a judge from leaning on any one number, which an edit that it never saw might upset.
DECAY, JITTER = 0.05, 0.15


def fit_judge(evidence: Floats, is_copy: Array, weights: Array, hidden: int, rng: Generator) -> Judge:
    """Cases are drawn in proportion to their weights. The judge's bounds are left open."""
    mean, spread = evidence.mean(0), evidence.std(0) + np.float32(0.02)
    inputs = (evidence - mean) / spread
    nets = [
        _fit_network(inputs, is_copy.astype(np.float32), weights / weights.sum(), hidden, rng) for _ in range(NETWORKS)
    ]
    first, biases, votes, priors = (np.concatenate(parts, axis=-1) for parts in zip(*nets, strict=True))
    return Judge(
        weights=first / spread[:, None],
        biases=biases - (mean / spread) @ first,
        votes=votes / NETWORKS,
        prior=priors.mean(),
        bounds=np.array([-np.inf, np.inf], np.float32),
    )


def _fit_network(inputs: Floats, labels: Floats, chances: Array, hidden: int, rng: Generator) -> list[Floats]:
    """Minimises the cross-entropy by Adam, with weight decay."""
    width = inputs.shape[1]
    first = rng.standard_normal((width, hidden), np.float32) / width**0.5
    votes = rng.standard_normal(hidden, np.float32) / hidden**0.5
    biases, prior = np.zeros(hidden, np.float32), np.zeros(1, np.float32)
    parameters = [first, biases, votes, prior]
    means, squares = ([np.zeros_like(p) for p in parameters] for _ in range(2))
    noise = JITTER * rng.standard_normal((16 * BATCH, width), np.float32)
    for step, batch in enumerate(rng.choice(len(inputs), (STEPS, BATCH), p=chances), 1):
        start = rng.integers(len(noise) - BATCH)
        x = inputs[batch] + noise[start : start + BATCH]
        activity = np.maximum(x @ first + biases, 0)
        error = ((1 + np.tanh((activity @ votes + prior) / 2)) / 2 - labels[batch]) / BATCH
        back = np.outer(error, votes) * (activity > 0)
        gradients = x.T @ back, back.sum(0), error @ activity, error.sum(keepdims=True)
        rate = LEARNING_RATE * min(step / 100, 1 - step / STEPS)
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            parameter -= rate * (mean / (np.sqrt(square) + 1e-8) + DECAY * parameter)
    return parameters
