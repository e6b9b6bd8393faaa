"""What Parquet, WebDataset and TFRecord share: they are read once, in order, with all that a conversion has."""

import collections
import json
import pickle
import shutil

import numpy as np
import pytest

import packtool
from packtool.sources import streamed
from packtool.sources.opening import open_splits, with_indices
from packtool.storage.place import Place
from packtool.write.convert import processes, shards
from packtool.write.options import Options
from tests.making import cli, column, content, convert, flip_bit, named_labels, noise, put
from tests.sources.making import WRITERS, png, refusal, tar, write_shards

pytestmark = pytest.mark.parametrize("kind", WRITERS)
NAMES = ["cat", "ant", "bee"]


def named(index):
    return NAMES[index // 40 % 3]  # so the first records lack some classes


@pytest.fixture
def reads(monkeypatch):
    """How often each record of each file was read."""
    counts, records_of = collections.Counter(), streamed.records_of

    def counting(part):
        for record in records_of(part):
            counts[part.place.name, record.number] += 1
            yield record

    monkeypatch.setattr(streamed, "records_of", counting)
    return counts


def test_each_record_is_read_once_and_the_workers_change_no_byte(kind, tmp_path, reads, monkeypatch):
    write_shards(kind, tmp_path / "s", [400, 1, 350], named)
    convert(kind, tmp_path / "s", tmp_path / "1", workers=1, shard_size="100kB")
    assert len(reads) == 751 and reads.total() <= 751 + 256  # the plan looks at the start of a few files
    monkeypatch.setattr(processes, "THREADS_PER_PROCESS", 2)
    convert(kind, tmp_path / "s", tmp_path / "4", workers=4, shard_size="100kB")
    assert content(tmp_path / "1") == content(tmp_path / "4")
    assert np.array_equal(column(tmp_path / "1", "image"), list(map(noise, range(751))))
    assert packtool.Dataset(tmp_path / "1").classes == ["ant", "bee", "cat"]
    assert list(named_labels(tmp_path / "1").values()) == list(map(named, range(751)))
    assert max(file.stat().st_size for file in (tmp_path / "1").iterdir()) < 101_000


def test_a_stopped_conversion_goes_on_from_its_finished_files(kind, tmp_path, out, reads, monkeypatch):
    write_shards(kind, tmp_path / "s", [300, 300, 300], named)
    convert(kind, tmp_path / "s", tmp_path / "whole", shard_size="100kB")
    finish = shards.ShardWriter.finish
    with monkeypatch.context() as patch:
        patch.setattr(
            shards.ShardWriter, "finish", lambda self, *more: finish(self, *more) if self._number < 2 else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            convert(kind, tmp_path / "s", out, shard_size="100kB")
    reads.clear()
    convert(kind, tmp_path / "s", out, shard_size="100kB")
    assert content(out) == content(tmp_path / "whole")
    assert {name[:11] for name, number in reads if number > 100} == {"train-00002"}


def test_a_bad_record_is_named_or_skipped_and_verify_knows_where_it_was(kind, tmp_path, out):
    files = write_shards(
        kind, tmp_path / "s", [30, 30], image=lambda index: b"\x89PNG" if index in (3, 37) else png(index)
    )
    assert f"{files[0].as_posix()}, record 3 (" in refusal(kind, tmp_path / "s", out)
    convert(kind, tmp_path / "s", out, on_error="skip", shard_size="10kB")
    kept = [index for index in range(60) if index not in (3, 37)]
    assert np.array_equal(column(out, "image"), list(map(noise, kept)))
    assert "in the 58 samples compared" in cli("verify", out, "--source", tmp_path / "s").out


def test_verify_notices_another_label(kind, tmp_path, out):
    write_shards(kind, tmp_path / "s", [50, 50], named)
    convert(kind, tmp_path / "s", out)
    assert cli("verify", out, "--source", tmp_path / "s").status == 0
    write_shards(kind, tmp_path / "s", [50, 50], lambda index: "bee" if index == 61 else named(index))
    assert "Sample 61 " in cli("verify", out, "--source", tmp_path / "s").err


def test_a_shuffle_moves_images_with_their_labels(kind, tmp_path, out):
    write_shards(kind, tmp_path / "s", [70, 80], named)
    convert(kind, tmp_path / "s", out, shuffle=1)
    index_of = {noise(index).tobytes(): index for index in range(150)}
    order = [index_of[image.tobytes()] for image in column(out, "image")]
    assert order != sorted(order) == list(range(150))
    assert list(named_labels(out).values()) == list(map(named, order))
    assert cli("verify", out, "--source", tmp_path / "s").status == 0


@pytest.mark.parametrize("lost", ["image-00001-b-*", "field-0-*", "manifest.json"])
def test_repair_gives_the_same_bytes(kind, tmp_path, out, lost):
    write_shards(kind, tmp_path / "s", [60, 60], named)
    convert(kind, tmp_path / "s", out, shard_size="20kB")
    whole = content(out)
    flip_bit(next(out.glob(lost)), -3)
    convert(kind, tmp_path / "s", out, shard_size="20kB", repair=True)
    assert content(out) == whole


def test_a_new_file_is_appended_with_its_new_class(kind, tmp_path, out):
    first, _ = write_shards(kind, tmp_path / "s", [80, 30], named)
    convert(kind, first, out)
    convert(kind, tmp_path / "s", out, append=True)
    assert packtool.Dataset(out).classes == ["ant", "cat", "bee"]
    assert list(named_labels(out).values()) == list(map(named, range(110)))


def test_a_dry_run_counts_a_small_source_and_estimates_a_large_one(kind, tmp_path, out, monkeypatch):
    write_shards(kind, tmp_path / "s", [500, 400], named)
    assert "out: 900 samples, 3 classes" in cli("convert", kind, tmp_path / "s", out, "--dry-run").out
    monkeypatch.setattr("packtool.write.plan.jobs._QUICKLY_COUNTED_BYTES", 0)
    told = cli("convert", kind, tmp_path / "s", out, "--dry-run").out.partition("out: ")[2].split()
    assert told[0] == "900" if kind == "parquet" else told[0] == "about" and 880 < int(told[1]) < 920
    assert not out.exists()


def test_statistics_are_measured_on_all_files(kind, tmp_path, out):
    write_shards(kind, tmp_path / "s", [70, 90])
    convert(kind, tmp_path / "s", out, normalize="measured")
    mean = np.mean([noise(index) / 255 for index in range(160)], axis=(0, 1, 2))
    assert np.allclose(json.loads((out / "manifest.json").read_text())["recipe"]["mean"], mean, atol=1e-4)


def test_splits_share_the_training_splits_classes(kind, tmp_path, out):
    (train,) = write_shards(kind, tmp_path / "s", [120], named)
    (other,) = write_shards(kind, tmp_path / "other", [4], lambda index: "cat")
    shutil.move(other, train.with_name(train.name.replace("train", "validation")))
    convert(kind, tmp_path / "s", out)
    assert column(out / "validation", "label") == [2] * 4
    convert(kind, tmp_path / "s", tmp_path / "listed", classes=["cat", "dog", "bee", "ant"])
    assert column(tmp_path / "listed/train", "label")[::40] == [0, 3, 2]
    (other,) = write_shards(kind, tmp_path / "other", [4], lambda index: "dog")
    shutil.move(other, train.with_name(train.name.replace("train", "test")))
    assert "1 class that the training split lacks: dog" in refusal(kind, tmp_path / "s", tmp_path / "refused")


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_missing_shard_is_named(kind, tmp_path, out, lost):
    write_shards(kind, tmp_path / "s", [2, 2, 2])[lost].unlink()
    assert f"its set of 3 files lacks 1 (number {lost})" in refusal(kind, tmp_path / "s", out)
    assert "lacks 1" in refusal(kind, tmp_path / "s/train-*", out)
    convert(kind, tmp_path / "s", out, on_error="skip")
    assert len(packtool.Dataset(out)) == 4


def test_one_shard_or_a_range_of_them_may_be_named(kind, tmp_path, out):
    files = write_shards(kind, tmp_path / "s", [2, 3, 4])
    assert "one shard of several" in convert(kind, files[1], out)
    assert convert(kind, str(files[0]).replace("00000", "{00001..00002}"), out, overwrite=True) == ""
    assert np.array_equal(column(out, "image"), list(map(noise, range(2, 9))))
    assert "train-00003-of" in refusal(kind, str(files[0]).replace("00000", "{00001..00003}"), tmp_path / "other")


@pytest.mark.parametrize(
    ("failed", "cause"), [("lfs-pointer", "Git LFS pointer"), ("http-404", "404: Not Found"), ("truncated", "")]
)
def test_a_failed_download_is_named_whatever_on_error_says(kind, tmp_path, out, data, failed, cause):
    files = write_shards(kind, tmp_path / "s", [2, 2])
    shutil.copyfile(next((data / "failed-downloads" / failed).iterdir()), files[1])
    error = refusal(kind, tmp_path / "s", out, on_error="skip")
    assert str(files[1]) in error and cause in error


def test_no_cut_of_a_file_goes_unnoticed(kind, tmp_path, out):
    """But for a TFRecord's cut exactly between two records, which nothing can show."""
    (file,) = write_shards(kind, tmp_path / "s", [3])
    whole = file.read_bytes()
    end = len(whole.rstrip(b"\0")) if kind == "webdataset" else len(whole)
    for length in [*range(1, end, 97), *range(512, end, 512), end - 1]:
        file.write_bytes(whole[:length])
        assert file.name in refusal(kind, file, out), length


def test_shards_may_lie_in_an_archive(kind, tmp_path, out):
    write_shards(kind, tmp_path / "s", [5, 5])
    source = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "s")
    assert cli("convert", source, out).out.startswith(f"The kind of source is {kind}.")
    assert np.array_equal(column(out, "image"), list(map(noise, range(10))))
    if kind != "webdataset":
        packed = put(
            tmp_path / "all.tgz", tar({f"s/{name}": data for name, data in content(tmp_path / "s").items()}, "w:gz")
        )
        convert(kind, packed, tmp_path / "other")
        assert column(tmp_path / "other", "name") == column(out, "name")


def test_a_copy_in_another_process_can_begin_anywhere(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("packtool.sources.counted.KEPT_BYTES", 50_000)
    write_shards(kind, tmp_path / "s", [200, 9])
    source = with_indices(open_splits(kind, Place(str(tmp_path / "s")), Options())[0][""]).samples
    source.load(3)
    copy = pickle.loads(pickle.dumps(source))
    assert [copy.load(index).image for index in (205, 199, 0)] == [png(205), png(199), png(0)]
