"""What a pack should hold for one sample, by Pillow and plain arithmetic.

It shares no code with the converter's decoding or geometry, so a fault there can't hide behind the same fault here.
"""

import dataclasses
import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from packtool.arrays import Array
from packtool.extras import needs_extra
from packtool.pack import Recipe

SLACK = 2  # the levels by which a resize may differ from Pillow's, and CMYK too
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
_ORIENTATION = 0x0112
Size = tuple[int, int]  # width first, as Pillow has it


class Picture(NamedTuple):
    """One Pillow image for each channel, in levels of 0..255 or as it came if normalised; and its EXIF orientation.

    The planes have been turned by that, if the recipe says so. `slack` is by how many levels the pack may differ.
    """

    planes: list[Any]
    orientation: int
    slack: float


class Geometry(NamedTuple):
    resized: Size
    canvas: Size
    corner: Size  # where the resized picture's top left corner lies on the canvas


def geometry_of(size: Size, recipe: Recipe) -> Geometry:
    """As torchvision's Resize and CenterCrop have it. With a grid, it is the smallest role's, enlarged."""
    if (grid := recipe.grid) > 1:
        resize, crop = (side and side // grid for side in (recipe.resize, recipe.crop))
        sides = recipe.size and (recipe.size[0] // grid, recipe.size[1] // grid)
        smallest = dataclasses.replace(recipe, grid=1, resize=resize, crop=crop, size=sides)
        return Geometry(*((x * grid, y * grid) for x, y in geometry_of((size[0] // grid, size[1] // grid), smallest)))
    (width, height), resized = size, size
    if recipe.resize and (min(size) > recipe.resize or not recipe.shrink_only):
        longer = int(recipe.resize * max(size) / min(size))
        resized = (recipe.resize, longer) if width <= height else (longer, recipe.resize)
    canvas = resized
    if recipe.size:
        resized = canvas = recipe.size[1], recipe.size[0]
        if recipe.fit == "pad":
            scale = min(canvas[0] / width, canvas[1] / height)
            resized = max(round(width * scale), 1), max(round(height * scale), 1)
    if recipe.crop:
        canvas = recipe.crop, recipe.crop
    left, top = (
        (room - side) // 2 if side < room else -round((side - room) / 2)
        for side, room in zip(resized, canvas, strict=True)
    )
    return Geometry(resized, canvas, (left, top))


def picture_of(image: bytes | Array, recipe: Recipe, bounds: tuple[float, float] | None) -> Picture:
    """`bounds` are black and white, where the user stated them."""
    if not isinstance(image, bytes):
        if recipe.input_range == "normalized":
            return Picture(_planes_of_floats(image.astype(np.float32), recipe), 1, 0)
        low, high = bounds or (0, float(recipe.input_range.partition("-")[2]))
        return Picture(
            _planes_of_levels((image.astype(np.float64) - low) * (255 / (high - low)), recipe, image.dtype == np.uint8),
            1,
            0,
        )
    picture = opened(image)
    white, slack = white_of(picture, image), SLACK if picture.mode == "CMYK" else 0
    picture.load()
    if picture.format == "TIFF" and picture.mode.startswith("I;16") and picture.tag_v2.get(262) == 0:  # 0 is white
        picture.frombytes((white - np.asarray(picture)).astype(np.asarray(picture).dtype).tobytes())
    orientation = orientation_of(picture)
    if white != 255 and (bounds or recipe.normalized):
        planes = _planes_of_levels(_deep_levels(picture, image, white, bounds or (0, white)), recipe, False)
    else:
        planes = _planes_of_picture(_eight_bits(picture, white), recipe, bounds)
    if recipe.exif == "apply":
        planes = [upright(plane, orientation) for plane in planes]
    return Picture(planes, orientation, slack)


def opened(data: bytes) -> Any:
    Image.init()
    try:
        return Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        if data[4:8] != b"ftyp":
            raise
    with needs_extra("heic", "pillow-heif", "HEIC images"):
        import pillow_heif
    return pillow_heif.open_heif(data).to_pillow()


def orientation_of(picture: Any) -> int:
    """Ask once it is loaded: Pillow turns a TIFF as it loads it."""
    orientation = picture.getexif().get(_ORIENTATION)
    return orientation if orientation in range(1, 9) else 1


def white_of(picture: Any, data: bytes) -> int:
    if picture.format == "JPEG2000" and picture.mode != "LA":
        depth = data[data.index(b"\xff\x4f\xff\x51") + 42]  # the bits less 1, and 128 more if they are signed
        if 8 <= depth < 16:
            return (2 << depth) - 1
    if picture.format == "TIFF":
        return (1 << max(int(picture.tag_v2.get(258, (1,))[0]), 8)) - 1
    if picture.format == "PPM" and picture.tile[0][0].startswith("ppm") and picture.mode != "1":
        return max(int(picture.tile[0][3][-1]), 255)
    return 65535 if picture.mode[0] in "IF" or (picture.format == "PNG" and ";16" in str(picture.tile)) else 255


def _eight_bits(picture: Any, white: int) -> Any:
    if not picture.mode.startswith("I"):
        return picture
    values, bits = np.asarray(picture), white.bit_length() if picture.format == "TIFF" else 16
    alpha = np.where(values == picture.info.get("transparency", -1), 0, 255)
    return Image.fromarray(np.dstack([values >> (bits - 8), alpha]).astype(np.uint8))


def _deep_levels(picture: Any, data: bytes, white: int, bounds: tuple[float, float]) -> Array:
    """Gray, RGB or RGBA. OpenCV reads 16 bits of colour, and the values that Pillow would stretch."""
    is_stretched = picture.format == "PPM" or (picture.format == "JPEG2000" and white < 65535)
    if picture.mode == "F" or (picture.mode[0] == "I" and not is_stretched):
        colours = np.asarray(picture)[:, :, None]
        alpha = (colours != picture.info["transparency"]) * 255.0 if "transparency" in picture.info else None
    else:
        import cv2

        values = np.atleast_3d(np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)))
        colours = values[:, :, :3][:, :, ::-1]
        alpha = values[:, :, 3:] / (white / 255) if values.shape[2] == 4 else None
    levels: Array = (colours - np.float64(bounds[0])) * (255 / (bounds[1] - bounds[0]))
    return levels if alpha is None else np.dstack([np.broadcast_to(levels, (*levels.shape[:2], 3)), alpha])


def _planes_of_levels(levels: Array, recipe: Recipe, is_uint8: bool) -> list[Any]:
    if is_uint8 or not recipe.normalized:
        rounded = np.clip(np.rint(levels), 0, 255).astype(np.uint8)
        return _planes_of_picture(Image.fromarray(rounded[:, :, 0] if levels.shape[2] == 1 else rounded), recipe, None)
    if levels.shape[2] == 4:
        opacity = levels[:, :, 3:] / 255 if recipe.background else 1
        levels = levels[:, :, :3] * opacity + np.array(recipe.background or 0) * (1 - opacity)
    return _planes_of_floats(levels.astype(np.float32), recipe)


def _planes_of_floats(values: Array, recipe: Recipe) -> list[Any]:
    if values.shape[2] > recipe.channels:
        values = values @ np.array([[0.299], [0.587], [0.114]], np.float32)
    return [Image.fromarray(np.ascontiguousarray(values[:, :, at % values.shape[2]])) for at in range(recipe.channels)]


def _planes_of_picture(picture: Any, recipe: Recipe, bounds: tuple[float, float] | None) -> list[Any]:
    if recipe.background and picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, recipe.background), picture.convert("RGBA"))
    picture = picture.convert("RGB")
    is_of_bits = bounds == (0, 1) and np.asarray(picture).max() <= 1
    if bounds and (is_of_bits or 1 < bounds[1] <= 255) and bounds != (0, 255):
        return _planes_of_levels(
            (np.asarray(picture) - np.float64(bounds[0])) * (255 / (bounds[1] - bounds[0])), recipe, False
        )
    return list((picture if recipe.channels == 3 else picture.convert("L")).split())


def upright(picture: Any, orientation: int) -> Any:
    plain = Image.fromarray(np.asarray(picture))  # without its own EXIF
    plain.getexif()[_ORIENTATION] = orientation
    return ImageOps.exif_transpose(plain)


def pixel_numbers(size: Size) -> Array:
    """Pillow can move these as an image, and then values of any dtype can follow."""
    return np.arange(size[0] * size[1], dtype=np.int32).reshape(size[::-1])


def on_canvas(resized: Any, place: Geometry, fill: float) -> Array:
    canvas = Image.new(resized.mode, place.canvas, fill)
    canvas.paste(resized, place.corner)
    return np.asarray(canvas)


def pixels(picture: Picture, recipe: Recipe) -> tuple[Array, float]:
    """H x W x C values, and by how many levels the pack's may differ."""
    place, canvases = geometry_of(picture.planes[0].size, recipe), []
    is_normalized = recipe.input_range == "normalized"
    black = recipe.scale_and_bias()[1] if is_normalized else [0] * recipe.channels
    for plane, fill in zip(picture.planes, black, strict=False):
        resized = plane.resize(place.resized, Image.Resampling[recipe.interpolation.upper()])
        canvases.append(on_canvas(resized, place, float(fill) if plane.mode == "F" else 0).astype(np.float32))
    whole = np.dstack(canvases)
    slack = picture.slack if place.resized == picture.planes[0].size else picture.slack + SLACK
    return whole if is_normalized else whole.clip(0, 255), slack
