"""A sample's images move as one. The oracles are NumPy's slices, Pillow, and ramps whose values say where they were."""

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool import Reader, augment
from packtool.errors import OptionError

COUNT, PLAIN = 12, {"dtype": "uint8", "layout": "NHWC", "seed": 5}


def enlarged(image, scale):
    return image.repeat(scale, 0).repeat(scale, 1)


def noise(at, height=20, width=28):
    return np.random.default_rng(at).integers(0, 256, (height + at % 3 * 4, width, 3), np.uint8)


def written(path, samples, **options):
    with packtool.Writer(path, roles=[name for name in samples[0] if name != "image"], **options) as writer:
        for sample in samples:
            writer.add(**sample)
    return path


def depth_of(at):
    """Near on the left and far on the right, with holes."""
    depth = np.full(noise(at).shape[:2], 900, np.uint16)
    depth[:, 11:], depth[np.random.default_rng(at).random(depth.shape) < 0.1] = 60001, 0
    return depth


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return written(
        tmp_path_factory.mktemp("pairs") / "pack",
        [{"image": noise(at), "target": enlarged(noise(at), 4)} for at in range(COUNT)],
    )


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory):
    return written(
        tmp_path_factory.mktemp("shrunk") / "pack",
        [{"image": enlarged(noise(at), 4), "target": noise(at)} for at in range(COUNT)],
    )


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    samples = [{"image": noise(at), "target": noise(at), "depth": depth_of(at)} for at in range(COUNT)]
    return written(tmp_path_factory.mktemp("twins") / "pack", samples)


def samples_of(reader):
    return [sample for batch in reader for sample in zip(*batch, strict=True)]


EXACT = [
    lambda unit: [augment.RandomCrop(8 * unit), augment.RandomHorizontalFlip(), augment.RandomRotate90()],
    lambda unit: [
        augment.RandomVerticalFlip(),
        augment.RandomHorizontalFlip(),
        augment.RandomCrop((6 * unit, 9 * unit)),
    ],
    lambda unit: [augment.RandomCrop(24 * unit, padding=5 * unit, fill=(9, 99, 199))],
    lambda unit: [augment.Pad(3 * unit, padding_mode="symmetric"), augment.CenterCrop(25 * unit)],
]


@pytest.mark.parametrize("steps", EXACT)
def test_a_crop_of_the_small_image_is_exactly_its_place_in_the_large_one(pairs, shrunk, steps):
    found = samples_of(Reader(pairs, 5, augment=steps(1), indices=list(range(COUNT)) * 3, **PLAIN))
    found += [each[::-1] for each in samples_of(Reader(shrunk, 5, augment=steps(4), **PLAIN))]
    assert len(found) == 4 * COUNT
    for small, large in found:
        np.testing.assert_array_equal(large, enlarged(small, 4))


def test_patches_of_one_image_differ_and_are_slices_of_it(pairs):
    fields = ["target", "index", "crop_top_left"]
    found = samples_of(
        Reader(pairs, 7, crop=packtool.RandomCrop(6), patches_per_image=8, shuffle=True, fields=fields, **PLAIN)
    )
    assert np.bincount([index for _, index, _ in found]).tolist() == [8] * COUNT
    assert len({(index, *corner) for _, index, corner in found}) > 7 * COUNT
    for target, index, (top, left) in found:
        np.testing.assert_array_equal(target, enlarged(noise(index)[top : top + 6, left : left + 6], 4))


@pytest.mark.parametrize(
    "step",
    [
        augment.RandomResizedCrop(32),
        augment.Resize((24, 40), "nearest"),
        augment.RandomRotation(40, "bilinear"),
        augment.RandomAffine(20, (0.2, 0.2), (0.8, 1.3), 10, "bicubic"),
        augment.RandomPerspective(0.6, 1),
        augment.Letterbox(48),
    ],
)
@pytest.mark.parametrize("scales", [(1, 3), (2, 1)])
def test_a_resize_or_a_warp_shows_the_same_place_in_both(tmp_path, step, scales):
    def ramp(scale):
        y, x = (np.mgrid[: 32 * scale, : 48 * scale] + 0.5) / scale
        return np.rint(np.dstack([5 * x, 5 * y, 0 * x + 255])).astype(np.uint8)

    pack = written(tmp_path / "pack", [{"image": ramp(scales[0]), "target": ramp(scales[1])}] * 8)
    for sample in samples_of(Reader(pack, 4, augment=step, **PLAIN)):
        small, large = sorted(sample, key=len)
        large = np.asarray(Image.fromarray(large).reduce(len(large) // len(small))).astype(int)
        is_inside = (small[..., 2] == 255) & (large[..., 2] == 255)
        assert is_inside.mean() > 0.15 and np.abs((large - small)[is_inside].mean(axis=0)).max() < 1
        assert np.abs(large - small)[is_inside].mean() < 1.5


def test_a_size_that_the_smaller_role_cannot_have_is_refused(shrunk):
    with pytest.raises(OptionError, match="multiples of 4"):
        Reader(shrunk, 2, crop=30)
    assert next(iter(Reader(shrunk, 2, crop=30, fields=["image"])))[0].shape == (2, 3, 30, 30)


@pytest.mark.parametrize(
    "step",
    [
        augment.RandomResizedCrop(33, interpolation="bicubic"),
        augment.Compose([augment.ColorJitter(0.5), augment.Resize((7, 9), "lanczos")]),
        augment.RandomRotation(30, "bilinear", fill=77),
        augment.RandomPerspective(0.5, 1, fill=77),
        augment.ElasticTransform(30, 3),
        augment.RandAugment(),
        augment.Pad(3, fill=200),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_depth_keeps_its_units_and_its_holes_and_gains_no_value(twins, step, dtype):
    depths = [
        each
        for _, each in samples_of(Reader(twins, 4, augment=step, crop=None, dtype=dtype, fields=["image", "depth"]))
    ]
    assert depths[0].dtype == np.float32
    assert {*np.concatenate([each.ravel() for each in depths]).tolist()} == {0, 900, 60001}


@pytest.mark.parametrize("size", [(13, 17), (47, 61)])
def test_depth_is_resized_as_pillows_nearest(twins, size):
    for at, (depth,) in enumerate(samples_of(Reader(twins, 4, augment=augment.Resize(size), fields=["depth"]))):
        rows, columns = ((np.arange(new) + 0.5) * old / new for new, old in zip(size, depth_of(at).shape, strict=True))
        is_clear = np.outer(*(np.abs(each - each.round()) > 1e-6 for each in (rows, columns)))
        expected = np.asarray(Image.fromarray(depth_of(at)).resize(size[::-1], Image.NEAREST))
        np.testing.assert_array_equal(depth[0][is_clear], expected[is_clear])


def test_float_depth_may_be_the_first_role_beside_sixteen_bits(tmp_path):
    metres, raw = depth_of(0).astype(np.float32) / 1000, np.arange(20 * 28, dtype=np.uint16).reshape(20, 28) * 100
    pack = written(tmp_path / "pack", [{"image": noise(0), "depth": metres, "target": raw}] * 2)
    reader = Reader(pack, 2, augment=[augment.RandomHorizontalFlip(1)])
    _, depths, targets = next(iter(reader))
    np.testing.assert_array_equal(depths[0, 0], metres[:, ::-1])
    np.testing.assert_allclose(reader.denormalize(targets, "target")[0, 0], raw[:, ::-1], atol=0.05)


COLOUR = [
    augment.ColorJitter(0.5, 0.5, 0.5, 0.2),
    augment.GaussianNoise(),
    augment.RandomErasing(1),
    augment.Python(lambda image, rng: image // rng.integers(2, 9, dtype=np.uint8), moves_pixels=False),
]


@pytest.mark.parametrize("step", COLOUR)
@pytest.mark.parametrize("roles", [None, ["target"], ["image", "target"]])
def test_colours_change_only_for_the_roles_that_are_named(twins, step, roles):
    steps = [augment.RandomHorizontalFlip(1), augment.On(roles, step) if roles else step]
    for at, (image, target, depth) in enumerate(samples_of(Reader(twins, 5, augment=steps, crop=None, **PLAIN))):
        changed = [
            name for name, each in {"image": image, "target": target}.items() if (each != noise(at)[:, ::-1]).any()
        ]
        assert changed == (roles or ["image"]) and (len(changed) == 1 or (image == target).all())
        np.testing.assert_array_equal(depth[..., 0], depth_of(at)[:, ::-1])


def test_a_function_of_the_whole_sample_gets_every_role(pairs):
    def halved(sample, rng):
        return {name: each[: len(each) // 2] for name, each in sample.items()}

    steps = [augment.RandomCrop(8), augment.Python(halved, targets=True), augment.RandomHorizontalFlip()]
    for small, large in samples_of(Reader(pairs, 5, augment=steps, **PLAIN)):
        assert small.shape == (4, 8, 3) and (large == enlarged(small, 4)).all()
    steps = [
        augment.RandomCrop(8),
        augment.Python(lambda sample, rng: sample | {"image": sample["image"][:4]}, targets=True),
    ]
    with pytest.raises(OptionError, match=r"target must be uint8 of the shape \(16, 32, 3\)"):
        list(Reader(pairs, 5, augment=steps))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (augment.On("tagret", augment.ColorJitter(1)), "has only image, target"),
        (augment.On("image", augment.RandomHorizontalFlip()), "target must move too"),
        (augment.On("depth", augment.ColorJitter(1)), "depth has none"),
        (augment.Mosaic(16), "can't follow Mosaic"),
        (augment.AugMix(), "can't follow AugMix"),
        (lambda image: np.asarray(image)[::-1], "gets only one image"),
        (lambda image: np.asarray(image) / 255, "gives floats"),
    ],
)
def test_a_step_that_would_part_the_roles_is_refused(twins, step, cause):
    with pytest.raises(OptionError, match=cause):
        list(Reader(twins, 4, augment=step, crop=16))


@pytest.mark.parametrize(
    ("normalize", "ranges"),
    [("pack", [(0, 1), (0, 1)]), ((0.5, 0.5), [(-1, 1), (-1, 1)]), ({"target": (0.5, 0.5)}, [(0, 1), (-1, 1)])],
)
def test_each_picture_is_normalised_once_and_depth_never(twins, normalize, ranges):
    *pictures, depths = next(iter(Reader(twins, 1, crop=None, normalize=normalize, layout="NHWC")))
    for (picture,), (low, high) in zip(pictures, ranges, strict=True):
        np.testing.assert_allclose(picture, low + (high - low) * (noise(0) / 255), atol=1e-6)
    assert depths[0].max() == 60001


@pytest.mark.parametrize("store", ["compact", "jpeg"])
def test_a_patch_of_a_lossy_store_is_that_part_of_the_whole_image(tmp_path, store):
    samples = [{"image": noise(at), "depth": depth_of(at), "target": enlarged(noise(at), 3)} for at in range(COUNT)]
    pack = written(tmp_path / "pack", samples, store=store, shard_size="20KB")
    whole, fields = packtool.Dataset(pack), ["image", "depth", "target", "index", "crop_top_left"]
    for options in {"verify": True}, {"shuffle": True, "shuffle_window": 2}:
        for *patches, index, (top, left) in samples_of(
            Reader(pack, 5, crop=packtool.RandomCrop(9), fields=fields, **PLAIN | options)
        ):
            for patch, own, scale in zip(patches, whole[index], (1, 1, 3), strict=True):
                np.testing.assert_array_equal(patch, own[top * scale :, left * scale :][: 9 * scale, : 9 * scale])
            np.testing.assert_array_equal(whole[index][1][..., 0], depth_of(index))


def test_packs_with_the_same_roles_are_read_as_one_whatever_their_stores(tmp_path, pairs, twins):
    other = written(tmp_path / "other", [{"image": noise(1), "target": enlarged(noise(1), 4)}], store="jpeg")
    found = samples_of(Reader([other, pairs], 5, crop=None, **PLAIN))
    np.testing.assert_equal(
        found, [packtool.Dataset(other)[0], *((noise(at), enlarged(noise(at), 4)) for at in range(COUNT))]
    )
    with pytest.raises(OptionError, match="a scale of 4/1"):
        Reader([pairs, twins], 5, crop=8)
    assert len(samples_of(Reader([pairs, twins], 5, crop=8, fields=["image"]))) == 2 * COUNT


def test_views_padding_and_buckets_hold_for_every_role(pairs):
    smalls, larges = next(iter(Reader(pairs, 3, views=[[augment.RandomCrop(4)], [augment.RandomCrop(6)]], **PLAIN)))
    padded = next(iter(Reader(pairs, 3, pad_to_multiple=16, normalize=(0.5, 0.5), layout="NHWC")))
    for small, large in (*zip(smalls, larges, strict=True), padded):
        np.testing.assert_array_equal(large, small.repeat(4, 1).repeat(4, 2))
    for small, large in Reader(pairs, 3, buckets=packtool.Buckets(16 * 16, 4)):
        assert large.shape == (*small.shape[:2], 4 * small.shape[2], 4 * small.shape[3])


def test_a_dataset_gives_every_role_and_moves_them_together(pairs):
    np.testing.assert_equal(packtool.Dataset(pairs)[2], (noise(2), enlarged(noise(2), 4)))
    small, large = packtool.Dataset(pairs, augment=[augment.RandomCrop(5), augment.RandomRotate90()])[3]
    np.testing.assert_array_equal(large, small.repeat(4, 1).repeat(4, 2))
    with pytest.raises(OptionError, match="target would not follow"):
        packtool.Dataset(pairs, transform=lambda image: image[::-1])


def test_serving_needs_only_the_first_role(pairs):
    np.testing.assert_allclose(packtool.Preprocess(pairs)(noise(0)), noise(0).transpose(2, 0, 1) / 255, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"dtype": "bfloat16"}, {"device": "meta"}, {"memory_format": "channels_last"}])
def test_torch_gives_every_role_as_tensors(twins, options):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    options = options | ({"memory_format": torch.channels_last} if "memory_format" in options else {})
    steps = [v2.CenterCrop(16), v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.5] * 3)]
    images, targets, depths = next(iter(packtool.torch.Reader(twins, 2, augment=steps, **options)))
    assert (targets.shape, targets.dtype, depths.shape, depths.dtype) == (
        images.shape,
        images.dtype,
        (2, 1, 16, 16),
        torch.float32,
    )
    if not images.is_meta:
        assert torch.equal(images, targets) and (targets.min(), depths.max()) == (-1, 60001)


@pytest.mark.parametrize("key", ["target", "image0"])
@pytest.mark.parametrize("is_foreign", [False, True])
def test_additional_targets_are_roles(twins, key, is_foreign):
    A = pytest.importorskip("albumentations")
    others = [A.ThinPlateSpline(p=1), A.RandomFog(p=1)] if is_foreign else [A.Affine(rotate=(-20, 20), p=1)]
    steps = [
        A.RandomCrop(16, 16),
        A.HorizontalFlip(),
        *others,
        A.OneOf([A.RandomBrightnessContrast(), A.RandomGamma()], p=1),
    ]
    reader = Reader(twins, 4, augment=A.Compose(steps, additional_targets={key: "image", "depth": "mask"}), **PLAIN)
    assert ("Foreign" in repr(reader)) == is_foreign
    for image, target, depth in samples_of(reader):
        assert (image == target).all() and {*depth.ravel().tolist()} <= {0, 900, 60001}
    alone = samples_of(Reader(twins, 4, augment=A.Compose([A.CenterCrop(20, 28), A.InvertImg(p=1)]), **PLAIN))
    assert all((image == 255 - target).all() for image, target, _ in alone)


@pytest.mark.parametrize(
    "options", [{"crop": 16, "normalize": (0.5, 0.5)}, {"buckets": packtool.Buckets(256, 4), "dtype": "uint8"}]
)
def test_a_readers_preview_shows_each_role_as_it_looks(tmp_path, options):
    red, blue = (np.full((24, 24, 3), colour, np.uint8) for colour in ((200, 0, 0), (0, 0, 200)))
    Reader(written(tmp_path / "pack", [{"image": red, "target": blue}] * 3), 2, **options).preview(
        tmp_path / "sheet.png"
    )
    assert {(200, 0, 0), (0, 0, 200)} <= {colour for _, colour in Image.open(tmp_path / "sheet.png").getcolors(1 << 20)}


def test_pairs_with_one_target_are_on_one_side_of_a_split(tmp_path):
    pack = written(
        tmp_path / "pack", [{"image": noise(3 * at), "target": noise(300 + at // 4 * 3)} for at in range(40)]
    )
    for train, held_out in [packtool.Dataset(pack).split(0.3), *packtool.Dataset(pack).folds(3)]:
        assert len(held_out) and not {*(train // 4).tolist()} & {*(held_out // 4).tolist()}


def test_patches_that_would_all_be_the_same_are_refused(pairs):
    with pytest.raises(OptionError, match="RandomCrop"):
        Reader(pairs, 4, crop=8, patches_per_image=2)


@pytest.mark.parametrize("fields", [["image", "target", "depth"], {"a": "image", "b": "target", "c": "depth"}])
def test_a_transform_that_divides_a_target_again_is_caught_and_one_that_scales_depth_is_not(twins, fields):
    def dividing(at):
        def transform(batch):
            values = [
                each / 255 if own == at else each
                for own, each in enumerate(batch.values() if isinstance(batch, dict) else batch)
            ]
            return dict(zip(batch, values, strict=True)) if isinstance(batch, dict) else values

        return Reader(twins, 4, crop=16, fields=fields, transform=transform)

    with pytest.raises(OptionError, match="divide them by 255"):
        list(dividing(1))
    assert len(list(dividing(2))) == 3


def test_a_datasets_transform_cannot_normalise_the_image_alone(pairs):
    with pytest.raises(OptionError, match="target would come as plain pixels"):
        packtool.Dataset(pairs, transform=lambda image: image / 255)[0]


def test_a_function_of_two_images_is_told_how_to_get_them(pairs):
    with pytest.raises(OptionError, match="targets=True"):
        Reader(pairs, 4, crop=8, augment=lambda small, large: (small, large))


def test_a_pair_is_selected_by_its_targets_name(tmp_path):
    with packtool.Writer(tmp_path / "pack", roles=["target"]) as writer:
        for at in range(3):
            writer.add(noise(at), target=noise(at), name=f"LR/X4/000{at}x4.png")
    assert packtool.Dataset(tmp_path / "pack", indices=["0002.png", "0001"]).column("index").tolist() == [2, 1]
