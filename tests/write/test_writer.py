import shutil

import numpy as np
import pytest
from PIL import Image

import packtool
from tests.making import cli, column, content, convert, encoded, named_labels, noise, normalised, put, python

IMAGE = noise(0)


def write(out, samples, **options):
    with packtool.Writer(out, **options) as writer:
        for sample in samples:
            writer.add(**sample)
    return out


def test_an_image_may_come_in_any_form(tmp_path, out):
    forms = [
        IMAGE,
        IMAGE.transpose(2, 0, 1),
        IMAGE.astype(np.int64),
        Image.fromarray(IMAGE),
        encoded(IMAGE),
        put(tmp_path / "a.png", IMAGE),
        {"bytes": encoded(IMAGE), "path": None},
        np.dstack([IMAGE, IMAGE[..., 0]]),
    ]
    assert np.array_equal(column(write(out, [{"image": form} for form in forms]), "image"), [IMAGE] * len(forms))


def test_extra_fields_come_back(out):
    samples = [
        {
            "image": IMAGE,
            "label": n,
            "weight": n / 3,
            "note": "é\0" * n,
            "fixed": np.full((2, 2), n, np.int16),
            "ragged": list(range(n)),
            "flag": n > 1,
        }
        for n in range(600)
    ]
    write(out, samples, shard_size="50kB")
    for name in list(samples[0])[1:]:
        assert column(out, name) == [
            np.asarray(each[name]).tolist() if name == "fixed" else each[name] for each in samples
        ]
    fixed, ragged, note, weight = next(iter(packtool.Reader(out, 3, fields=["fixed", "ragged", "note", "weight"])))
    assert (fixed.shape, fixed.dtype, ragged[2].dtype, note[0], weight.dtype) == (
        (3, 2, 2),
        np.int16,
        np.int64,
        "",
        np.float64,
    )


def test_the_writer_makes_the_commands_pixels(pictures, tmp_path, out):
    options = {"resize": 30, "crop": 24, "normalize": "measured", "interpolation": "bicubic"}
    convert("folder", pictures, tmp_path / "command", **options)
    write(out, [{"image": file, "label": file.parent.name} for file in sorted(pictures.glob("*/*"))], **options)
    for one, other in zip(
        *(next(iter(packtool.Reader(pack, 30))) for pack in (out, tmp_path / "command")), strict=True
    ):
        assert np.array_equal(one, other)


def test_class_names_are_sorted_unless_they_are_given(tmp_path, out):
    samples = [{"image": IMAGE, "label": name, "name": name} for name in ("yak", "ant", "cat")]
    assert column(write(out, samples), "label") == [2, 0, 1] and named_labels(out) == {
        name: name for name in ("yak", "ant", "cat")
    }
    assert column(write(tmp_path / "given", samples, classes=["cat", "yak", "bee", "ant"]), "label") == [1, 3, 0]


def test_a_torch_dataset_that_has_divided_by_255_is_not_divided_again(pictures, out):
    torchvision = pytest.importorskip("torchvision")
    dataset = torchvision.datasets.ImageFolder(pictures, torchvision.transforms.ToTensor())
    write(out, [{"image": image, "label": label} for image, label in dataset], classes=dataset.classes)
    expected = np.asarray(Image.open(pictures / "ant/0.png"))
    assert np.array_equal(column(out, "image")[0], expected)
    assert np.allclose(next(iter(packtool.Reader(out, 1, crop=None)))[0][0], normalised(expected), atol=1e-5)


@pytest.mark.slow
def test_a_hugging_face_dataset(out):
    datasets = pytest.importorskip("datasets")
    rows = {
        "image": [Image.fromarray(IMAGE[..., 0]), Image.fromarray(IMAGE)],
        "label": [1, 0],
        "caption": ["gray", "colour"],
    }
    write(out, datasets.Dataset.from_dict(rows))
    assert (
        np.array_equal(column(out, "image"), [IMAGE[..., [0, 0, 0]], IMAGE])
        and column(out, "caption") == rows["caption"]
    )


def test_an_array_may_be_reused_after_it_is_added(out):
    image, values = IMAGE.copy(), np.zeros(2)
    with packtool.Writer(out) as writer:
        for number in range(3):
            image[:], values[:] = number, number
            writer.add(image, values=values)
    assert column(out, "values") == [[n, n] for n in range(3)] and [each.max() for each in column(out, "image")] == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"image": IMAGE}, "its fields are none"),
        ({"image": IMAGE, "label": "cat"}, "names"),
        ({"image": IMAGE, "label": {}}, "dict"),
        ({"image": IMAGE[:, :, :2], "label": 1}, "shape"),
        ({"image": b"junk", "label": 1}, "not an image"),
        ({"image": IMAGE * 300.0, "label": 1}, "outside the input range"),
        ({"image": None, "label": 1}, "NoneType"),
        ({"image": IMAGE / 255, "label": 1}, "in 0..1"),
    ],
)
def test_a_refused_sample_leaves_the_writer_sound(out, sample, message):
    with packtool.Writer(out) as writer:
        writer.add(IMAGE, 0)
        with pytest.raises(packtool.PacktoolError, match=f"sample 1: .*{message}"):
            writer.add(**sample)
        writer.add(IMAGE, 2)
    assert column(out, "label") == [0, 2]


def test_an_exception_leaves_no_pack_and_harms_no_old_one(mixed, tmp_path, out):
    shutil.copytree(mixed, tmp_path / "old")
    for folder in (out, tmp_path / "old"):
        with pytest.raises(KeyError), packtool.Writer(folder, overwrite=True, shard_size=1) as writer:
            writer.add(IMAGE)
            raise KeyError
    assert not out.exists() and content(tmp_path / "old") == content(mixed)


def test_no_sample_is_no_pack(out):
    with pytest.raises(packtool.PacktoolError, match="No sample was added"):
        write(out, [])
    assert not out.exists()


def test_no_value_is_changed_without_a_word(out):
    samples = [(0.0, 1.0, 2**24 + 1), (0.0015, 0, np.float32(1))]
    write(out, [{"image": np.full((2, 2), a), "label": b, "size": c} for a, b, c in samples], classes=["a", "b"])
    assert "1 rounded to 8 bits" in cli("inspect", out).out
    assert column(out, "size") == [2**24 + 1, 1] and packtool.Dataset(out).labels.dtype == np.int64


def test_a_writer_does_not_delete_an_unfinished_conversion(pictures, tmp_path, out):
    source = shutil.copytree(pictures, tmp_path / "s")
    put(source / "cat/8.png", b"broken")
    assert cli("convert", "folder", source, out, "--shard-size", "20kB").status == 1
    before = content(out)
    with pytest.raises(
        packtool.PacktoolError, match=r"unfinished conversion.*overwrite=True(?s:.*)packtool convert folder"
    ):
        packtool.Writer(out)
    assert content(out) == before and len(before) > 5
    with packtool.Writer(out, overwrite=True) as writer:
        writer.add(noise(0))
    assert len(packtool.Dataset(out)) == 1


@pytest.mark.parametrize("ending", ["", "del writer", "writer.itself = writer"])
def test_an_unclosed_writer_says_so_and_leaves_nothing(out, ending):
    program = f"import numpy, packtool\nwriter = packtool.Writer({str(out)!r})\nwriter.add(numpy.zeros((4, 4), 'u1'))\n"
    error = python("-c", program + ending).stderr
    assert "was never closed" in error and "Error" not in error and not out.exists()


def test_a_writer_keeps_every_level_of_a_deep_pillow_image(out):
    values = np.arange(1024, dtype=np.uint16).reshape(32, 32)
    with packtool.Writer(out, input_range=(0, 1023), dtype="float32", color="gray") as writer:
        writer.add(values)
        writer.add(
            encoded(values),
        )
        writer.add(Image.fromarray(values))
    assert np.allclose(next(iter(packtool.Reader(out, 3)))[0][:, 0], values / 1023, atol=1e-7)
