"""Several images to a sample, through the Writer."""

import json

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool.errors import OptionError, SampleError, SourceError
from packtool.pack.pack import Pack
from packtool.pack.samples import image_of
from tests.making import cli, encoded, noise, scene


def written(out, samples, **options):
    with packtool.Writer(out, roles=[name for name in samples[0] if name != "image"], **options) as writer:
        for sample in samples:
            writer.add(**sample)
    return Pack(out)


def resized(image, height, width, method=Image.Resampling.BILINEAR):
    return np.asarray(Image.fromarray(image).resize((width, height), method))


def turned(image, orientation):
    """A file that a viewer shows as this image."""
    undo = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(Image.fromarray(image).transpose(undo[orientation]), exif=exif)


def depths(seed, height=12, width=16):
    return np.random.default_rng(seed).integers(500, 9000, (height, width), np.uint16)


def test_each_role_keeps_its_own_channels_dtype_and_scale(out):
    samples = [
        {
            "image": noise(at, 5 + at, 7),
            "target": encoded(noise(9 + at, 15 + 3 * at, 21)),
            "thermal": encoded(Image.fromarray(depths(at, 5 + at, 7))),
            "edges": Image.fromarray(noise(at, 10 + 2 * at, 14)[:, :, 0]),
            "flow": np.random.default_rng(at).normal(0, 50, (5 + at, 7, 2)).astype(np.float32),
        }
        for at in range(3)
    ]
    pack = written(out, samples)
    roles = pack.manifest.all_roles
    assert [(each.recipe.channels, each.recipe.dtype, each.scale) for each in roles.values()] == [
        (3, "uint8", (1, 1)), (3, "uint8", (3, 1)), (1, "uint16", (1, 1)), (1, "uint8", (2, 1)), (2, "float32", (1, 1)),
    ]  # fmt: skip
    assert all(set(each.recipe.mean) == {0} and set(each.recipe.std) == {1} for each in roles.values())
    for at, sample in enumerate(samples):
        wanted = sample | {"target": noise(9 + at, 15 + 3 * at, 21), "thermal": depths(at, 5 + at, 7)}
        for name in roles:
            assert np.array_equal(image_of(pack, at, name), np.atleast_3d(np.asarray(wanted[name]))), name


@pytest.mark.parametrize("store", ["compact", "jpeg"])
def test_a_store_holds_the_roles_that_it_can(out, store):
    samples = [{"image": scene(at, 33, 41), "target": scene(at, 66, 82), "depth": depths(at, 33, 41)} for at in (0, 1)]
    pack = written(out, samples, store=store)
    assert [each.recipe.store for each in pack.manifest.all_roles.values()] == [store, store, "raw"]
    assert bool(pack.manifest.roles["target"].psnr) == (store == "compact")
    for at, sample in enumerate(samples):
        assert np.abs(image_of(pack, at, "target") - sample["target"].astype(int)).mean() < 4
        assert np.array_equal(image_of(pack, at, "depth")[:, :, 0], sample["depth"])


def test_a_store_that_holds_no_role_is_refused(out):
    with pytest.raises(OptionError, match="no role has those"):
        written(out, [{"image": depths(0), "target": depths(1)}], store="jpeg")


def test_measured_statistics_are_each_roles_own(out):
    samples = [{"image": noise(at), "target": noise(at + 5) // 4, "depth": depths(at)} for at in range(4)]
    roles = written(out, samples, normalize="measured").manifest.all_roles
    for name in ("image", "target"):
        values = np.array([each[name] for each in samples]).reshape(-1, 3) / 255
        assert np.allclose(
            [roles[name].recipe.mean, roles[name].recipe.std], [values.mean(0), values.std(0)], atol=1e-5
        )
    assert (roles["depth"].recipe.mean, roles["depth"].recipe.std) == ((0,), (1,))


def test_beside_depth_alone_the_image_keeps_the_usual_statistics(out):
    assert written(out, [{"image": noise(0), "depth": depths(0)}]).recipe.mean == (0.485, 0.456, 0.406)


def test_depth_is_resized_by_nearest_neighbour_and_padded_with_holes(out):
    depth = np.random.default_rng(0).uniform(1, 80, (30, 60)).astype(np.float32)
    depth[:6, :6], depth[-6:, -6:] = np.nan, np.inf
    options = {"size": 20, "fit": "pad", "dtype": "float16", "color": "gray", "normalize": ([0.5], [0.5])}
    pack = written(out, [{"image": scene(0, 30, 60), "left_disparity": depth}], **options)
    wanted = np.zeros((20, 20), np.float32)
    wanted[5:15] = resized(np.nan_to_num(depth, posinf=0), 10, 20, Image.Resampling.NEAREST)
    assert np.array_equal(image_of(pack, 0, "left_disparity")[:, :, 0], wanted)
    assert pack.manifest.counts == {"with NaN, infinity or no-data values, stored as holes [left_disparity]": 1}


def test_depth_of_8_bits_keeps_its_numbers_and_coloured_depth_is_refused(out):
    gray = noise(0)[:, :, :1]
    with packtool.Writer(out, roles=["depth"]) as writer:
        writer.add(noise(1), depth=encoded(gray.repeat(3, axis=2)))
        with pytest.raises(SampleError, match="as for its depth, it has 3 channels that differ"):
            writer.add(noise(1), depth=noise(2))
        with pytest.raises(SampleError, match="are floats, and the other samples' are of 8 bits"):
            writer.add(noise(1), depth=gray / 7)
    stored = image_of(Pack(out), 0, "depth")
    assert stored.dtype == np.uint16 and np.array_equal(stored, gray)


@pytest.mark.parametrize("small_is_first", [True, False])
def test_geometry_moves_every_role_on_the_smallest_ones_grid(out, small_is_first):
    small, large = scene(0, 23, 37), scene(0, 23 * 4 + 3, 37 * 4 + 1)
    sample, unit = ({"image": small, "other": large}, 1) if small_is_first else ({"image": large, "other": small}, 4)
    pack = written(out, [sample], resize=11 * unit, crop=8 * unit)
    found = sorted((image_of(pack, 0, name) for name in sample), key=len)
    assert np.abs(found[0] - resized(small, 11, 17)[2:10, 4:12].astype(int)).max() <= 2
    assert np.abs(found[1] - resized(large[:92, :148], 44, 68)[8:40, 16:48].astype(int)).max() <= 2


def test_a_large_images_excess_is_cut_off_and_counted(out):
    large = noise(1, 27, 33)
    pack = written(out, [{"image": noise(0, 6, 8), "target": large}])
    assert np.array_equal(image_of(pack, 0, "target"), large[:24, :32])
    assert pack.manifest.counts == {"cut to a whole multiple of the smallest image [target]": 1}


def test_a_size_off_the_grid_is_refused(out):
    with pytest.raises(OptionError, match="--crop must be a multiple of 4, such as 12"):
        written(out, [{"image": noise(0, 16, 16), "small": noise(0, 4, 4)}], crop=10)


def test_a_sample_that_does_not_fit_is_refused_and_the_writer_goes_on(out):
    with packtool.Writer(out, roles=["target"]) as writer:
        with pytest.raises(SampleError, match="its image is 16 x 12 and its target is 24 x 18"):
            writer.add(noise(0), target=noise(0, 18, 24))
        writer.add(noise(0), target=noise(0, 24, 32)[:, :, 0])
        with pytest.raises(SampleError, match=r"its image is 16 x 12 and its target is 34 x 24.*2 times the size"):
            writer.add(noise(0), target=noise(0, 24, 34)[:, :, 0])
        with pytest.raises(SampleError, match="it has no target"):
            writer.add(noise(0))
        with pytest.raises(SampleError, match="as for its target, it is in colour"):
            writer.add(noise(0), target=noise(0, 24, 32))
    assert Pack(out).samples == 1


@pytest.mark.parametrize("exif", ["apply", "ignore"])
@pytest.mark.parametrize("rotations", [(6, 6), (6, 1), (1, 8), (3, 3), (6, 3)])
def test_exif_rotations_leave_a_pair_aligned(out, exif, rotations):
    small = noise(0, 6, 8)
    images = small, small.repeat(2, axis=0).repeat(2, axis=1)
    files = [encoded(each) if turn == 1 else turned(each, turn) for each, turn in zip(images, rotations, strict=True)]
    pack = written(out, [{"image": files[0], "target": files[1]}], exif=exif)
    assert np.array_equal(image_of(pack, 0), image_of(pack, 0, "target")[::2, ::2])
    assert np.array_equal(image_of(pack, 0), small) == (exif == "apply" or rotations[0] == 1)


def test_rotations_that_the_sizes_dont_settle_need_a_choice(tmp_path):
    image = noise(0)
    with pytest.raises(SampleError, match="different EXIF rotations"):
        written(tmp_path / "none", [{"image": turned(image, 3), "target": image}])
    for name, target, options in (("a", image, {}), ("b", image[::-1, ::-1], {"boxes_on": "stored"})):
        pack = written(tmp_path / name, [{"image": turned(image, 3), "target": target}], exif="apply", **options)
        assert np.array_equal(image_of(pack, 0), image) and np.array_equal(image_of(pack, 0, "target"), image)


def test_floats_of_one_scene_get_the_same_units(tmp_path):
    clean = noise(0).astype(np.float32)
    sample = {"image": clean + np.random.default_rng(0).normal(0, 25, clean.shape), "target": clean}
    with pytest.raises(SourceError, match="would get different units"):
        written(tmp_path / "none", [sample])
    for options, white in (({"input_range": "0-255"}, 255), ({"color": "all"}, 1)):
        written(tmp_path / str(white), [sample], **options)
        image, target = next(iter(packtool.Reader(tmp_path / str(white), 1, layout="NHWC")))
        assert np.allclose([image[0] * white, target[0] * white], list(sample.values()), atol=1e-3)


def test_like_gives_each_role_its_own_statistics_and_geometry(tmp_path):
    samples = [{"image": noise(at), "target": depths(at, 24, 32)} for at in range(2)]
    first = written(tmp_path / "first", samples, normalize="measured", resize=6)
    assert (
        written(tmp_path / "second", samples[:1], like=tmp_path / "first").manifest.all_roles
        == first.manifest.all_roles
    )
    with pytest.raises(SourceError, match="in the --like pack it has 2 times"):
        written(tmp_path / "third", [{"image": noise(0), "target": depths(0)}], like=tmp_path / "first")
    with pytest.raises(OptionError, match="no such role"):
        written(tmp_path / "third", [{"image": noise(0), "clean": noise(0)}], like=tmp_path / "first")


@pytest.mark.parametrize("roles", ["target", ["a", "a"], ["label"], ["a/b"], [3]])
def test_wrong_roles_are_refused(out, roles):
    with pytest.raises(OptionError, match="role"):
        packtool.Writer(out, roles=roles)


def test_without_roles_an_array_is_a_field_as_before(out):
    with packtool.Writer(out) as writer:
        writer.add(noise(0), depth=depths(0))
    assert json.loads(cli("inspect", out, "--json").out)["fields"]["depth"]["kind"] == "maybe_placed"
