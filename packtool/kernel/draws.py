"""Random numbers as a pure function of (seed, epoch, purpose, counter), by SplitMix64.

NumPy's generators may change between releases and can't jump to a position. These do neither.
"""

import enum

import numpy as np
from numpy.typing import NDArray

from packtool.arrays import Doubles, Integers
from packtool.kernel import native

_GOLDEN, _FIRST, _SECOND, _ALL = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 2**64 - 1
_BLOCK = 1 << 14


class Purpose(enum.IntEnum):
    ORDER = 1
    WEIGHTS = 2
    SHARDS = 3
    CONVERSION = 6
    TRANSFORM = 7
    AUGMENT = 8
    MIX = 9
    SHARES = 10
    SPLIT = 11
    BATCHES = 12
    TOGETHER = 13


def key_of(*parts: int) -> int:
    """One key for a list of numbers. Unlike seed + epoch, it lets no two seeds share an order."""
    key = 0
    for part in parts:
        key = (key + _GOLDEN + part) & _ALL
        key = ((key ^ key >> 30) * _FIRST) & _ALL
        key = ((key ^ key >> 27) * _SECOND) & _ALL
        key ^= key >> 31
    return key


def bits(key: int, counters: Integers) -> NDArray[np.uint64]:
    """64 random bits for each counter."""
    drawn = np.empty(len(counters), np.uint64)
    native.random_bits(key, np.ascontiguousarray(counters, np.int64), drawn)
    return drawn


def uniform(key: int, counters: Integers, low: float = 0.0, high: float = 1.0) -> Doubles:
    """A number in [low, high) for each counter."""
    drawn = np.empty(len(counters))
    native.uniform(key, np.ascontiguousarray(counters, np.int64), low, high, drawn)
    return drawn


def permutation(key: int, count: int) -> Integers:
    """A shuffle of 0 .. count. Each number rides in the low bits of its random key, so a sort in place does it all."""
    low = np.uint64((1 << count.bit_length()) - 1)
    keys = np.arange(count, dtype=np.uint64)
    for start in range(0, count, _BLOCK):
        block = keys[start : start + _BLOCK]
        block |= bits(key, block.view(np.int64)) & ~low
    keys.sort()
    keys &= low
    return keys.view(np.int64)
