"""A source of parts that can only be read in order, made of real gzipped tars."""

import io
import pickle
import sys
import tarfile
import types

import numpy as np
import pytest

import packtool
from packtool.errors import SampleError
from packtool.sources.base import Sample
from packtool.sources.kinds import KINDS
from packtool.sources.parts import Part, PartedSource
from tests.making import column, content, convert, encoded, noise

READ = []


class Archive(Part):
    def __init__(self, place):
        self.place, self.count = place, int(place.name.split("-")[1])

    def __str__(self):
        return str(self.place)

    def stamp(self):
        return self.place.stat()[1]

    def records(self):
        with tarfile.open(self.place.path, "r|gz") as tar:
            for member in tar:
                READ.append(member.name)
                data = tar.extractfile(member).read()
                yield member.name, Sample(data, {"label": int(member.name) % 3}) if data else SampleError("it is empty")


def splits(place, options, account):
    parts = [Archive(entry.place) for entry in place.entries()]
    for part in parts:
        account.use(part.place)
    return {"": PartedSource(parts, shuffled=options.shuffle is not None)}


@pytest.fixture(autouse=True)
def _kind(monkeypatch):
    monkeypatch.setitem(sys.modules, "packtool.sources.archives", types.SimpleNamespace(splits=splits))
    monkeypatch.setitem(KINDS, "archives", "")
    monkeypatch.setattr("packtool.sources.parts.KEPT_BYTES", 150_000)  # about 90 of the records
    READ.clear()


def write_parts(folder, counts, listed=None, empty=()):
    folder.mkdir()
    first = 0
    for number, count in enumerate(counts):
        with tarfile.open(folder / f"{number}-{(listed or counts)[number]}-.tgz", "w:gz") as tar:
            for index in range(first, first := first + count):
                member, data = tarfile.TarInfo(str(index)), b"" if index in empty else encoded(noise(index))
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return folder


def test_each_part_is_read_once_whatever_the_workers(tmp_path):
    source = write_parts(tmp_path / "source", [300, 0, 1, 250])
    for workers in (1, 3):
        READ.clear()
        convert("archives", source, tmp_path / str(workers), workers=workers, shard_size="40kB")
        assert len(READ) <= 551 + 70  # the plan looks at the start of each part
    assert content(tmp_path / "1") == content(tmp_path / "3")
    assert column(tmp_path / "3", "name") == list(map(str, range(551)))
    assert np.array_equal(column(tmp_path / "3", "image"), list(map(noise, range(551))))


def test_a_shuffled_conversion_reads_each_part_once_too(tmp_path, out):
    convert("archives", write_parts(tmp_path / "source", [150, 150]), out, shuffle=1)
    names = list(map(int, column(out, "name")))
    assert len(READ) == 300 and names != sorted(names) == list(range(300))
    assert np.array_equal(column(out, "image"), list(map(noise, names)))


def test_a_bad_record_is_named_or_skipped(tmp_path, out):
    source = write_parts(tmp_path / "source", [5, 5], empty=[7])
    with pytest.raises(packtool.PacktoolError, match=r"1-5-\.tgz, record 2: it is empty"):
        convert("archives", source, out)
    convert("archives", source, out, on_error="skip")
    assert column(out, "name") == list("012345689")


@pytest.mark.parametrize(("listed", "message"), [(6, "ends after 5 of its 6"), (4, "more than the 4")])
def test_a_part_with_another_count_stops_the_conversion(tmp_path, out, listed, message):
    with pytest.raises(packtool.PacktoolError, match=message):
        convert("archives", write_parts(tmp_path / "source", [5], [listed]), out, on_error="skip")
    assert not (out / "manifest.json").exists()


def test_a_copy_in_another_process_can_begin_anywhere(tmp_path):
    place = packtool.storage.place.Place(str(write_parts(tmp_path / "source", [200, 9])))
    source = PartedSource([Archive(entry.place) for entry in place.entries()], shuffled=False)
    source.load(3)
    copy = pickle.loads(pickle.dumps(source))
    assert [copy.name(index) for index in (205, 199, 0)] == ["205", "199", "0"]
