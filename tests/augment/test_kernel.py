"""Programs in the kernel: its paths agree on any size, and it refuses what would reach outside its memory."""

import colorsys
import contextlib
import functools
import itertools

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import packtool
from packtool import augment as A
from packtool import kernel
from packtool.errors import DamagedSampleError, PacktoolError
from packtool.kernel import masks, program
from packtool.kernel.canvas import OutputFormat, whole
from packtool.kernel.program import Code, Program
from tests.augment.making import augmented, errors, pack_of, same
from tests.making import noise
from tests.reference import masks as reference_masks
from tests.reference import programs as reference_programs

SIDES = (1, 2, 3, 7, 31, 32, 33, 65)
EXACT = [
    A.ColorJitter(2, 2, 2), A.RandomGrayscale(1), A.RandomEqualize(1), A.RandomAutocontrast(1), A.RandomSolarize(77, 1),
    A.RandomAdjustSharpness(3, 1), A.RandomRotate90(), A.RandomVerticalFlip(1), A.RandomRotation(180, expand=True),
    A.RandomAffine(0, (1, 1), (0.01, 50)), A.RandomAffine(180, (1, 1), (0.3, 3), (-80, 80, -80, 80), fill=5),
    *(A.RandomCrop(9, (70, 3), True, 8, mode) for mode in program.PADDING_MODES),
    [A.RandomInvert(), A.RandomResizedCrop((5, 40), interpolation="random"), A.RandomHorizontalFlip()],
]  # fmt: skip
MOVES = [
    [A.ScaleJitter((40, 50)), A.RandomCrop(33, pad_if_needed=True), A.RandomHorizontalFlip()], A.Letterbox((9, 70), 7),
    [A.RandomHorizontalFlip(), A.Resize((6, 64)), A.RandomHorizontalFlip(), A.Resize(11)], A.Resize((14, 2), "nearest"),
    [A.Resize((1, 2)), A.Pad(3, padding_mode="reflect"), A.Resize((3, 1)), A.RandomRotation(9, "random")],
    [A.RandomRotation(9), A.Resize((130, 70)), A.RandomCrop(65, 9, padding_mode="edge")],
]  # fmt: skip
ROUNDED = [
    A.GaussianBlur(23, (0.1, 6)), A.RandomRotation(180, "random", fill=255),
    A.RandomAffine(0, (0.5, 0.5), shear=80, interpolation="random"),
    A.RandomAffine(9, None, (0.01, 50), None, "random"),
    A.TimmRandAugment(num_layers=1, p=1, magnitude_std=9),
]  # fmt: skip


@pytest.fixture(scope="module", params=[3, 1], ids=["rgb", "gray"])
def every_size(request, tmp_path_factory):
    images = [noise(at, *size, request.param) for at, size in enumerate(itertools.product(SIDES, SIDES))]
    return pack_of(images, tmp_path_factory.mktemp("sizes"))


@pytest.fixture(scope="module")
def bands_and_masks(tmp_path_factory):
    out, rng = tmp_path_factory.mktemp("bands"), np.random.default_rng(0)
    with packtool.Writer(out, color="all", dtype="uint16", ignore_index=-1) as writer:
        for at, (height, width) in enumerate(itertools.product(SIDES[3:], SIDES[3:])):
            objects = (rng.random((at % 3, height, width)) < rng.random((at % 3, height, 1)) - 0.5).astype(np.uint8)
            boxes, mask = (
                np.float32([[0, 0, width, height]] * (at % 3)).reshape(-1, 4),
                rng.integers(3, size=(height, width)),
            )
            writer.add(
                rng.integers(9999, size=(height, width, 5), dtype=np.uint16), boxes=boxes, masks=objects, mask=mask
            )
    return out


class ReferenceDrawing(kernel.Drawing):
    """The kernel's own job then draws into memory that nobody reads."""

    def __init__(self, buffers, locations, views, format):
        super().__init__(buffers, locations, views, format)
        self.arguments = buffers, locations, views, format

    def start(self, outputs, inbox, parts):
        buffers, locations, views, format = self.arguments
        views = [view._replace(outputs=own) for view, own in zip(views, outputs, strict=True)]
        reference_programs.render(buffers, locations, views, format)
        return super().start(tuple(tuple(map(np.empty_like, own)) for own in outputs), inbox, parts)


def reference_masks_job(start, task, out, inbox):
    reference_masks.draw(task, out)
    return start(task, np.empty_like(out), inbox)


def on_each_path(monkeypatch, read):
    """The first is the reference's."""
    with monkeypatch.context() as patch:
        patch.setattr(kernel, "Drawing", ReferenceDrawing)
        patch.setattr(masks, "draw", reference_masks.draw)
        patch.setattr(masks, "start", functools.partial(reference_masks_job, masks.start))
        found = [read()]
    for path in kernel.PATHS:
        monkeypatch.setattr(kernel, "chosen_path", lambda path=path: path)
        found.append(read())
    return found


@pytest.mark.parametrize("step", [*EXACT, *ROUNDED, A.ColorJitter(hue=0.5)], ids=lambda each: type(each).__name__)
def test_every_compiled_path_gives_the_same_bytes_and_pillow_is_near(every_size, step, monkeypatch):
    pillows, *compiled = on_each_path(monkeypatch, lambda: augmented(every_size, step, indices=[*range(64)] * 3))
    for found in compiled:
        assert same(found, compiled[0])
        assert errors(found, pillows).max() <= (0 if step in EXACT else 1 if step in ROUNDED else 6)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("size", [(5, 3), (16, 32)])
def test_erasing_and_mixing_give_the_same_bytes_on_every_path(every_size, layout, dtype, size, monkeypatch):
    erasers = [A.RandomErasing(value=value, count=(1, 3)) for value in (7, "rand", "random")]
    mixes = [A.CutMix(), A.MixUp(), A.TimmMixup(1, 1, mode="elem")]
    count = 1 if dtype == "uint8" else 3
    steps = [A.Resize(size), A.RandomInvert(), *erasers[:count], A.RandomApply([A.RandomChoice(mixes[:count])], 0.8)]
    found = on_each_path(
        monkeypatch, lambda: list(packtool.Reader(every_size, 5, seed=0, augment=steps, dtype=dtype, layout=layout))
    )
    assert all(same(each, found[0]) for each in found)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("size", [(32, 32), (5, 16), (40, 96)])
@pytest.mark.parametrize("erasers", [[], [A.RandomErasing(0.7, value=0.3)], [A.RandomErasing(0.7, count=(1, 2))]])
def test_cifars_recipe_gives_the_same_bytes_on_every_path(every_size, dtype, size, erasers, monkeypatch):
    steps = [A.RandomCrop(size, 4, pad_if_needed=True), A.RandomHorizontalFlip(), *erasers]
    found = on_each_path(monkeypatch, lambda: list(packtool.Reader(every_size, 16, seed=0, augment=steps, dtype=dtype)))
    assert all(same(each, found[0]) for each in found)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "step",
    [
        *(A.RandomAffine(most, (0.1, 0.1), (0.9, 1.5), 9, how) for most in (9, 180) for how in ("nearest", "bilinear")),
        *(A.RandomAffine(0, shear=shear, interpolation="bilinear") for shear in [(-30, 30), (0, 0, -30, 30)]),
        A.GaussianBlur(23, (0.1, 6)), A.RandomAdjustSharpness(1.27, 1), A.ColorJitter(1, 1, 1, 0.5),
        A.RandomAutocontrast(1),
        *(A.RandomResizedCrop((9, width), (0.5, 1), (1, 9), "random") for width in (17, 40, 70)),
    ],
    ids=lambda each: type(each).__name__,
)  # fmt: skip
def test_every_path_gives_the_same_bytes_on_rows_of_many_vectors(out, channels, step, monkeypatch):
    pack, found = pack_of([noise(width, 70, width, channels) // 2 + 9 for width in (128, 225, 350)], out), []
    for path in kernel.PATHS:
        monkeypatch.setattr(kernel, "chosen_path", lambda path=path: path)
        found.append(augmented(pack, step, indices=[0, 1, 2] * 12))
    assert all(same(each, found[0]) for each in found)


@pytest.mark.parametrize("step", [*MOVES, *EXACT[6:], *ROUNDED[1:4]], ids=lambda each: type(each).__name__)
def test_every_path_draws_the_same_masks_and_bands(bands_and_masks, step, monkeypatch):
    step = step[1:] if isinstance(step, list) and isinstance(step[0], A.RandomInvert) else step
    options = {"fields": ["image", "mask", "masks"], "crop": None, "augment": step}
    pillows, *compiled = on_each_path(
        monkeypatch, lambda: next(iter(packtool.Reader(bands_and_masks, 64, seed=0, **options)))
    )
    for found in compiled:
        assert same(found, compiled[0]) and same(found[1:], pillows[1:])
        assert errors(found[0], pillows[0]).max() < 1e-4


def op(code, *values, size=(4, 6)):
    return code, 0, *size, (*values, *[0] * (12 - len(values)))


def planned(ops, size=(4, 6), ranges=None):
    return Program(whole(*size).table(), np.array([ranges or (0, len(ops))]), np.array(ops, program.OP))


def render(ops, ranges=None, mixes=None):
    image, out = noise(0, 4, 6), np.zeros((4, 6, 3), np.uint8)
    view = kernel.View(planned(ops, ranges=ranges), (4, 6), (out,), mixes and np.array(mixes, program.MIX))
    format = OutputFormat(np.ones((2, 3), np.float32))
    kernel.render(kernel.Buffers([(image, None)]), np.array([[0, 0, image.nbytes]]), [view], format, "portable")
    return out


def test_the_kernel_refuses_a_program_that_does_not_fit():
    start = op(Code.START)
    assert np.array_equal(render([start, op(Code.SOLARIZE, 0)]), 255 - noise(0, 4, 6))
    wrong_ops = [
        op(Code.START), op(99), op(Code.GRAY, size=(4, 7)), op(Code.CROP, size=(4, 7)),
        op(Code.PLACE, 1, 0, 4, 6), op(Code.PLACE, 0, 0, 0, 6), op(Code.ERASE, 0, 1, 4, 6), op(Code.ERASE, -1, 0, 1, 1),
        op(Code.WARP, np.nan), op(Code.WARP, 1e30), op(Code.BLUR, 1, 128, 1), op(Code.BLUR, 0, 1, 1),
    ]  # fmt: skip
    cases = [
        *({"ops": [start, each]} for each in wrong_ops),
        {"ops": [op(Code.GRAY)]},
        {"ops": [op(Code.START, size=(0, 6)), op(Code.CROP)]},
        {"ops": [start, op(Code.ERASE, 0, 0, 1, 1), op(Code.GRAY)]},
        *({"ops": [start], "ranges": each} for each in [(0, 2), (-1, 1), (1, 1)]),
        *({"ops": [start], "mixes": [(partner, 0, (0, 0, 0, 0), 1)]} for partner in (-1, 1)),
        {"ops": [start], "mixes": [(0, 0, (0, 0, 5, 6), 1)]},
        *({"ops": [start], "mixes": [(0, canvas, (0, 0, 0, 0), 1)]} for canvas in (-1, 1)),
    ]
    for case in cases:
        with pytest.raises(PacktoolError, match="The kernel refused"):
            render(**case)


def test_any_warp_that_is_accepted_shows_only_the_image_and_the_fill():
    rng, format = np.random.default_rng(0), OutputFormat(np.ones((2, 3), np.float32))
    numbers = [0, 1, -1, 0.5, 1e-9, 1 - 1e-12, 2**22, -(2**22), 0.333, 31.5, -64]
    for _ in range(1500):
        size, other = (tuple(rng.choice(SIDES, 2).tolist()) for _ in range(2))
        image, out = np.full((*size, 3), 200, np.uint8), np.zeros((*other, 3), np.uint8)
        ops = np.array(
            [op(Code.START, size=size), op(Code.WARP, *rng.choice(numbers, 6), 0, 0, 7, 7, 7, size=other)], program.OP
        )
        ops["mode"][1] = rng.integers(3)
        view = kernel.View(Program(whole(*size).table(), np.array([[0, 2]]), ops), other, (out,))
        kernel.render(kernel.Buffers([(image, None)]), np.array([[0, 0, image.nbytes]]), [view], format)
        assert set(np.unique(out)) <= {7, 200}


def any_op(rng, size):
    """Its numbers are mostly usable, and often at a limit."""
    code = rng.choice([Code.PLACE, *range(Code.TURN, Code.ELASTIC + 1), Code.BLUR, *range(Code.SCALE, Code.HOLE + 1)])
    values = rng.choice([0, 1, -1, 2, 3, 0.5, 1e-9, 7, 255, 2**22, -(2**22), 0.333, 31.5], 12)
    values[program.BORDER_MODE], mode = rng.integers(6), program.TRUNK if code == Code.ADD_BRANCH else rng.integers(5)
    after = tuple(rng.choice(SIDES, 2).tolist()) if code in (Code.PLACE, Code.PROJECT, Code.LENS) else size
    if code in (Code.PLACE, Code.HOLE):
        values[:4] = *(corner := rng.integers(size)), *(rng.integers(size - corner) + 1)
    if code in (Code.GRID, Code.ELASTIC, Code.BLUR, Code.ADD_NOISE):
        values[:3], values[program.KEY] = rng.choice([1, 2, 5, 40, 127], 3), rng.integers(2**22)
    return code, mode, *(size[::-1] if code == Code.TURN and not values[0] else after), tuple(values)


@pytest.mark.parametrize(("channels", "dtype"), [(3, "uint8"), (1, "uint8"), (3, "uint16")])
def test_any_ops_that_are_accepted_give_the_same_on_every_path(channels, dtype):
    """Under scripts/sanitized, this also shows that none reaches outside its memory."""
    rng, accepted = np.random.default_rng(0), 0
    format = OutputFormat(np.ones((2, channels), np.float32), dtype, "float32")
    for _ in range(1400):
        size = tuple(rng.choice(SIDES, 2).tolist())
        ops, image = [op(Code.START, size=size)], noise(0, *size, channels).astype(dtype)
        for _ in range(2):
            ops.append(any_op(rng, ops[-1][2:4]))
        own, runs, found = planned(ops, size), masks.runs_of([image[..., 0]]), []
        for path in kernel.PATHS:
            out, mask = np.empty((*ops[-1][2:4], channels), np.float32), np.empty(np.prod(ops[-1][2:4]), np.int64)
            view, location = kernel.View(own, out.shape[:2], (out,)), np.array([[0, 0, image.nbytes]])
            with contextlib.suppress(PacktoolError):
                kernel.render(kernel.Buffers([(image, None)]), location, [view], format, path)
                masks.draw(masks.MaskTask(runs, np.array([[0, len(runs), 1]]), own, np.ones(1, bool), -1), mask, path)
                found.append(out.tobytes() + mask.tobytes())
                assert np.isin(mask, [-1, *image[..., 0].ravel()]).all()
        assert len(found) in (0, len(kernel.PATHS)) and len(set(found)) <= 1, ops
        accepted += bool(found)
    assert accepted > 300


def recolored(image, code, amount, path):
    size, out = image.shape[:2], np.empty_like(image)
    view = kernel.View(planned([op(Code.START, size=size), op(code, *np.ravel(amount), size=size)], size), size, (out,))
    format = OutputFormat(np.ones((2, 3), np.float32))
    kernel.render(kernel.Buffers([(image, None)]), np.array([[0, 0, image.nbytes]]), [view], format, path)
    return out


@pytest.mark.parametrize("path", kernel.PATHS)
def test_large_images_are_enhanced_exactly_as_pillow_does(path):
    """They take a faster way than small ones, for all but a few factors."""
    image, rng = noise(1, 259, 257), np.random.default_rng(0)
    enhancers = {"BRIGHTNESS": "Brightness", "CONTRAST": "Contrast", "SATURATION": "Color"}
    for factor in [0, 0.5, 1, 1.27, 2 / 3, 1 + 1e-7, 63.9876, 500, *rng.uniform(0, 2, 40), *rng.uniform(2, 70, 5)]:
        for code, name in enhancers.items():
            expected = getattr(ImageEnhance, name)(Image.fromarray(image)).enhance(factor)
            assert np.array_equal(recolored(image, Code[code], factor, path), expected), (code, factor)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("size", [(8, 16), (96, 64)])
def test_jitter_that_ends_the_steps_gives_the_same_floats_on_every_compiled_path(every_size, dtype, size, monkeypatch):
    """There the vector paths change and normalise a strip at a time."""
    steps = [
        A.RandomCrop(size, pad_if_needed=True),
        A.ColorJitter(1, 1, 1, 0.5),
        A.RandomApply([A.ColorJitter(1, 0, 1)]),
    ]
    _, *compiled = on_each_path(monkeypatch, lambda: augmented(every_size, steps, dtype=dtype, layout="NCHW"))
    assert all(same(each, compiled[0]) for each in compiled)


@pytest.mark.parametrize("path", kernel.PATHS[1:])
def test_vectors_turn_the_hue_of_every_colour_as_plain_c_does(path):
    colors = np.ascontiguousarray(np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(16, 1024, 1024, 4)[..., :3])
    for image, turn in zip(colors, range(-127, 128, 16), strict=True):
        assert np.array_equal(recolored(image, Code.HUE, turn, path), recolored(image, Code.HUE, turn, "portable"))


@pytest.mark.parametrize("path", kernel.PATHS)
def test_the_kernel_refuses_masks_that_do_not_fit(path):
    start = op(Code.START)

    def draw(runs=((20, 7), (4, 9)), span=(0, 2, 1), ops=(start,), ranges=None, kept=1, values=24):
        task = masks.MaskTask(
            np.int32(runs), np.array([span]), planned(list(ops), ranges=ranges), np.ones(kept, bool), 0
        )
        masks.draw(task, out := np.zeros(values, np.int64), path)
        return out.tolist()

    assert draw() == [7] * 20 + [9] * 4
    cases = [
        *({"span": each} for each in [(0, 3, 1), (-1, 2, 1), (2, 1, 1), (0, 2, 2), (0, 2, -1), (0, 2, 2**62)]),
        *({"ops": [start, each]} for each in [op(Code.PLACE, 1, 0, 4, 6), op(Code.WARP, np.nan), op(Code.CROP, 1e30)]),
        {"ops": [op(Code.GRAY)]}, {"ranges": (0, 2)}, {"kept": 2}, {"kept": 0}, {"values": 23}, {"values": 25},
    ]  # fmt: skip
    for case in cases:
        with pytest.raises(PacktoolError, match="The kernel refused"):
            draw(**case)
    for runs in [(20, 7), (3, 9)], [(2**31 - 1, 7), (4, 9)], [(25, 7), (-1, 9)]:
        with pytest.raises(DamagedSampleError):
            draw(runs)


@pytest.mark.parametrize("path", kernel.PATHS)
@pytest.mark.parametrize("channels", [1, 3])
def test_pads_crops_mirrors_and_a_resize_give_the_bytes_of_each_by_itself(path, channels):
    """The kernel runs them as one, with no canvas. An inversion and its undoing between them make it run each."""
    rng, format = np.random.default_rng(0), OutputFormat(np.ones((2, channels), np.float32))
    for _ in range(400):
        size = first = tuple(rng.integers(1, 70, 2).tolist())
        image, ops = noise(1, *size, channels), [op(Code.START, size=size)]
        for code in [*rng.choice([Code.CROP, Code.CROP, Code.TURN], rng.integers(4)), Code.PLACE][: rng.integers(1, 8)]:
            after, corner = tuple(rng.integers(1, 150, 2).tolist()), rng.integers(size)
            if code == Code.TURN:
                ops.append(op(code, -1, 0, size[1], 0, 1, 0, size=size))
            elif code == Code.CROP:
                fill = [(7, 99, 200), (0, 0, 0)][rng.random() < 0.2]
                ops.append(op(code, *rng.integers(-40, 20, 2), *[0] * 6, *fill, size=(size := after)))
            else:
                box = *corner, *rng.integers(size - corner) + 1
                ops.append((code, rng.integers(1, 5), *op(code, *box, size=after)[2:]))
        found = []
        for own in (ops, [part for each in ops for part in (each, *[op(Code.SOLARIZE, 0, size=each[2:4])] * 2)]):
            found.append(np.zeros((*ops[-1][2:4], channels), np.uint8))
            view = kernel.View(planned(own, first), ops[-1][2:4], (found[-1],))
            kernel.render(kernel.Buffers([(image, None)]), np.array([[0, 0, image.nbytes]]), [view], format, path)
        assert same(*found), ops


@pytest.mark.parametrize("amounts", [(0, 1, 1), (0.015, 1.7, 1.4), (-0.01, 0.3, 0.6), (0.5, 2, 2), (-0.7, 0, 1.2)])
@pytest.mark.parametrize("path", kernel.PATHS)
def test_hsv_gives_the_colours_of_the_formula(path, amounts):
    image = np.concatenate([noise(0, 40, 50), noise(1, 10, 50) // 16, noise(2, 10, 50, 1).repeat(3, 2)])
    found = recolored(image, Code.SCALE_HSV, amounts, path)
    hsv = np.array([colorsys.rgb_to_hsv(*each) for each in image.reshape(-1, 3) / 255])
    hsv = np.column_stack([(hsv[:, 0] + amounts[0]) % 1, (hsv[:, 1:] * amounts[1:]).clip(0, 1)])
    expected = np.array([colorsys.hsv_to_rgb(*each) for each in hsv]).reshape(image.shape) * 255
    assert np.abs(found - expected).max() < (1e-6 if amounts == (0, 1, 1) else 1.3)


def joined(lower, upper, ops, path, location=None, stencil=()):
    out, buffers = np.zeros(lower.shape, np.float32), kernel.Buffers([(lower, None), (upper, None)])
    partners = kernel.Partners(np.array(location or [[1, 0, upper.nbytes]]), np.uint8(stencil).ravel())
    size, format = (
        lower.shape[:2],
        OutputFormat(np.float32([[1], [0]]).repeat(lower.shape[2], 1), "uint8", "float32", False),
    )
    view = kernel.View(planned([op(Code.START, size=size), *ops], size), size, (out,), None, partners)
    kernel.render(buffers, np.array([[0, 0, lower.nbytes]]), [view], format, path)
    return out


@pytest.mark.parametrize("path", kernel.PATHS)
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_a_partner_is_laid_blended_or_cut_out_at_any_place(path, channels):
    rng = np.random.default_rng(0)
    for _ in range(500):
        lower, upper = (noise(seed, *rng.integers(1, side, 2), channels) for seed, side in enumerate((90, 40)))
        (top, left), flip, kind = rng.integers(-40, 90, 2), rng.integers(2), rng.integers(3)
        stencil, share = rng.random(upper.shape[:2]) < (0.5 if kind == 2 else 1), 0.25 if kind == 1 else 1
        partner = op(Code.PARTNER, *whole(*upper.shape[:2])._replace(flip=flip), size=upper.shape[:2])
        join = Code.JOIN, program.CUT_OUT * (kind == 2), *op(Code.JOIN, top, left, share, size=lower.shape[:2])[2:]
        expected = np.pad(lower, ((40, 130), (40, 130), (0, 0))).astype(float)
        under = expected[40 + top :, 40 + left :][: upper.shape[0], : upper.shape[1]]
        under += (upper[:, :: 1 - 2 * flip] - under) * share * stencil[:, :, None]
        found = joined(lower, upper, [partner, join], path, stencil=stencil)
        assert np.abs(found - expected[40:-130, 40:-130]).max() <= (0.5 if kind == 1 else 0)


def test_the_kernel_refuses_partners_that_do_not_fit():
    image, partner, join = noise(0, 4, 6), op(Code.PARTNER, *whole(4, 6)), op(Code.JOIN, 0, 0, 1)
    deepest = [partner] * program.MOST_UPPER_TILES + [join] * program.MOST_UPPER_TILES
    assert np.array_equal(joined(image, ~image, deepest, "portable", [[1, 0, 72]] * 4), ~image)
    for case in [
        {"ops": [partner]}, {"ops": [join]}, {"ops": [partner, join] * 2},
        {"ops": [partner, *deepest, join], "location": [[1, 0, 72]] * 5},
        {"ops": [op(Code.PARTNER, *whole(5, 6)), join]}, {"ops": [op(Code.PARTNER, np.nan), join]},
        {"ops": [partner, op(Code.JOIN, 1e30, 0, 1)]}, {"ops": [partner, op(Code.JOIN, 0, 0, 2)]},
        {"ops": [partner, op(Code.JOIN, 0, 0, 1, size=(5, 6)), op(Code.CROP)]},
        {"ops": [partner, op(Code.ERASE, 0, 0, 1, 1), join]},
        {"ops": [partner, (Code.JOIN, program.CUT_OUT, *join[2:])], "stencil": [1] * 23},
        *({"ops": [partner, join], "location": [each]} for each in [(2, 0, 72), (1, 1, 72), (1, 0, 71)]),
    ]:  # fmt: skip
        with pytest.raises(PacktoolError, match="The kernel refused"):
            joined(image, image, path="portable", **case)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("size", [(160, 192), (96, 128), (80, 96), (32, 64)])
def test_streamed_floats_of_a_lanczos_resize_are_its_levels_normalised(tmp_path, size, dtype):
    """Those go through loops of their own, for 6 and for 8 taps."""
    with packtool.Writer(tmp_path / "pack") as writer:
        writer.add(np.random.default_rng(0).integers(0, 2, (100, 130, 3), np.uint8) * 255)
    steps = A.Resize(size, "lanczos")
    floats, levels = (packtool.Reader(tmp_path / "pack", 1, augment=steps, dtype=each) for each in (dtype, "uint8"))
    np.testing.assert_array_equal(next(iter(floats))[0], levels.normalize(next(iter(levels))[0]).astype(dtype))
