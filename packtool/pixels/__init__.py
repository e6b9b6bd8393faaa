"""Pixels: decoding, geometry, normalisation, the C kernel and its NumPy twin."""
