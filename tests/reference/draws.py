"""The random draws of draws.c."""

import math

import numpy as np

from packtool.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _splitmix64(states: Array) -> Array:
    mixed: Array = states + _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed


def random_bits(key: int, counters: Array, out: Array) -> None:
    out[:] = _splitmix64(counters.astype(np.uint64) * _GOLDEN + np.uint64(key))


def _uniform(key_parts: tuple[int, ...], positions: Array) -> Array:
    key = np.zeros(1, np.uint64)
    for part in key_parts:
        key = _splitmix64(key + np.uint64(part))
    random_bits(int(key[0]), positions, bits := np.empty(len(positions), np.uint64))
    return (bits >> np.uint64(11)).view(np.int64) * 2.0**-53


def resized_crop_boxes(
    heights: Array, widths: Array, key: int, positions: Array, scale: tuple[float, float], ratio: tuple[float, float],
    out: Array,
) -> None:  # fmt: skip
    # An image for which every try fails gets the largest centred box of an allowed ratio.
    box_heights = np.clip(np.rint(widths / ratio[0]), 1, heights).astype(np.int64)
    box_widths = np.clip(np.rint(heights * ratio[1]), 1, widths).astype(np.int64)
    low, high = map(math.log, ratio)
    left_over = np.arange(len(positions))
    for attempt in range(10):
        height, width, at = heights[left_over], widths[left_over], positions[left_over]
        area = height * width * (scale[0] + (scale[1] - scale[0]) * _uniform((key, 2, attempt), at))
        aspect = np.exp(low + (high - low) * _uniform((key, 3, attempt), at))
        tall, wide = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
        fits = (tall > 0) & (tall <= height) & (wide > 0) & (wide <= width)
        box_heights[left_over[fits]], box_widths[left_over[fits]] = tall[fits], wide[fits]
        left_over = left_over[~fits]
        if not len(left_over):
            break
    for axis, spare in enumerate([heights - box_heights, widths - box_widths]):
        out[:, axis] = _uniform((key, axis), positions) * (spare + 1)
        out[left_over, axis] = spare[left_over] // 2
    out[:, 2], out[:, 3] = box_heights, box_widths
