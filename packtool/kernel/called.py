"""The ops that OpenCV or Pillow do well. The kernel calls back for each, and they let go of the GIL while they work."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.kernel import program
from packtool.kernel.canvas import Size
from packtool.kernel.program import Code

# OpenCV's numbers for them.
INTERPOLATION_FLAGS = {
    "opencv-nearest": 0,
    "opencv-linear": 1,
    "opencv-cubic": 2,
    "opencv-area": 3,
    "opencv-lanczos": 4,
}
BORDER_FLAGS = {"constant": 0, "edge": 1, "symmetric": 2, "reflect": 4}


def changed(op_bytes: bytes, plane_bytes: bytes, size: Size) -> Array:
    """From a uint8 tile's planes to those after the op."""
    _, mode, height, width, values = op = np.frombuffer(op_bytes, program.OP)[0].tolist()
    planes = np.frombuffer(plane_bytes, np.uint8).reshape(-1, *size)
    if op[0] == Code.COMPRESS and mode == program.PILLOW_JPEG:  # torchvision's users may have no OpenCV
        return _through_pillows_jpeg(planes, int(values[0]))
    import cv2

    image = _CALLS[op[0]](cv2, cv2.merge(list(planes)), mode, values.tolist(), (width, height))
    result = np.empty((len(planes), height, width), np.uint8)
    cv2.split(image, list(result))
    return result


def _through_pillows_jpeg(planes: Array, quality: int) -> Array:
    from PIL import Image

    picture = Image.merge("RGB" if len(planes) == 3 else "L", list(map(Image.fromarray, planes)))
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.stack([np.asarray(band) for band in Image.open(file).split()])


def _resize(cv2: Any, image: Array, mode: int, values: list[float], size: Size) -> Any:
    top, left, height, width = map(int, values[:4])
    flag = INTERPOLATION_FLAGS[program.INTERPOLATIONS[mode]]
    return cv2.resize(image[top : top + height, left : left + width], size, interpolation=flag)


def _project(cv2: Any, image: Array, mode: int, values: list[float], size: Size) -> Any:
    to_centres = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    matrix = np.linalg.inv(to_centres) @ np.reshape([*values[:8], 1], (3, 3)) @ to_centres
    flags = INTERPOLATION_FLAGS[program.INTERPOLATIONS[mode]] | cv2.WARP_INVERSE_MAP
    border = BORDER_FLAGS[program.BORDERS[int(values[program.BORDER_MODE])]]
    warp, rows = (cv2.warpPerspective, 3) if any(values[6:8]) else (cv2.warpAffine, 2)
    return warp(image, matrix[:rows], size, flags=flags, borderMode=border, borderValue=values[program.FILL])


def _motion_blur(cv2: Any, image: Array, mode: int, values: list[float], size: Size) -> Any:
    side, (degrees, first, last, right, down) = int(values[0]), values[1:6]
    kernel, turn = np.zeros((side, side), np.float32), math.radians(degrees)
    for along in (first + (last - first) * at / (side - 1) for at in range(side)):
        row, column = side // 2 + along * math.sin(turn) + down, side // 2 + along * math.cos(turn) + right
        kernel[min(max(round(row), 0), side - 1), min(max(round(column), 0), side - 1)] = 1
    return cv2.filter2D(image, -1, kernel / np.count_nonzero(kernel))


def _clahe(cv2: Any, image: Array, mode: int, values: list[float], size: Size) -> Any:
    equalizer = cv2.createCLAHE(values[0], (int(values[1]), int(values[2])))
    if image.ndim == 2:
        return equalizer.apply(image)
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    return cv2.cvtColor(cv2.insertChannel(equalizer.apply(cv2.extractChannel(lab, 0)), lab, 0), cv2.COLOR_LAB2RGB)


def _compress(cv2: Any, image: Array, mode: int, values: list[float], size: Size) -> Any:
    suffix, flag = (".jpg", cv2.IMWRITE_JPEG_QUALITY) if mode == program.JPEG else (".webp", cv2.IMWRITE_WEBP_QUALITY)
    data = cv2.imencode(suffix, image, (flag, int(values[0])))[1]
    return cv2.imdecode(data, cv2.IMREAD_GRAYSCALE if image.ndim == 2 else cv2.IMREAD_UNCHANGED)


def _downscale(cv2: Any, image: Array, mode: int, values: list[float], size: Size) -> Any:
    small = cv2.resize(image, None, fx=values[0], fy=values[0], interpolation=int(values[1]))
    return cv2.resize(small, size, interpolation=int(values[2]))


_CALLS: dict[int, Callable[[Any, Array, int, list[float], Size], Any]] = {
    Code.PLACE: _resize,
    Code.PROJECT: _project,
    Code.MOTION_BLUR: _motion_blur,
    Code.FILTER: lambda cv2, image, mode, values, size: cv2.filter2D(image, -1, np.reshape(values[:9], (3, 3))),
    Code.MEDIAN: lambda cv2, image, mode, values, size: cv2.medianBlur(image, int(values[0])),
    Code.CLAHE: _clahe,
    Code.EQUALIZE_HISTOGRAM: lambda cv2, image, *_: cv2.merge(list(map(cv2.equalizeHist, cv2.split(image)))),
    Code.COMPRESS: _compress,
    Code.DOWNSCALE: _downscale,
}
