"""Fits a model to a folder of photos. The same photos and seed give the same model."""

from ndr_core.training.trainer import train

__all__ = ["train"]
