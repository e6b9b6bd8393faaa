import datetime
import sys

import numpy as np
import pytest

import packtool
from tests.making import cli, column, convert, flip_bit, left_out, named_labels, noise, put
from tests.sources.making import png, refusal, write_parquet

pyarrow = pytest.importorskip("pyarrow")


@pytest.fixture
def datasets(monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_DATASETS_DISABLE_PROGRESS_BARS"):
        monkeypatch.setenv(name, "1")
    return pytest.importorskip("datasets")


def drawn(datasets, labels):
    count = len(labels)
    features = {
        "img": datasets.Image(),
        "label": datasets.ClassLabel(names=["zebra", "ant", "bee"]),
        "caption": datasets.Value("string"),
        "score": datasets.Value("float32"),
        "point": datasets.List(datasets.Value("int32"), length=2),
    }
    columns = {
        "img": [{"bytes": png(at), "path": f"{at}.png"} for at in range(count)],
        "label": labels,
        "caption": [f"é {at}" for at in range(count)],
        "score": [at / 3 for at in range(count)],
        "point": [[at, -at] for at in range(count)],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def assert_same(pack, dataset, image="img"):
    assert np.array_equal(column(pack, "image"), [np.asarray(row[image].convert("RGB")) for row in dataset])
    for name in set(dataset.column_names) - {image}:
        assert column(pack, "source_index" if name == "index" else name) == list(dataset[name]), name


@pytest.mark.slow
@pytest.mark.parametrize("form", ["hub", "save_to_disk"])
def test_splits_shards_and_columns_are_those_of_datasets(datasets, tmp_path, out, form):
    splits = {
        "train": drawn(datasets, [1, 2, 0, 1, 1, 2]),
        "test": drawn(datasets, [-1, -1]),
        "extra": drawn(datasets, [2, 0]),
    }
    if form == "hub":
        put(tmp_path / "s/README.md", "")
        for name, split in splits.items():
            for number in range(2):
                split.shard(2, number).to_parquet(
                    put(tmp_path / f"s/data/{name}-{number:05d}-of-00002-8f2c.parquet", b"")
                )
    else:
        datasets.DatasetDict(splits).save_to_disk(tmp_path / "s", num_shards=dict.fromkeys(splits, 2))
    assert convert("parquet", tmp_path / "s", out) == ""
    for name, split in splits.items():
        assert_same(out / name, split)
        assert packtool.Dataset(out / name).classes == ["zebra", "ant", "bee"] and not left_out(out / name)
    assert column(out / "train", "name") == [f"{at}.png" for at in range(6)]
    assert packtool.Dataset(out / "train").column("score").dtype == np.float32
    assert "2 unlabelled (-1)" in cli("inspect", out / "test").out
    assert cli("verify", out, "--source", tmp_path / "s").status == 0


@pytest.mark.slow
def test_what_map_cached_beside_the_data_is_no_data(datasets, tmp_path, out):
    drawn(datasets, [0, 1]).save_to_disk(tmp_path / "s")
    datasets.load_from_disk(tmp_path / "s").map(lambda row: {"label": 2})
    assert convert("parquet", tmp_path / "s", out) == "" and left_out(out) == {"cached result of map or filter": 1}
    assert column(out, "label") == [0, 1]


@pytest.mark.slow
def test_unlabelled_samples_stay_so_under_other_classes(datasets, tmp_path, out):
    drawn(datasets, [0, -1, None, 2]).to_parquet(tmp_path / "a.parquet")
    assert "2 images without a label" in convert(
        "parquet", tmp_path / "a.parquet", out, classes=["ant", "bee", "zebra"]
    )
    assert column(out, "label") == [2, -1, -1, 1]


@pytest.mark.slow
def test_lists_of_classes_and_several_class_columns(datasets, tmp_path, out):
    kinds = datasets.ClassLabel(names=["a", "b"])
    features = datasets.Features({"image": datasets.Image(), "kinds": datasets.List(kinds), "style": kinds})
    datasets.Dataset.from_dict(
        {"image": [png(0), png(1)], "kinds": [[0, 1], [1, 0]], "style": [1, 0]}, features
    ).to_parquet(source := tmp_path / "a.parquet")
    assert "any of kinds, style." in refusal("parquet", source, out)
    convert("parquet", source, out, label_column="kinds")
    assert list(named_labels(out).values()) == [["a", "b"], ["b", "a"]] and column(out, "style") == [1, 0]


def test_the_real_arrow_file(datasets, data, out):
    assert convert("auto", data / "arrow/lerobot-pusht", out) == ""
    assert_same(out, datasets.load_from_disk(data / "arrow/lerobot-pusht/train").with_format(None), "observation.image")


def test_plain_bytes_and_every_type_of_column(tmp_path, out):
    columns = {
        "photo": [png(0), png(1)],
        "category": pyarrow.array(["dog", "cat"]).dictionary_encode(),
        "count": [None, 3],
        "hash": [2**62 + 1, None],
        "day": [datetime.date(2020, 1, 2), None],
        "empty": pyarrow.array([None, None], pyarrow.float32()),
        "words": [["a", "b"], []],
        "grid": [[[1, 2]], [[3, 4], [5, 6]]],
        "objects": [{"bbox": [1]}, None],
        "bbox": [[0, 0, 4, 4]] * 2,
    }
    warning = convert("parquet", write_parquet(tmp_path / "a.parquet", columns), out)
    assert "objects, bbox" in warning and named_labels(out) == {"a/0": "dog", "a/1": "cat"}
    assert np.array_equal(column(out, "count"), [np.nan, 3], equal_nan=True) and np.isnan(column(out, "empty")).all()
    assert (column(out, "hash"), column(out, "day")) == ([2**62 + 1, -1], ["2020-01-02", ""])
    assert (column(out, "words"), column(out, "grid")) == (["a\nb", ""], columns["grid"])
    convert("parquet", tmp_path / "a.parquet", out, columns="bbox", label_column="none", overwrite=True)
    assert packtool.Dataset(out).classes == [] and column(out, "bbox") == columns["bbox"]
    assert "cuont" in refusal("parquet", tmp_path / "a.parquet", tmp_path / "other", columns="cuont")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([[0, 1, 1], [1, 0, 0]], "float32"), ([[3], [1, 2]], "int64"), ([0.5, 2.0], "float32"), ([True, False], "int64")],
)
def test_forms_of_label(tmp_path, out, labels, expected):
    convert("parquet", write_parquet(tmp_path / "a.parquet", {"image": [png(0), png(1)], "labels": labels}), out)
    assert column(out, "label") == labels and packtool.Dataset(out).column("label")[0].dtype == expected


def test_two_columns_of_images_are_doubt(tmp_path, out):
    source = write_parquet(tmp_path / "a.parquet", {"left": [png(0)], "right": [png(1)]})
    assert "any of left, right. Pass --images" in refusal("parquet", source, out)
    assert "left" in convert("parquet", source, out, images="right")
    assert np.array_equal(column(out, "image"), [noise(1)]) and cli("verify", out, "--source", source).status == 0


@pytest.mark.parametrize(
    ("image", "cause"), [(None, "its image is null"), ({"path": "/a.png"}, "only the path /a.png")]
)
def test_a_row_without_an_image(tmp_path, out, image, cause):
    source = write_parquet(tmp_path / "a.parquet", {"image": [{"bytes": png(0), "path": "0.png"}, image]})
    error = refusal("parquet", source, out)
    assert "a.parquet, record 1" in error and cause in error
    convert("parquet", source, out, on_error="skip")
    assert column(out, "name") == ["0.png"]


def test_a_page_that_fails_its_crc(tmp_path, out):
    columns = {"image": list(map(png, range(40)))}
    source = write_parquet(tmp_path / "a.parquet", columns, write_page_checksum=True, row_group_size=10)
    flip_bit(source, source.read_bytes().index(png(25)[100:140]))
    error = refusal("parquet", source, out)
    assert "a.parquet, record 20" in error and "CRC" in error


def test_a_large_file_is_several_parts_that_count_its_rows(tmp_path, out, monkeypatch):
    monkeypatch.setattr("packtool.sources.formats.parquet.files._PART_BYTES", 10_000)
    source = write_parquet(tmp_path / "a.parquet", {"image": list(map(png, range(95)))}, row_group_size=10)
    convert("parquet", source, out, shard_size="12kB")
    assert column(out, "name") == [f"a/{at}" for at in range(95)] and list(out.glob("image-00003-*"))
    assert np.array_equal(column(out, "image"), list(map(noise, range(95))))


@pytest.mark.parametrize("form", ["new_stream", "new_file"])
def test_arrow_in_both_its_formats_and_cut_between_two_batches(tmp_path, out, form):
    batch = pyarrow.record_batch({"image": [png(0), png(1)]})
    with getattr(pyarrow.ipc, form)(source := tmp_path / "a.arrow", batch.schema) as writer:
        writer.write_batch(batch)
    convert("parquet", source, out)
    assert np.array_equal(column(out, "image"), [noise(0), noise(1)])
    source.write_bytes(source.read_bytes()[:-8])
    assert "a.arrow" in (error := refusal("parquet", source, tmp_path / "other")) and "cut off" in error


def test_versions_of_a_dataset_are_not_mixed(tmp_path, out):
    for version in ("small", "large"):
        write_parquet(tmp_path / f"s/{version}/train-00000-of-00001.parquet", {"image": [png(0)]})
    assert "several datasets" in refusal("parquet", tmp_path / "s", out)
    convert("parquet", tmp_path / "s/*/train-*.parquet", out)
    assert len(packtool.Dataset(out)) == 2


def test_files_with_other_columns_are_refused(tmp_path, out):
    write_parquet(tmp_path / "s/0.parquet", {"image": [png(0)]})
    write_parquet(tmp_path / "s/1.parquet", {"image": [png(0)], "label": [1]})
    assert "different columns" in refusal("parquet", tmp_path / "s", out)


def test_a_test_split_may_lack_the_named_labels(tmp_path, out):
    write_parquet(tmp_path / "s/train.parquet", {"image": [png(0)], "grade": [1]})
    write_parquet(tmp_path / "s/test.parquet", {"image": [png(1)]})
    convert("parquet", tmp_path / "s", out)
    assert column(out / "train", "label") == [1]
    assert "lacks the --label-column" in convert("parquet", tmp_path / "s", out, label_column="grade", overwrite=True)
    assert column(out / "train", "label") == [1]


def test_the_missing_extra_is_named(tmp_path, out, monkeypatch):
    source = write_parquet(tmp_path / "a.parquet", {"image": [png(0)]})
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "packtool's parquet extra" in refusal("parquet", source, out)


def test_columns_in_the_names_of_folders(tmp_path, out):
    columns = {
        "image": list(map(png, range(4))),
        "label": ["train", "a b", "train", "a b"],
        "split": ["train"] * 3 + ["val"],
    }
    pyarrow.parquet.write_to_dataset(
        pyarrow.table(columns | {"year": [1, 2, 1, 1]}), tmp_path / "s", ["label", "split", "year"]
    )
    write_parquet(tmp_path / "s/_temporary/0/part-0.parquet", {"image": [png(9)]})
    assert "1 stray shard" in convert("auto", tmp_path / "s", out)
    assert packtool.Dataset(out / "val").classes == ["a b", "train"] and column(out / "val", "label") == [0]
    assert (column(out / "train", "label"), column(out / "train", "year")) == ([0, 1, 1], [2, 1, 1])


def test_a_column_may_make_the_splits(tmp_path, out):
    columns = {"image": list(map(png, range(4))), "label": [0, 1, 1, 0], "split": ["train", "Test", "train", "train"]}
    source = write_parquet(tmp_path / "a.parquet", columns)
    assert convert("parquet", source, tmp_path / "one", split_column="none") == convert("parquet", source, out) == ""
    convert("parquet", source, tmp_path / "named", split_column="split")
    assert len(column(tmp_path / "one", "name")) == 4 and column(tmp_path / "named/test", "name") == ["a/1"]
    assert column(out / "train", "name") == ["a/0", "a/2", "a/3"] and np.array_equal(
        column(out / "test", "image"), [noise(1)]
    )
    assert cli("verify", out, "--source", source).status == 0


@pytest.mark.slow
def test_saved_splits_keep_their_names_and_a_lost_one_stops(datasets, tmp_path, out):
    names = ["clean", "test_easy", "test_hard", "train", "lost"]
    datasets.DatasetDict({name: drawn(datasets, [0]) for name in names}).save_to_disk(tmp_path / "s")
    (tmp_path / "s/lost/data-00000-of-00001.arrow").unlink()
    assert "lists the split lost" in refusal("parquet", tmp_path / "s", out)
    assert "lists the split lost" in convert("parquet", tmp_path / "s", out, on_error="skip")
    assert sorted(path.name for path in out.iterdir()) == names[:-1]
