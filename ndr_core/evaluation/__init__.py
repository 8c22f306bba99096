"""Measures methods on a user's pictures. See docs/evaluating.md."""
