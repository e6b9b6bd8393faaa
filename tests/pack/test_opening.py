import hashlib
import json
import os
import shutil

import numpy as np
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

import packtool
from tests.making import ROOT, cli, column, flip_bit, python
from tests.systems import limited, posix_only


@pytest.fixture
def pack(mixed, out):
    return shutil.copytree(mixed, out)


def forge(pack, change):
    """Change the manifest, and give it the digest that its new content has."""
    body = json.loads((pack / "manifest.json").read_text())
    del body["digest"]
    change(body)
    digest = hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    (pack / "manifest.json").write_text(json.dumps({**body, "digest": digest}))


def test_every_file_is_plain_npy_with_its_checksum_in_its_name(mixed):
    files = list(mixed.glob("*.npy"))
    assert len(files) == len(os.listdir(mixed)) - 1
    for file in files:
        assert np.load(file, allow_pickle=False).size and file.stem.endswith(
            xxhash.xxh3_64_hexdigest(file.read_bytes())
        )


def ramp(index, height, width):
    return (np.arange(height * width * 3).reshape(height, width, 3) * (index + 1) % 256).astype(np.uint8)


def test_version_1_packs_open_whole():
    packs = ROOT / "tests/packs/version-1"
    assert cli("verify", packs).status == 0
    images = [ramp(index, 4 + index, 6) for index in range(3)]
    assert all(map(np.array_equal, column(packs / "plain", "image"), images))
    assert (column(packs / "plain", "label"), packtool.Dataset(packs / "plain").classes) == ([1, 0, 1], ["ant", "bée"])
    assert column(packs / "plain", "note") == ["", "x", "xx"]
    assert column(packs / "boxes", "boxes") == [[[1, 1, 3, 4]] * count for count in range(3)]
    floats = next(iter(packtool.Reader(packs / "boxes", 3, crop=None, layout="NHWC")))[0]
    assert all(np.allclose(one, other / 255, atol=1e-3) for one, other in zip(floats, images, strict=True))
    assert [int(image.mean().round()) for image in column(packs / "jpeg", "image")] == [0, 100, 200]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda body: body.update(version=3, needs=[]), "format version 3"),
        (lambda body: body.pop("needs"), "format version 2"),
        (lambda body: body.update(version=2, needs=["field-kinds", "holograms"]), "needs holograms,"),
        (lambda body: body.update(version=9, needs=["holograms"]), "needs holograms,"),
        (lambda body: body["recipe"].update(store="wavelets"), "'wavelets' for manifest.recipe.store"),
        (lambda body: body["recipe"].update(channels=65), "65 for manifest.recipe.channels"),
        (lambda body: body["fields"]["label"].update(kind="voxels"), "'voxels' for"),
    ],
)
def test_what_a_later_packtool_wrote_is_refused_by_its_name(pack, change, message):
    forge(pack, change)
    with pytest.raises(packtool.PacktoolError, match=f"{message}.*Upgrade packtool"):
        packtool.Dataset(pack)


@pytest.mark.parametrize("start", [{}, {"version": 2, "needs": []}])
def test_new_keys_are_passed_over_and_missing_ones_have_defaults(pack, mixed, start):
    def change(body):
        for holder in (body, body["recipe"], body["image"], body["image"]["shards"][0], body["fields"]["label"]):
            holder["later"] = {"anything": [1]}
        del body["counts"], body["origin"], body["recipe"]["exif"], body["image"]["lengths"]
        body.update(start)

    forge(pack, change)
    assert all(map(np.array_equal, column(pack, "image"), column(mixed, "image"))) and cli("inspect", pack).status == 0


def test_a_missing_key_that_has_no_default_is_damage(pack):
    forge(pack, lambda body: body["recipe"].pop("channels"))
    with pytest.raises(packtool.PacktoolError, match=r"damaged: manifest.recipe needs .*channels"):
        packtool.Dataset(pack)


@pytest.mark.parametrize(
    "damage", ["missing", "cut off", "empty", "header", pytest.param("pipe", marks=posix_only("named pipes"))]
)
def test_damage_to_any_file_shows_at_open(pack, mixed, damage):
    for file in sorted(pack.glob("*.npy")):
        if damage in ("missing", "pipe"):
            file.unlink()
        {
            "cut off": lambda at: os.truncate(at, at.stat().st_size - 1),
            "empty": lambda at: os.truncate(at, 0),
            "header": lambda at: flip_bit(at, 22),
            "pipe": lambda at: os.mkfifo(at),
            "missing": str,
        }[damage](file)
        with pytest.raises(packtool.PacktoolError, match=file.name):
            packtool.Reader(pack, 1, crop=8)
        file.unlink(missing_ok=True)
        shutil.copy(mixed / file.name, file)


@pytest.mark.parametrize("name", ["../{}", "/tmp/{}", "sub/../{}", "{}\n"])
def test_no_path_leads_outside(pack, name):
    forge(pack, lambda body: body["image"]["digests"].update(name=name.format(body["image"]["digests"]["name"])))
    with pytest.raises(packtool.PacktoolError, match="not one that packtool writes"):
        packtool.Dataset(pack)


@pytest.mark.parametrize("side", [0, -5, 2**31 - 1, 41_000])
def test_forged_shapes_never_reach_the_kernel(pack, side):
    shapes = np.load(next(pack.glob("image-0-shapes-*")), mmap_mode="r+")
    shapes[-1, 0] = side
    shapes.flush()
    with pytest.raises(packtool.PacktoolError, match="--repair"):
        packtool.Reader(pack, 1, crop=8)


def paths(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [each for key in keys for each in [(value, key), *paths(value[key])]]


VALUES = st.sampled_from(
    [
        None,
        True,
        False,
        0,
        1,
        2,
        3,
        -1,
        2**31,
        2**64,
        0.5,
        1e308,
        "",
        "text",
        "float16",
        "jpeg",
        "compact",
        "mask",
        "points",
        "\ud800",
        [],
        [1, 1],
        [None],
        {},
    ]
)


@settings(max_examples=250)
@given(
    st.sampled_from(
        [
            "version-1/plain",
            "version-1/boxes",
            "version-1/jpeg",
            "version-2/kinds",
            "version-2/compact",
            "version-2/edited",
            "version-2/bands",
            "version-2/objects",
        ]
    ),
    st.integers(0, 1000),
    VALUES,
)
def test_any_forged_manifest_reads_or_raises_packtools_error(tmp_path, name, at, value):
    pack = shutil.copytree(ROOT / "tests/packs" / name, tmp_path / name, dirs_exist_ok=True)

    def change(body):
        holder, key = (found := paths(body))[at % len(found)]
        holder[key] = value

    forge(pack, change)
    try:
        reader = packtool.Reader(pack, 2, crop=3, flip=True, threads=1)
        assert sum(len(batch[0]) for batch in reader) == {"kinds": 1, "bands": 1, "objects": 1, "edited": 7}.get(
            pack.name, 3
        )
    except packtool.PacktoolError as error:
        assert str(error)
    assert cli("inspect", pack).status in (0, 1)


@pytest.mark.slow
@posix_only("limits on a process")
def test_five_thousand_shards_need_few_descriptors(out):
    with packtool.Writer(out, shard_size=1) as writer:
        for index in range(5000):
            writer.add(np.full((1, 1), index % 256, np.uint8), index % 256)
    code = (
        "import packtool, sys\nprint(sum(int((x.ravel() == y).sum()) for x, y in packtool.Reader(sys.argv[1], 64, "
        "shuffle=True, dtype='uint8')))"
    )
    assert len(list(out.glob("image-0????-*"))) == 5000
    assert python("-c", code, out, preexec_fn=limited(NOFILE=256)).stdout == "5000\n"
