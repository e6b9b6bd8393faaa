"""The two promises, against what commit 0f05f0e wrote and gave, and against packs of format version 2."""

import json

import numpy as np
import pytest

import packtool
from packtool.pixels import kernel
from tests.release import programs

RECORDED = json.loads(programs.RECORDED.read_text())
# What packs with boxes have gained, for scoring. The release reads them as any other field.
ADDED_FIELDS = {"detection": ["image_id", "original_size"], "polygons": ["original_size"]}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    programs.write_source(folder := tmp_path_factory.mktemp("source"))
    return folder


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    programs.write_pack("many", None, out := tmp_path_factory.mktemp("many"))
    return out


@pytest.fixture(params=kernel.PATHS)
def kernel_path(request, monkeypatch):
    monkeypatch.setattr(kernel, "chosen_path", lambda: request.param)


# A JPEG pack's bytes may change with the version of OpenCV.
@pytest.mark.parametrize("name", [name for name in RECORDED["batches"] if not name.startswith("jpeg")])
def test_a_conversion_writes_the_same_files(source, out, name, kernel_path):
    programs.write_pack(name, source, out)
    now, then = (json.loads((pack / "manifest.json").read_text()) for pack in (out, programs.PACKS / name))
    added = json.dumps([now["fields"].pop(field) for field in ADDED_FIELDS.get(name, ())])
    files = [file for file in programs.data_files(out) if f'"{file}"' not in added]
    assert files == programs.data_files(programs.PACKS / name)
    assert all((out / file).read_bytes() == (programs.PACKS / name / file).read_bytes() for file in files)
    if name == "detection":
        assert json.loads(now["origin"]["options"].pop("category_ids")) == {"x": 1, "y": 2, "z": 3}
    for manifest in (now, then):  # `counts` describes the source, and may say more of it
        del manifest["counts"], manifest["digest"]
    assert json.dumps(now) == json.dumps(then)


@pytest.mark.parametrize("name", RECORDED["batches"])
def test_a_released_pack_gives_the_same_batches(name, kernel_path):
    assert programs.batches(programs.PACKS / name) == RECORDED["batches"][name]


@pytest.mark.parametrize("name", ["jpeg-colour", "jpeg-gray"])
def test_either_jpeg_decoder_gives_the_same_batches(name, decoder):
    assert programs.batches(programs.PACKS / name) == RECORDED["batches"][name]


def test_long_epochs_have_the_same_order_crops_and_state(many):
    assert programs.orders(many) == RECORDED["orders"]


@pytest.mark.parametrize("order", RECORDED["orders"])
def test_a_released_state_resumes(many, order):
    assert programs.resumed(many, order, RECORDED["orders"][order]["state"]) == RECORDED["orders"][order]["resumed"]


def test_loops_that_are_left_early_count_epochs_as_they_did():
    assert programs.broken_loops(programs.PACKS / "resized") == RECORDED["broken loops"]


def assert_callable_as_before(now, then):
    """Every parameter is still there, with its default and its position. A new one is optional."""
    for name, old in then.items():
        assert name in now
        assert [each for each in now[name] if each in old] == old, name
        for each in (each for each in now[name] if each not in old):
            assert each[1] == "VAR_KEYWORD" or (each[1] == "KEYWORD_ONLY" and each[2] != "required"), (name, each)


def test_every_public_name_keeps_its_signature():
    now = programs.signatures({name: getattr(packtool, name) for name in packtool.__all__})
    assert_callable_as_before(now, RECORDED["signatures"])


def test_the_torch_reader_keeps_its_signature_and_its_base_classes():
    torch = pytest.importorskip("torch")
    assert_callable_as_before(programs.signatures({"Reader": packtool.torch.Reader}), RECORDED["torch signatures"])
    reader = packtool.torch.Reader(programs.PACKS / "gray", 2)
    assert isinstance(reader, packtool.Reader) and isinstance(reader, torch.utils.data.IterableDataset)


def test_every_command_keeps_its_flags_and_their_defaults():
    assert RECORDED["flags"].items() <= programs.flags().items()


def test_a_version_2_pack_of_bands_and_masks_reads_as_it_did():
    pack, values = programs.PACKS.parent / "version-2/bands", np.arange(180).reshape(6, 6, 5) * 7
    images, masks = next(iter(packtool.Reader(pack, 1, layout="NHWC")))
    assert np.allclose(images[0], np.where(values == 7, 0, (values - 100) / 10), atol=1e-4)
    assert masks[0].tolist() == [[0, 0, 1, 1, 255, 0]] * 6 and packtool.Dataset(pack).classes == ["sea", "ship"]


def test_a_version_2_pack_of_objects_reads_as_it_did():
    flip, fields = [packtool.augment.RandomHorizontalFlip(1)], ["masks", "keypoints"]
    masks, points = next(
        iter(packtool.Reader(programs.PACKS.parent / "version-2/objects", 1, augment=flip, fields=fields))
    )
    assert np.array_equal(masks[0], [np.eye(4, 6)[:, ::-1]]) and points[0].tolist() == [[[4, 3, 1], [5, 1, 2]]]
