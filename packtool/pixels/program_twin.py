"""Runs a program through Pillow, for where no compiler was found. docs/augmenting.md says how close the kernel is."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from packtool.pixels import Array, draws, kernel, program, twin
from packtool.pixels.canvas import OutputFormat, Placement
from packtool.pixels.program import AugmentedView, Code, Program

_ENHANCERS: dict[int, Any] = {
    Code.BRIGHTNESS: ImageEnhance.Brightness,
    Code.CONTRAST: ImageEnhance.Contrast,
    Code.SATURATION: ImageEnhance.Color,
    Code.SHARPNESS: ImageEnhance.Sharpness,
}


def stored_images(buffers: kernel.Buffers, locations: Array, placements: Array, format: OutputFormat) -> list[Array]:
    images = []
    for row, (location, size) in enumerate(zip(locations.tolist(), placements[:, :2].tolist(), strict=True)):
        image = twin.stored_image(buffers.each, row, location, (*size, format.channels), format.source_dtype)
        images.append(image.copy() if buffers.each[location[0]][1] else image)  # a decoder uses its memory again
    return images


def run_task(images: Sequence[Array], views: Sequence[AugmentedView], format: OutputFormat) -> None:
    for view in views:
        pictures = [_picture(image, view.program, row, format) for row, image in enumerate(images)]
        outputs, room = iter(view.outputs), np.empty(0)
        for values in pictures if view.mixes is None else _mixed(pictures, view.mixes):
            room = room if len(room) else next(outputs).reshape(-1)
            canvas, room = np.split(room, [values.size])
            values = np.clip(values + 0.5, 0, 255) if format.dtype == "uint8" else twin.cast(values, format)
            canvas[:] = (values.transpose(2, 0, 1) if format.planar else values).reshape(-1)


def _picture(image: Array, of_view: Program, row: int, format: OutputFormat) -> Array:
    """One sample as float32 H x W x C, normalised unless it is for a uint8 canvas, and erased."""
    start, *ops = of_view.ops[slice(*of_view.ranges[row])]
    plain = dataclasses.replace(
        format,
        dtype="uint8" if image.dtype == np.uint8 else "float32",
        planar=False,
        bicubic=program.INTERPOLATIONS[start["mode"]] == "bicubic",
    )
    tile = twin.draw(image, Placement(*of_view.placements[row].tolist()), (start["height"], start["width"]), plain)
    for op in ops:
        if op["code"] == Code.PYTHON:
            tile = of_view.functions[int(op["values"][0])](tile.copy(), int(op["values"][1]))
        elif op["code"] != Code.ERASE:
            tile = _changed(tile, op, plain)
    values: Array = twin.cast(tile, dataclasses.replace(plain, dtype="uint8" if format.dtype == "uint8" else "float32"))
    values = values.astype(np.float32)
    for op in ops:
        if op["code"] == Code.ERASE:
            _erase(values, op, format)
    return values


def _changed(tile: Array, op: Any, plain: OutputFormat) -> Array:
    code, size, number = op["code"], (int(op["height"]), int(op["width"])), int(op["values"][0])
    if code == Code.PLACE:
        format = dataclasses.replace(plain, bicubic=program.INTERPOLATIONS[op["mode"]] == "bicubic")
        return twin.draw(tile, program.placement_of(op["values"], tile.shape[:2], size), size, format)
    if code == Code.CROP:
        return _cropped(tile, op)
    if code == Code.BLUR and op["mode"] == program.GAUSSIAN:
        return _blurred(tile, *op["values"][:3])
    if code == Code.SOLARIZE:
        return np.where(tile.astype(int) < number, tile, ~tile)
    if code == Code.SOLARIZE_ADD:
        return np.where(tile < 128, tile + np.uint8(number), tile)
    if code == Code.POSTERIZE:
        return tile & np.uint8(0xFF00 >> number & 255)
    picture = Image.fromarray(tile if tile.shape[2] == 3 else tile[:, :, 0])
    return np.asarray(_through_pillow(picture, op)).reshape(*size, -1)


def _through_pillow(picture: Image.Image, op: Any) -> Image.Image:
    code, values = op["code"], op["values"].tolist()
    if code in _ENHANCERS:
        enhanced: Image.Image = _ENHANCERS[code](picture).enhance(values[0])
        return enhanced
    if code == Code.WARP:
        fill = tuple(map(int, values[program.FILL]))[: len(picture.mode)]
        resample = Image.Resampling[program.INTERPOLATIONS[op["mode"]].upper()]
        size = int(op["width"]), int(op["height"])
        return picture.transform(size, Image.Transform.AFFINE, values[:6], resample, fillcolor=fill)
    if code == Code.BLUR:
        return picture.filter(ImageFilter.BoxBlur([values[0] if reach else 0 for reach in values[1:3]]))
    if code in (Code.AUTOCONTRAST, Code.EQUALIZE):
        return ImageOps.autocontrast(picture) if code == Code.AUTOCONTRAST else ImageOps.equalize(picture)
    if code == Code.GRAY or picture.mode == "L":
        return picture.convert("L").convert(picture.mode)
    hue, *others = picture.convert("HSV").split()
    turned = hue.point([(level + int(values[0])) % 256 for level in range(256)])
    return Image.merge("HSV", [turned, *others]).convert("RGB")


def _cropped(tile: Array, op: Any) -> Array:
    extension = program.window_of(op["values"], op["mode"], tile.shape[:2])
    rows, columns = extension.indices((op["height"], op["width"]))
    window: Array = tile[rows, columns]
    window[(rows < 0) | (columns < 0)] = op["values"][program.FILL][: tile.shape[2]]
    return window


def _blurred(tile: Array, sigma: float, across: float, down: float) -> Array:
    """Pillow's own Gaussian blur is three box blurs, which torchvision's is not."""
    values = tile.astype(np.float32)
    for radius in int(down), int(across):
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        padded = np.pad(values, ((radius, radius), (0, 0), (0, 0)), "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(weights), axis=0)
        values = (windows @ (weights / weights.sum()).astype(np.float32)).swapaxes(0, 1)
    return np.rint(values).astype(np.uint8)


def _erase(values: Array, op: Any, format: OutputFormat) -> None:
    top, left, height, width = op["values"][:4].astype(int)
    patch = op["values"][4 : 4 + format.channels].astype(np.float32)
    if op["mode"] & program.NOISE:
        rows, columns, channels = np.indices((height, width, format.channels))
        counters = (channels * program.MOST_TILE_SIDE + top + rows) * program.MOST_TILE_SIDE + columns // 4
        bits = draws.bits(int(op["values"][7]), counters.ravel()).reshape(counters.shape)
        patch = program.noise()[(bits >> (columns % 4 * 16).astype(np.uint64)) % np.uint64(program.NOISE_VALUES)]
    if op["mode"] & program.BEFORE_NORMALIZE:
        patch = patch * (np.float32(255) * format.scale_and_bias[0]) + format.scale_and_bias[1]
    values[top : top + height, left : left + width] = patch


def _mixed(pictures: list[Array], mixes: Array) -> Iterator[Array]:
    for row, (offset, is_written, (top, left, bottom, right), share) in enumerate(mixes):
        if is_written:
            own, partner = pictures[row], pictures[row + offset]
            values = own * share + partner * (np.float32(1) - share) if offset and share != 1 else own.copy()
            values[top:bottom, left:right] = partner[top:bottom, left:right]
            yield values
