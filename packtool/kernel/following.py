"""One program's moves, for another image of the same sample: one of another size, or one of depth."""

import numpy as np

from packtool.arrays import Bools, Records
from packtool.kernel.band_formats import has_float_tiles
from packtool.kernel.canvas import OutputFormat
from packtool.kernel.program import FIRST_CALLED, INTERPOLATIONS, NEAREST, Code, Program

_WITH_A_BOX = Code.PLACE, Code.HOLE, Code.ERASE
_WITH_A_MATRIX = Code.WARP, Code.TURN, Code.PROJECT
_RESAMPLING = Code.START, Code.PLACE, Code.WARP, Code.PROJECT, Code.LENS, Code.GRID, Code.ELASTIC


def _have(ops: Records, *codes: Code) -> Bools:
    found: Bools = np.array([code in codes for code in Code])[ops["code"]]
    return found


def scaled(program: Program, scale: tuple[int, int]) -> Program:
    """For images whose sides are to the program's as the two numbers. Its crops and sizes must come out whole.

    It has no partners, and no LENS, GRID or ELASTIC op.
    """
    if scale == (1, 1):
        return program
    (up, down), placements, ops = scale, program.placements.copy(), program.ops.copy()
    placements[:, :-1] = placements[:, :-1] * up // down
    ops["height"], ops["width"] = (ops[side].astype(np.int64) * up // down for side in ("height", "width"))
    values, has_box, has_matrix = ops["values"], _have(ops, *_WITH_A_BOX), _have(ops, *_WITH_A_MATRIX)
    values[has_box, :4] = np.maximum(values[has_box, :4] * up // down, (0, 0, 1, 1))
    values[_have(ops, Code.CROP), :2] *= up / down
    values[has_matrix, 2:6:3] *= up / down
    values[_have(ops, Code.PROJECT), 6:8] *= down / up
    whole = _have(ops, Code.CROP, Code.TURN)
    values[whole, :6] = values[whole, :6].round()
    return program._replace(placements=placements, ops=ops)


def resampled_for(program: Program, format: OutputFormat) -> Program:
    """Depth takes the nearest value, so that none is invented. Floats can't go to OpenCV, so the kernel has them."""
    if not has_float_tiles(format):
        return program
    ops = program.ops.copy()
    if format.is_depth:
        ops["mode"][_have(ops, *_RESAMPLING)] = NEAREST
    for code, like in (Code.PLACE, "bicubic"), (Code.PROJECT, "opencv-linear"):
        ops["mode"][(ops["code"] == code) & (ops["mode"] >= FIRST_CALLED)] = INTERPOLATIONS.index(like)
    return program._replace(ops=ops)
