import gzip
import json
import tarfile

import numpy as np
import pytest

import packtool
from tests.making import cli, column, convert, decoded, encoded, flip_bit, left_out, named_labels, noise, put, scene
from tests.sources.making import png, refusal, tar, write_parquet, write_shard


def sample(index, **more):
    return {"__key__": f"{index:04d}", "png": png(index), **more}


def as_webdataset_reads(files):
    webdataset = pytest.importorskip("webdataset")
    return list(webdataset.WebDataset(list(map(str, files)), shardshuffle=False).decode("rgb8"))


@pytest.mark.parametrize("extension", ["tar", "tar.gz"])
def test_samples_are_those_that_webdataset_reads(tmp_path, out, extension):
    def samples(first):
        for at in range(3):  # the keys repeat across shards
            about = {"width": 16, "score": first + at / 4, "url": f"u{at}", "ok": at > 0, "tags": ["a", "b"]}
            yield {**sample(first + at, cls=at, txt=f"é {first + at}\n", json=about), "__key__": f"in/{at}"}

    files = [write_shard(tmp_path / f"s/{number:03d}.{extension}", samples(10 * number)) for number in range(2)]
    assert convert("webdataset", tmp_path / f"s/{{000..001}}.{extension}", out) == ""
    expected = as_webdataset_reads(files)
    assert np.array_equal(column(out, "image"), [each["png"] for each in expected])
    assert column(out, "label") == [each["cls"] for each in expected]
    assert column(out, "text") == [each["txt"].strip() for each in expected]
    for key in ("width", "score", "url", "ok"):
        assert column(out, key) == [each["json"][key] for each in expected]
    assert column(out, "tags") == ["a\nb"] * 6
    assert column(out, "name") == [f"{shard:03d}/in/{at}" for shard in range(2) for at in range(3)]


@pytest.mark.parametrize("folder", ["digits", "clip-retrieval"])
def test_the_real_shards(data, out, folder):
    assert cli("convert", data / "webdataset" / folder, out).out.startswith("The kind of source is webdataset.")
    expected = as_webdataset_reads(sorted((data / "webdataset" / folder).glob("*.t[ag][rz]")))
    images = [each.get("png", each.get("jpg")) for each in expected]
    assert len(images) in (90, 11) and len(set(column(out, "name"))) == len(images)
    assert all(np.array_equal(*pair) for pair in zip(column(out, "image"), images, strict=True))
    assert folder != "digits" or column(out, "label") == [each["cls"] for each in expected]


def test_img2datasets_output(tmp_path, out):
    about = {
        "caption": "a cat",
        "url": "u",
        "key": "000000001",
        "status": "success",
        "error_message": None,
        "exif": "{}",
    }
    write_shard(tmp_path / "s/00000.tar", [sample(at, txt="a cat", json=about | {"width": 16}) for at in range(2)])
    write_parquet(tmp_path / "s/00000.parquet", {"caption": ["a cat"] * 2})
    put(tmp_path / "s/00000_stats.json", "{}")
    status, printed, error = cli("convert", tmp_path / "s", out)
    assert status == 0 and "is webdataset" in printed and "warning" not in error
    assert (column(out, "key"), column(out, "error_message")) == (["000000001"] * 2, [""] * 2)
    assert left_out(out) == {"tables and statistics beside the shards": 2}


def test_values_that_come_and_go_are_never_lost_silently(tmp_path, out):
    abouts = [{"n": 1, "size": [1, 2], "deep": {"a": 1}}] * 300 + [{"n": 2.5, "late": "x"}, {"n": None}]
    source = write_shard(tmp_path / "a.tar", [sample(at, json=about) for at, about in enumerate(abouts)])
    warning = convert("webdataset", source, out)
    assert "late is left out, since the first records lack it" in warning and "deep" in warning
    assert np.array_equal(column(out, "n")[-3:], [1, 2.5, np.nan], equal_nan=True)
    assert column(out, "size")[-3:] == [[1, 2], [], []]
    convert("webdataset", source, out, columns="n,late", overwrite=True)
    assert column(out, "late")[-3:] == ["", "x", ""]


def test_labels_from_names_and_from_the_json(tmp_path, out):
    members = [
        (f"{at}.{key}", data) for at in range(2) for key, data in (("png", png(at)), ("cls", ["dog", "cat"][at]))
    ]
    convert("webdataset", put(tmp_path / "a.tar", tar(members)), out)
    assert named_labels(out) == {"a/0": "dog", "a/1": "cat"}
    source = write_shard(
        tmp_path / "b.tar", [sample(at, json={"kinds": [at, 4], "a": at, "b": 0.5}) for at in range(2)]
    )
    assert convert("webdataset", source, out, label_column="kinds", overwrite=True) == ""
    assert column(out, "label") == [[0, 4], [1, 4]]
    convert("webdataset", source, out, label_column="a,b", overwrite=True)
    assert column(out, "label") == [[0, 0.5], [1, 0.5]] and packtool.Dataset(out).classes == ["a", "b"]


def test_class_names_beside_the_splits(tmp_path, out):
    for split in ("train", "test"):
        write_shard(tmp_path / f"s/{split}/0.tar", [sample(0, cls=1)])
    put(tmp_path / "s/classnames.txt", "ant\nbee\n")
    convert("webdataset", tmp_path / "s", out)
    assert named_labels(out / "test") == {"0/0000": "bee"}


def test_a_sample_without_its_label_is_bad_unless_that_has_a_meaning(tmp_path, out):
    source = write_shard(tmp_path / "a.tar", [sample(0, cls=1), sample(1)])
    assert "record 1 (a/0001): it has no cls. --missing-label" in refusal("webdataset", source, out)
    assert "1 image without a label" in convert("webdataset", source, out, missing_label=-1)
    assert column(out, "label") == [1, -1]


def test_kinds_of_image_may_alternate_and_two_in_a_sample_are_doubt(tmp_path, out):
    jpeg = encoded(scene(1, 12, 16), "JPEG")
    convert("webdataset", put(tmp_path / "a.tar", tar({"0.png": png(0), "1_x.rf.JPG": jpeg})), out)
    assert np.array_equal(column(out, "image"), [noise(0), decoded(jpeg)])
    pairs = put(tmp_path / "b.tar", tar({"0.jpg": jpeg, "0.png": png(0)}))
    assert "any of jpg, png. Pass --images" in refusal("webdataset", pairs, tmp_path / "other")
    assert "jpg" in convert("webdataset", pairs, out, images="png", overwrite=True)
    assert np.array_equal(column(out, "image"), [noise(0)])
    masked = put(tmp_path / "c.tar", tar({"0.jpg": jpeg, "0.mask.png": png(0)}))
    assert "mask.png" in refusal("webdataset", masked, out, overwrite=True)


def test_an_array_is_a_field_and_a_pickle_is_not_loaded(tmp_path, out):
    source = write_shard(tmp_path / "a.tar", [sample(0, npy=np.arange(3, dtype=np.float16), pyd={"a": 1})])
    assert "pyd" in convert("webdataset", source, out)
    assert column(out, "npy") == [[0, 1, 2]]


def test_files_that_do_not_stand_together_are_not_dropped_silently(tmp_path, out):
    source = put(tmp_path / "a.tar", tar({"0.png": png(0), "1.png": png(1), "0.cls": "1", "1.cls": "0"}))
    assert "record 2 (a/0): it has no image, only .cls. A sample's files must" in refusal("webdataset", source, out)


def test_tars_that_were_joined_with_cat(tmp_path, out):
    source = put(tmp_path / "a.tar", tar({"0.png": png(0)}) + tar({"1.png": png(1)}))
    assert "more data follows" in refusal("webdataset", source, out)


def test_a_cut_shard_may_be_skipped_and_a_damaged_gzip_may_not(tmp_path, out):
    whole = tar({f"{at}.png": png(at) for at in range(900)})
    cut = put(tmp_path / "cut.tgz", gzip.compress(whole)[:-200_000])
    assert "cut off" in refusal("webdataset", cut, out)
    convert("webdataset", cut, out, on_error="skip")
    assert 300 < len(images := column(out, "image")) < 900 and np.array_equal(images[-1], noise(len(images) - 1))
    flip_bit(damaged := put(tmp_path / "damaged.tgz", gzip.compress(whole)), -6)
    assert "damaged.tgz is damaged" in refusal("webdataset", damaged, tmp_path / "other", on_error="skip")


def test_a_member_past_the_limit_is_refused_unread(tmp_path, out):
    header = tarfile.TarInfo("0.png")
    header.size = 1 << 32
    source = put(tmp_path / "a.tgz", gzip.compress(header.tobuf() + bytes(2048)))
    assert "0.png: it has 4.3 GB, above the limit" in refusal("webdataset", source, out)


def test_an_inner_gap_among_numbered_shards(tmp_path, out):
    for number in (0, 1, 3):
        put(tmp_path / f"s/{number:05d}.tar", tar({"0.png": png(number)}))
    assert "lacks 1 (number 2)" in refusal("webdataset", tmp_path / "s", out)


def test_convert_folder_names_this_kind(tmp_path, out):
    for name, mode in (("a.tar", "w"), ("a.tgz", "w:gz")):
        source = put(tmp_path / name, tar({"0.png": png(0), "0.cls": "1", "0.txt": "a cat"}, mode))
        assert "convert webdataset" in refusal("folder", source, out)


def test_keys_stay_text(tmp_path, out):
    about = json.dumps({"../x\x1b": 1, "name": "n", "index": 4})
    printed = cli(
        "convert", "webdataset", put(tmp_path / "a.tar", tar({"../../0.png": png(0), "/0.json": about})), out
    ).out
    assert "\x1b" not in printed and {path.name for path in tmp_path.iterdir()} == {"a.tar", "out"}
    assert [column(out, name) for name in (".._x\x1b", "source_name", "source_index")] == [[1], ["n"], [4]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "_info.json",
            '{"splits": {"train": {"filenames": ["00.tar", "01.tar"]}}}',
            "it lists 01.tar, which is missing",
        ),
        ("01_stats.json", "{}", "its shard, 01.tar, is missing"),
        ("01.tar", "", "01.tar, record 0"),
        ("01.tar", tar({"0.png": png(1)}) + bytes(2 << 20), "as an unfinished download does"),
    ],
    ids=["timm", "img2dataset", "empty", "zeros"],
)
def test_a_lost_last_shard_shows_and_may_be_skipped(tmp_path, out, name, text, cause):
    put(tmp_path / "s/00.tar", tar({"0.png": png(0)}))
    assert cause in refusal("auto", put(tmp_path / "s" / name, text).parent, out)
    assert "1 skipped" in convert("webdataset", tmp_path / "s", out, on_error="skip")


def test_second_and_unfinished_downloads_are_told(tmp_path, out):
    for name in ("00.tar", "00 (1).tar", "01.tar.part"):
        put(tmp_path / "s" / name, tar({"0.png": png(0)}))
    assert "01.tar.part seems to be an unfinished download" in refusal("webdataset", tmp_path / "s", out)
    assert "look like copies" in convert("webdataset", tmp_path / "s", out, ignore="*.part") and column(
        out, "name"
    ) == ["00/0"]


def test_dots_in_a_key_and_numbers_that_come_late(tmp_path, out):
    members = {}
    for at in range(300):
        about = json.dumps({"score": 0.5 if at == 299 else None})
        members |= {f"{at}_jpg.rf.{at}.png": png(at), f"{at}_jpg.rf.{at}.cls": "1", f"{at}_jpg.rf.{at}.json": about}
    assert "numbers in score are kept as text" in convert("webdataset", put(tmp_path / "a.tar", tar(members)), out)
    assert column(out, "label") == [1] * 300


def test_a_key_that_looks_like_a_note_keeps_its_files_and_strays_are_named(tmp_path, out):
    members = {"LICENSE.txt": "MIT", "README": "", "license_07.png": png(0), "license_07.txt": "a plate"}
    assert convert("webdataset", put(tmp_path / "a.tar", tar(members)), out) == ""
    assert column(out, "text") == ["a plate"]
    source = put(tmp_path / "b.tar", tar({**members, "photo": png(1)}))
    assert "files without an extension" in convert("webdataset", source, out, overwrite=True)
