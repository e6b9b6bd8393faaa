"""Files that the kernel decodes many at a time give what Pillow gives, and odd ones are left to Pillow."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import packtool
from packtool.images import png
from packtool.kernel.canvas import OutputFormat, whole
from packtool.write.convert import plain_files, prepare
from packtool.write.convert.targets import Change
from tests.making import content, convert, decoded, encoded, is_sound, noise, put, scene


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_of(filtered, width, colour_type, pieces=1, before=b""):
    """`filtered` has each row's filter and then its bytes. Any bytes are some picture."""
    data, header = zlib.compress(filtered.tobytes()), struct.pack(">IIBB3x", width, len(filtered), 8, colour_type)
    parts = [data[len(data) * at // pieces : len(data) * (at + 1) // pieces] for at in range(pieces)]
    chunks = chunk(b"IHDR", header), before, *(chunk(b"IDAT", part) for part in parts), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def drawn_png(seed):
    rng = np.random.default_rng(seed)
    (height, width), channels = rng.integers(1, 70, 2).tolist(), (1, 3)[seed % 2]
    filtered = rng.integers(0, (256, 4)[seed % 3 == 0], (height, 1 + width * channels), np.uint8)
    filtered[:, 0] = rng.integers(0, 5, height)
    return png_of(filtered, width, channels - 1, 1 + seed % 4)


def folder_of(root, files):
    for number, data in enumerate(files):
        put(root / "one" / f"{number:03}.png", data)
    return root


@pytest.fixture
def by_the_kernel(monkeypatch):
    """For each file that it was given, whether it took it."""
    if not png.native_decoder():
        pytest.skip("there is no zlib")
    taken, placed = [], prepare.placed

    def watched(*arguments):
        images = placed(*arguments)
        taken.extend(image is not None for image in images)
        return images

    monkeypatch.setattr(prepare, "placed", watched)
    return taken


def test_every_png_filter_gives_pillows_pixels(tmp_path, out, path, by_the_kernel):
    files = list(map(drawn_png, range(60)))
    convert("folder", folder_of(tmp_path / "in", files), out)
    assert by_the_kernel == [True] * 60
    for data, (image, _) in zip(files, packtool.Dataset(out), strict=True):
        assert np.array_equal(image, decoded(data))


def test_a_damaged_png_is_left_to_pillow_or_gives_its_pixels(by_the_kernel):
    rng, format, taken = np.random.default_rng(0), OutputFormat(np.zeros((2, 3), np.float32)), 0
    for seed in range(3000):
        data = bytearray(drawn_png(seed % 50))
        for at in rng.integers(-40, 60, 1 + seed % 2):
            data[at] = rng.integers(256)
        if file := plain_files.plain_file(bytes(data[: len(data) - seed % 7 // 6 * seed % 30])):
            change = Change(file.size, 1, False, whole(*file.size), file.size)
            (image,) = plain_files.placed([file], [change], format)
            assert image is None or np.array_equal(image, decoded(file.data))
            taken += image is not None
    assert 10 < taken < 1500


def odd_files():
    (exif := Image.Exif())[0x0112] = 6
    (xmp := PngInfo()).add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="8"/>')
    photo, gray = scene(0, 50, 70), scene(1, 40, 30)[:, :, 0]
    return [
        encoded(photo), encoded(gray), encoded(photo, exif=exif), encoded(photo, pnginfo=xmp),
        encoded(photo, transparency=(1, 2, 3)), encoded(gray // 200), encoded(gray * 0), encoded(photo) + b"more",
        encoded(photo, save_all=True, append_images=[Image.fromarray(photo[::-1])]), encoded(photo, dpi=(72, 72)),
        encoded(photo, "JPEG"), encoded(gray, "JPEG"), encoded(photo, "JPEG", progressive=True),
        encoded(photo, "JPEG", exif=exif), encoded(photo, "JPEG") + b"more", encoded(photo, "BMP"),
        encoded(Image.fromarray(photo).convert("CMYK"), "JPEG"), encoded(photo, "JPEG", restart_marker_blocks=1),
        encoded(photo)[:-40], encoded(photo, "JPEG")[:900] + b"\xff\xd9", b"",
        png_of(np.full((3, 4), 5, np.uint8), 3, 0), png_of(np.zeros((3, 4), np.uint8), 9, 0),
        png_of(np.ones((3, 4), np.uint8), 3, 0, before=chunk(b"gAMA", bytes(4))[:-1] + b"?"),
    ]  # fmt: skip


@pytest.mark.filterwarnings("ignore::packtool.PacktoolWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exif": "apply", "background": "white"},
        {"resize": 20, "crop": 16, "interpolation": "bicubic"},
        {"size": (24, 24), "fit": "pad", "dtype": "float16"},
        {"color": "gray", "resize": 33},
        {"store": "compact", "max_pixels": 2000},
    ],
)
def test_a_pack_is_the_same_as_when_each_file_is_decoded_alone(tmp_path, options, by_the_kernel, monkeypatch):
    source, options = folder_of(tmp_path / "in", odd_files() * 3), {"on_error": "skip", **options}
    convert("folder", source, tmp_path / "together", **options)
    assert {True, False} == set(by_the_kernel)
    monkeypatch.setattr(prepare, "plain_file", lambda image: None)
    convert("folder", source, tmp_path / "alone", **options)
    assert content(tmp_path / "together") == content(tmp_path / "alone")


def test_a_dataset_may_use_one_array_for_every_sample(out):
    class Refilled:
        image = np.zeros((4, 4, 3), np.uint8)

        def __len__(self):
            return 200

        def __getitem__(self, index):
            self.image[:] = index + 2
            return self.image, index % 2

    packtool.convert("dataset", Refilled(), out, workers=1, quiet=True)
    assert [int(image.max()) for image, _ in packtool.Dataset(out)] == list(range(2, 202))


@pytest.fixture
def photographs(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    for number, (size, more) in enumerate([((600, 808), {}), ((300, 280), {"exif": exif}), ((601, 800), {})]):
        detail = scene(number, *size) // 2 + noise(number, *size) // 8
        put(tmp_path / f"photos/one/{number}.jpg", encoded(detail, "JPEG", quality=95, **more))
    return tmp_path / "photos"


@pytest.mark.parametrize("exif", ["ignore", "apply"])
def test_fast_decode_is_pillows_draft_and_keeps_the_sizes(photographs, tmp_path, out, exif, decoder):
    put(photographs / "one/3.jpg", encoded(scene(3, 90, 70), "JPEG", quality=95))  # too small to be reduced
    convert("folder", photographs, out, resize=32, fast_decode=True, exif=exif)
    convert("folder", photographs, tmp_path / "exact", resize=32, exif=exif)
    fast, exact = (packtool.Dataset(each, fields=["image", "original_size"]) for each in (out, tmp_path / "exact"))
    for number, reduction in enumerate([8, 4, 1, 1]):
        picture, image = Image.open(photographs / f"one/{number}.jpg"), fast[number][0].astype(int)
        picture.draft(None, (picture.width // reduction, picture.height // reduction))
        picture = picture.rotate(-90, expand=True) if number == 1 and exif == "apply" else picture
        assert np.abs(image - picture.resize(image.shape[1::-1], Image.Resampling.BILINEAR)).max() <= 1
        assert np.array_equal(fast[number][1], exact[number][1])
        assert np.array_equal(image, exact[number][0]) == (reduction == 1)
    assert is_sound(out, photographs)


def test_an_append_and_a_served_image_are_decoded_as_the_pack_was(photographs, out):
    convert("folder", photographs, out, size=(32, 32), fast_decode=True)
    put(photographs / "one/3.jpg", (photographs / "one/0.jpg").read_bytes())
    convert("folder", photographs, out, append=True)
    (images, _), served = next(iter(packtool.Reader(out, 4))), packtool.Preprocess(out)(photographs / "one/0.jpg")
    assert np.array_equal(images[3], images[0]) and np.array_equal(served, images[0])


@pytest.mark.parametrize(
    ("options", "cause"), [({}, "needs --resize"), ({"resize": 9, "color": "all"}, "8-bit gray or RGB")]
)
def test_fast_decode_is_refused_where_it_would_do_nothing(photographs, out, options, cause):
    with pytest.raises(packtool.PacktoolError, match=cause):
        convert("folder", photographs, out, fast_decode=True, **options)
