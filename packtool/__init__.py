"""Decode image datasets once, then feed them to a model at close to memory speed."""

__version__ = "0.1.0"
