"""A pack's stored bytes, found with NumPy alone."""

import json

import numpy as np


def manifest_of(pack):
    return json.loads((pack / "manifest.json").read_text())


def shard_bytes(pack):
    return b"".join(np.load(pack / shard["file"]["name"]).tobytes() for shard in manifest_of(pack)["image"]["shards"])


def stored_jpegs(pack):
    data, lengths = shard_bytes(pack), np.load(pack / manifest_of(pack)["image"]["lengths"]["name"]).ravel()
    return [data[end - length : end] for end, length in zip(lengths.cumsum(), lengths, strict=True)]


def psnr(found, original):
    """In dB, and at most 60."""
    mean_square = np.mean((found.astype(float) - original) ** 2)
    return min(10 * np.log10(255**2 / mean_square), 60) if mean_square else 60
