"""Downloading the images of input that has only a URL."""
