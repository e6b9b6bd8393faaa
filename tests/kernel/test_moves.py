"""The kernel moves boxes and points as its NumPy twin does."""

import numpy as np
import pytest

from packtool import augment as A
from packtool import kernel
from packtool.augment.plan import Plan, Samples
from packtool.images.geometry import has_area
from packtool.images.moves import Moves
from packtool.kernel.canvas import OutputFormat
from tests.reference import moves as twin

STEPS = [
    A.RandomResizedCrop(90), A.RandomHorizontalFlip(), A.RandomVerticalFlip(), A.RandomRotate90(), A.Resize((70, 110)),
    A.RandomCrop(64, 20), A.RandomAffine(40, (0.2, 0.2), (0.7, 1.4), 10), A.RandomPerspective(0.4), A.RandomZoomOut(),
    A.SanitizeBoundingBoxes(6, 60), A.ColorJitter(0.3),
]  # fmt: skip


def planned(rng, count):
    sizes = rng.integers(60, 200, (2, count))
    samples = Samples(Plan(count, tuple(sizes), OutputFormat(np.zeros((2, 3), np.float32))), 5, np.arange(count))
    for at in rng.integers(len(STEPS), size=5):
        STEPS[at]._plan(samples.by_chance(0.8))
    return samples.plan.program().for_each(count)


@pytest.mark.parametrize("seed", range(40))
def test_boxes_points_and_mirrors_are_the_twins(seed):
    rng = np.random.default_rng(seed)
    program, images = planned(rng, 20), np.sort(rng.integers(20, size=300) ** 2 // 20)  # some have none, and one many
    boxes = rng.uniform(0, 50, (300, 2, 2)).cumsum(axis=1).reshape(-1, 4).astype(np.float32)
    points = np.column_stack([boxes[:, 2:], rng.integers(3, size=300)])
    ours, theirs = Moves(program), twin.Moves(program)
    found, expected = ours.boxes(boxes, images), theirs.boxes(boxes, images)
    assert np.array_equal(kept := has_area(found), has_area(expected))
    assert np.allclose(found[kept], expected[kept], atol=1e-4) and np.array_equal(ours.mirror, theirs.mirror)
    for are_cut in (False, True):
        assert np.allclose(ours.points(points, images, are_cut), theirs.points(points, images, are_cut), atol=1e-4)


@pytest.mark.parametrize(("shape", "width", "image"), [(0, 4, 3), (0, 4, -1), (0, 3, 0), (2, 2, 0), (4, 4, 0)])
def test_a_row_that_does_not_fit_is_refused(shape, width, image):
    program = planned(np.random.default_rng(0), 3)
    with pytest.raises(ValueError, match="does not fit"):
        kernel.native.move_rows(program.tables, shape, np.zeros((1, width)), np.array([image]))
