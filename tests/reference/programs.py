"""Runs a program through Pillow. docs/reference/steps.md says how close the kernel is."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from packtool import kernel
from packtool.arrays import Array
from packtool.images import geometry
from packtool.kernel import band_formats, draws, program
from packtool.kernel.canvas import OutputFormat, Placement
from packtool.kernel.program import Code, Program
from tests.reference import float_color, placing

_ENHANCERS: dict[int, Any] = {
    Code.BRIGHTNESS: ImageEnhance.Brightness,
    Code.CONTRAST: ImageEnhance.Contrast,
    Code.SATURATION: ImageEnhance.Color,
    Code.SHARPNESS: ImageEnhance.Sharpness,
}


def render(buffers: kernel.Buffers, locations: Array, views: Sequence[kernel.View], format: OutputFormat) -> None:
    """As kernel.render, for raw pixels."""
    views = [view._replace(program=view.program.for_each(len(locations))) for view in views]
    sizes = views[0].program.placements[:, :2].tolist()
    images = [
        buffers.each[number][0][start : start + length].view(format.source_dtype).reshape(*size, format.channels)
        for (number, start, length), size in zip(locations.tolist(), sizes, strict=True)
    ]
    for view in views:
        pictures = [_picture(image, view.program, row, format) for row, image in enumerate(images)]
        outputs, room = iter(view.outputs), np.empty(0)
        for values in pictures if view.mixes is None else _mixed(pictures, view.mixes):
            room = room if len(room) else next(outputs).reshape(-1)
            canvas, room = np.split(room, [values.size])
            values = np.clip(values + 0.5, 0, 255) if format.dtype == "uint8" else placing.cast(values, format)
            canvas[:] = (values.transpose(2, 0, 1) if format.planar else values).reshape(-1)


def _picture(image: Array, of_view: Program, row: int, format: OutputFormat) -> Array:
    """One sample as float32 H x W x C, normalised unless it is for a uint8 canvas, and erased."""
    start, *ops = of_view.ops[slice(*of_view.ranges[row])]
    has_floats = band_formats.has_float_tiles(format)
    plain = dataclasses.replace(
        band_formats.of_float_tiles(format) if has_floats else format,
        dtype="float32" if has_floats else "uint8",
        planar=False,
        bicubic=program.INTERPOLATIONS[start["mode"]] == "bicubic",
    )
    tile = placing.draw(image, Placement(*of_view.placements[row].tolist()), (start["height"], start["width"]), plain)
    for op in (op for op in ops if op["code"] != Code.ERASE):
        if op["code"] in (Code.PLACE, Code.CROP, Code.WARP, Code.TURN):
            tile = _moved(tile, op, plain)
        elif has_floats:
            tile = float_color.changed(tile, op, plain)
        else:
            tile = _changed(tile, op)
    if format.dtype != "uint8":
        tile = placing.cast(tile, dataclasses.replace(plain, dtype="float32"))
    values = tile.astype(np.float32)
    for op in ops:
        if op["code"] == Code.ERASE:
            _erase(values, op, format)
    return values


def _moved(tile: Array, op: Any, plain: OutputFormat) -> Array:
    height, width = size = int(op["height"]), int(op["width"])
    if op["code"] == Code.PLACE:
        format = dataclasses.replace(plain, bicubic=program.INTERPOLATIONS[op["mode"]] == "bicubic")
        return placing.draw(tile, geometry.placement_of(op["values"], tile.shape[:2], size), size, format)
    fill = np.resize(op["values"][program.FILL], tile.shape[2]).astype(tile.dtype)
    if tile.dtype != np.uint8:
        fill = fill * plain.scale_and_bias[0] + plain.scale_and_bias[1]
    if op["code"] == Code.CROP:
        rows, columns = geometry.window_of(op["values"], op["mode"], tile.shape[:2]).indices(size)
        window: Array = tile[rows, columns]
        window[(rows < 0) | (columns < 0)] = fill
        return window
    resample, matrix = Image.Resampling[program.INTERPOLATIONS[op["mode"]].upper()], op["values"][:6].tolist()
    planes = (
        Image.fromarray(tile[:, :, at]).transform((width, height), Image.Transform.AFFINE, matrix, resample, 1, colour)
        for at, colour in enumerate(fill.tolist())
    )
    return np.dstack([np.asarray(plane) for plane in planes])


def _changed(tile: Array, op: Any) -> Array:
    code, number = op["code"], int(op["values"][0])
    if code == Code.BLUR and op["mode"] == program.GAUSSIAN:  # Pillow's own is three box blurs, unlike torchvision's
        return np.rint(float_color.blurred(tile.astype(np.float32), op["mode"], *op["values"][:3])).astype(np.uint8)
    if code == Code.SOLARIZE:
        return np.where(tile.astype(int) < number, tile, ~tile)
    if code == Code.SOLARIZE_ADD:
        return np.where(tile < 128, tile + np.uint8(number), tile)
    if code == Code.POSTERIZE:
        return tile & np.uint8(0xFF00 >> number & 255)
    picture = Image.fromarray(tile if tile.shape[2] == 3 else tile[:, :, 0])
    return np.asarray(_through_pillow(picture, op)).reshape(tile.shape)


def _through_pillow(picture: Image.Image, op: Any) -> Image.Image:
    code, values = op["code"], op["values"].tolist()
    if code in _ENHANCERS:
        enhanced: Image.Image = _ENHANCERS[code](picture).enhance(values[0])
        return enhanced
    if code == Code.BLUR:
        return picture.filter(ImageFilter.BoxBlur([values[0] if reach else 0 for reach in values[1:3]]))
    if code in (Code.AUTOCONTRAST, Code.EQUALIZE):
        return ImageOps.autocontrast(picture) if code == Code.AUTOCONTRAST else ImageOps.equalize(picture)
    if code == Code.GRAY or picture.mode == "L":
        return picture.convert("L").convert(picture.mode)
    hue, *others = picture.convert("HSV").split()
    turned = hue.point([(level + int(values[0])) % 256 for level in range(256)])
    return Image.merge("HSV", [turned, *others]).convert("RGB")


def _erase(values: Array, op: Any, format: OutputFormat) -> None:
    top, left, height, width = op["values"][:4].astype(int)
    patch = np.resize(op["values"][4:7], format.channels).astype(np.float32)
    if op["mode"] & program.NOISE:
        rows, columns, channels = np.indices((height, width, format.channels))
        counters = (channels * program.MOST_TILE_SIDE + top + rows) * program.MOST_TILE_SIDE + columns // 4
        bits = draws.bits(int(op["values"][7]), counters.ravel()).reshape(counters.shape)
        patch = kernel.noise()[(bits >> (columns % 4 * 16).astype(np.uint64)) % np.uint64(program.NOISE_VALUES)]
    if op["mode"] & program.BEFORE_NORMALIZE:
        patch = patch * (np.float32(255) * format.scale_and_bias[0]) + format.scale_and_bias[1]
    values[top : top + height, left : left + width] = patch


def _mixed(pictures: list[Array], mixes: Array) -> Iterator[Array]:
    for row in np.argsort(mixes["canvas"]):
        offset, canvas, (top, left, bottom, right), share = mixes[row]
        if canvas >= 0:
            own, partner = pictures[row], pictures[row + offset]
            values = own * share + partner * (np.float32(1) - share) if offset and share != 1 else own.copy()
            values[top:bottom, left:right] = partner[top:bottom, left:right]
            yield values
