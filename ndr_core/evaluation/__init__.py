"""Measures methods on pictures."""
