"""A command that names one split's folder, and the splits beside it."""

import threading

import pytest

import packtool
from packtool.errors import PacktoolError
from packtool.storage.paths import place_of
from packtool.write.commit.target import Target
from packtool.write.edit import relabelling
from tests.making import cli, column, content, convert, named_labels, noise, put


def photos(root, **classes):
    for name, seeds in classes.items():
        for seed in seeds:
            put(root / name / f"{seed}.png", noise(seed))
    return root


@pytest.fixture
def source(tmp_path):
    photos(tmp_path / "s/train", cat=[0, 1], dog=[2, 3])
    return photos(tmp_path / "s/val", cat=[4], dog=[5]).parent


@pytest.fixture(params=["together", "one by one"])
def splits(source, out, request):
    if request.param == "together":
        convert("folder", source, out)
    else:
        convert("folder", source / "train", out / "train")
        convert("folder", source / "val", out / "val")
    return out


def write(folder, seed, **options):
    with packtool.Writer(folder, overwrite=True, **options) as writer:
        writer.add(noise(seed), "dog")


@pytest.mark.parametrize("split", ["val", "test"])
def test_a_writer_is_held_against_them(splits, split):
    before = content(splits)
    with pytest.raises(PacktoolError, match="class dog another number"):
        write(splits / split, 9)
    with pytest.raises(PacktoolError, match="Training would see"):
        write(splits / split, 2, like=splits / "train")
    assert content(splits) == before
    write(splits / split, 2, like=splits / "train", duplicates="keep")
    assert column(splits / split, "label") == [1]


def test_a_split_that_a_writer_replaced_is_still_one(source, out, tmp_path):
    convert("folder", source, out)
    write(out / "val", 9, like=out / "train")
    assert cli("relabel", out, put(tmp_path / "a.csv", "train/cat/0.png,dog\n")).status == 0
    assert named_labels(out / "train")["cat/0.png"] == "dog"


def test_a_split_that_is_converted_by_itself_is_held_against_them(splits, tmp_path):
    words = "convert", photos(tmp_path / "more", dog=[2, 9]), splits / "test"
    assert f"--like {splits.as_posix()}/train" in cli(*words).err
    told = cli(*words, "--like", splits / "train").err
    assert "1 image of test (50.0%) in train" in told and "--duplicates drop" not in told
    (tmp_path / "more/dog/2.png").unlink()
    assert cli(*words, "--like", splits / "train").status == 0
    assert "1 image of test (100.0%) in train" in cli("convert", tmp_path / "more", splits / "train", "--append").err


def test_splits_that_were_converted_one_by_one_can_be_replaced_so(source, out):
    def convert_both():
        assert cli("convert", source / "train", out / "train", "--overwrite").status == 0
        assert cli("convert", source / "val", out / "val", "--like", out / "train", "--overwrite").status == 0

    convert_both()
    photos(source / "train", ant=[7])
    photos(source / "val", ant=[6], cat=[8])
    (source / "val/cat/4.png").rename(source / "train/cat/4.png")
    convert_both()
    classes = packtool.Dataset(out / "val").classes
    assert classes == ["ant", "cat", "dog"] and "cat/4.png" in column(out / "train", "name")


def test_packs_that_are_not_called_as_splits_have_none_beside_them(source, out):
    convert("folder", source / "train", out / "train")
    assert cli("convert", source / "train", out / "small", "--resize", "12").status == 0
    assert cli("convert", source / "train", out / "copy").status == 0


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_the_whole_source_does_not_replace_one_split(source, out, flags):
    convert("folder", source, out)
    before, done = content(out), cli("convert", source, out / "val", "--overwrite", *flags)
    assert done.status == 1 and "is one split" in done.err and content(out) == before


@pytest.mark.parametrize("command", ["append", "relabel"])
def test_two_commands_at_once_give_no_number_to_two_classes(splits, tmp_path, monkeypatch, command):
    """The first is held just before it publishes, while the second gets as far as it can."""
    errors, publish = [], Target.publish

    def run(split, name, sample, seed):
        if command == "append":
            convert("folder", photos(tmp_path / name, **{name: [seed]}), splits / split, append=True)
        else:
            table = place_of(put(tmp_path / f"{name}.csv", f"{sample},{name}\n"))
            relabelling.relabel(relabelling.Request(place_of(splits / split), table, None, new_classes=True))

    def second():
        try:
            run("val", "bee", "cat/4.png", 11)
        except PacktoolError as error:
            errors.append(str(error))

    def held(target, *given):
        if target.out.name == "train":
            thread.start()
            thread.join(1)
        publish(target, *given)

    thread = threading.Thread(target=second)
    monkeypatch.setattr(Target, "publish", held)
    run("train", "ant", "cat/0.png", 10)
    thread.join()
    assert all("run this one again" in each for each in errors)
    if errors:
        run("val", "bee", "cat/4.png", 11)
    assert packtool.Dataset(splits / "train").classes == ["cat", "dog", "ant"]
    assert packtool.Dataset(splits / "val").classes == ["cat", "dog", "ant", "bee"]
