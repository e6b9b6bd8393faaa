"""Colour ops on tiles of floats, by the formulas that torchvision has for float tensors. See float_color.c."""

from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.kernel.canvas import OutputFormat
from packtool.kernel.program import GAUSSIAN, Code


def changed(tile: Array, op: Any, format: OutputFormat) -> Array:
    """The tile is normalised float32 H x W x C, and so is the result."""
    (scale, bias), (low, high) = format.scale_and_bias, format.value_range
    black, span = bias + np.float32(low) * scale, np.float32(high - low) * scale
    unit = (tile - black) / span
    unit = _recolored(unit, op["code"], op["mode"], op["values"].tolist()).clip(0, 1)
    return (unit * span + black).astype(np.float32)  # type: ignore[no-any-return]


def _recolored(unit: Array, code: int, mode: int, values: list[float]) -> Any:
    amount = values[0]
    if code in (Code.BRIGHTNESS, Code.CONTRAST, Code.SATURATION, Code.SHARPNESS):
        return amount * unit + (1 - amount) * _without(unit, code)
    if code == Code.HUE:
        return _turned(unit, amount / 255) if unit.shape[2] == 3 else unit
    if code == Code.GRAY:
        return np.broadcast_to(_gray(unit), unit.shape)
    if code == Code.BLUR:
        return blurred(unit, mode, *values[:3])
    if code == Code.SOLARIZE:
        return np.where(unit < amount / 255, unit, 1 - unit) if amount else 1 - unit
    if code == Code.SOLARIZE_ADD:
        return np.where(unit < 0.5, unit + amount / 255, unit)
    if code == Code.POSTERIZE:
        return np.floor(unit * 2**amount).clip(0, 2**amount - 1) / 2**amount
    if code == Code.AUTOCONTRAST:
        least, span = unit.min(axis=(0, 1)), np.ptp(unit, axis=(0, 1))
        return np.where(span > 0, (unit - least) / np.maximum(span, 1e-30), unit)
    return np.dstack([_equalized(plane) for plane in unit.transpose(2, 0, 1)])


def _gray(unit: Array) -> Array:
    return unit @ np.array([[0.2989], [0.587], [0.114]], np.float32) if unit.shape[2] == 3 else unit


def _without(unit: Array, code: int) -> Any:
    """The image with no brightness, contrast, saturation or sharpness."""
    if code == Code.BRIGHTNESS:
        return 0
    if code != Code.SHARPNESS:
        return _gray(unit).mean() if code == Code.CONTRAST else _gray(unit)
    smooth = unit.copy()
    if min(unit.shape[:2]) > 2:
        around = np.lib.stride_tricks.sliding_window_view(unit, (3, 3), axis=(0, 1)).sum(axis=(3, 4))
        smooth[1:-1, 1:-1] = (around + 4 * unit[1:-1, 1:-1]) / 13
    return smooth


def _turned(unit: Array, turns: float) -> Any:
    most, chroma = unit.max(axis=2, keepdims=True), np.ptp(unit, axis=2, keepdims=True)
    red, green, blue = np.split((unit - most) / np.maximum(chroma, 1e-30), 3, axis=2)
    sixths = np.where(red == 0, green - blue, np.where(green == 0, 2 + blue - red, 4 + red - green))
    phases = (sixths + 6 * turns + np.array([5, 3, 1], np.float32)) % 6
    return most - chroma * np.minimum(phases, 4 - phases).clip(0, 1)


def _equalized(plane: Array) -> Array:
    """Each value becomes the share of the pixels that are darker."""
    values, inverse, counts = np.unique(plane, return_inverse=True, return_counts=True)
    darker = counts.cumsum() - counts
    return plane if len(values) == 1 else (darker / darker[-1])[inverse].reshape(plane.shape)


def blurred(values: Array, mode: int, size: float, across: float, down: float) -> Array:
    """float32 H x W x C, after a BLUR op. `size` is a Gaussian's sigma, or a box's radius."""
    for reach in int(down), int(across):
        distances = np.abs(np.arange(-reach, reach + 1))
        weights = np.exp(-0.5 * (distances / size) ** 2) if mode == GAUSSIAN else (size + 1 - distances).clip(0, 1)
        padded = np.pad(values, ((reach, reach), (0, 0), (0, 0)), "reflect" if mode == GAUSSIAN else "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(weights), axis=0)
        values = (windows @ (weights / weights.sum()).astype(np.float32)).swapaxes(0, 1)
    return values
