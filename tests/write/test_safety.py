import errno
import itertools
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

import packtool
from scripts.sample import write_rec
from tests.making import (
    class_folders,
    cli,
    column,
    content,
    convert,
    encoded,
    flip_bit,
    heed_ctrl_c,
    noise,
    put,
    python,
    scene,
)
from tests.systems import IS_WINDOWS, limited, posix_only

OPTIONS = {"resize": 32, "shard_size": "20kB"}
FLAGS = ["--resize", "32", "--shard-size", "20kB", "--quiet"]


@pytest.fixture
def source(pictures, tmp_path):
    return shutil.copytree(pictures, tmp_path / "source")


@pytest.fixture(scope="module")
def clean(pictures, tmp_path_factory):
    convert("folder", pictures, out := tmp_path_factory.mktemp("clean"), **OPTIONS)
    return content(out)


@pytest.fixture(scope="module")
def long_rec(tmp_path_factory):
    images = [encoded(scene(seed, 300, 400), "JPEG") for seed in range(7)]
    write_rec(
        rec := tmp_path_factory.mktemp("long") / "a.rec", ((number % 5, images[number % 7]) for number in range(900))
    )
    return rec


def shards(out):
    return {path.name: path.stat().st_ino for path in out.glob("image-0????-*.npy")}


def started(rec, out, receipts=0, workers=2):
    """A conversion in a process of its own, once it has finished this many shards."""
    process = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "packtool",
            "convert",
            "recordio",
            rec,
            out,
            *FLAGS,
            "--shard-size",
            "100kB",
            "--workers",
            str(workers),
        ],
        stderr=subprocess.PIPE,
        preexec_fn=None if IS_WINDOWS else heed_ctrl_c,
        text=True,
    )
    while process.poll() is None and not (
        (out / "unfinished.json").exists() and len(list(out.glob("receipt-*.npz"))) >= receipts
    ):
        time.sleep(0.001)
    return process


def is_whole(out):
    try:
        packtool.Dataset(out)
    except packtool.PacktoolError:
        return False
    assert cli("verify", out).status == 0
    return True


@pytest.mark.slow
def test_kill_at_twenty_moments(long_rec, tmp_path):
    options = {**OPTIONS, "shard_size": "100kB"}
    convert("recordio", long_rec, tmp_path / "clean", **options)
    draw, count, interrupted = random.Random(0), len(shards(tmp_path / "clean")), 0
    for moment in range(20):
        out = tmp_path / str(moment)
        with started(long_rec, out, round(moment / 17 * count) if moment < 17 else count) as process:
            time.sleep(draw.random() * 0.015)
            process.kill()
        before = shards(out)
        if not is_whole(out) or (out / "unfinished.json").exists():
            interrupted += 1
            convert("recordio", long_rec, out, **options)
        assert content(out) == content(tmp_path / "clean")
        assert len(before.items() - shards(out).items()) <= 2
    assert interrupted >= 10


@posix_only("signals")
def test_ctrl_c_keeps_the_finished_shards_and_the_reader_names_the_command(long_rec, out):
    with started(long_rec, out, 3) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130 and "Traceback" not in process.stderr.read()
    assert not list(out.glob("*.partial")) and (before := shards(out))
    with pytest.raises(packtool.PacktoolError, match="unfinished") as caught:
        packtool.Reader(out, 1)
    assert cli(*shlex.split(str(caught.value).splitlines()[-1])[1:]).status == 0
    assert is_whole(out) and before.items() <= shards(out).items()


@posix_only("signals")
def test_a_second_conversion_is_refused_and_a_dead_one_leaves_no_lock(long_rec, pictures, out):
    with started(long_rec, out, 1) as process:
        process.send_signal(signal.SIGSTOP)
        status, _, error = cli("convert", "folder", pictures, out, "--overwrite")
        process.kill()
    assert status == 1 and "Another conversion is writing" in error
    assert "have changed" in convert("folder", pictures, out) and len(packtool.Dataset(out)) == 30


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.slow
def test_a_write_that_fails_at_any_step_leaves_a_whole_pack_or_none(
    pictures, mixed, clean, tmp_path, monkeypatch, overwrite
):
    left = [0]

    def failing(call):
        def attempt(*arguments, **more):
            left[0] -= 1
            if left[0] == 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return call(*arguments, **more)

        return attempt

    for name in ("fsync", "replace", "remove"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    outcomes = set()
    for step in itertools.count(1):
        out = shutil.copytree(mixed, tmp_path / str(step)) if overwrite else tmp_path / str(step)
        left[0] = step
        status, _, error = cli("convert", "folder", pictures, out, *FLAGS, "--workers", 1, *["--overwrite"] * overwrite)
        if left[0] > 0:
            break
        left[0] = 0
        if status:
            assert status == 1 and "No space left" in error
            outcomes.add(is_whole(out) and (out / "manifest.json").read_bytes() == clean["manifest.json"])
            assert is_whole(out) or not overwrite
            convert("folder", pictures, out, overwrite=overwrite, **OPTIONS)
        assert content(out) == clean
    assert step > 40 and outcomes == {False, True}


@posix_only("syncing a folder")
def test_files_and_their_folder_are_synced_before_the_manifest_appears(pictures, out, monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda file: (events.append(os.fstat(file).st_ino), fsync(file)))
    monkeypatch.setattr(os, "replace", lambda old, new: (events.append(os.path.basename(new)), replace(old, new)))
    convert("folder", pictures, out, **OPTIONS)
    at = events.index("manifest.json")
    assert all(file.stat().st_ino in events[: events.index(file.name)] for file in out.iterdir())
    assert events[at - 1] == events[at + 1] == out.stat().st_ino


@posix_only("limits on a process")
def test_a_file_size_limit_is_a_clear_error(pictures, out):
    done = python(
        "-m",
        "packtool",
        "convert",
        "folder",
        pictures,
        out,
        "--quiet",
        check=False,
        preexec_fn=limited(FSIZE=50_000),
    )
    assert (done.returncode, done.stderr) == (1, f"error: {out}: File too large.\n") and not out.exists()


@pytest.mark.parametrize("remedy", ["skip", "mend"])
def test_a_bad_sample_costs_no_finished_work(source, pictures, tmp_path, out, remedy):
    put(source / "cat/8.png", b"broken")
    assert cli("convert", "folder", source, out, *FLAGS).status == 1
    before, options = shards(out), {"on_error": "skip"} if remedy == "skip" else {}
    if remedy == "mend":
        shutil.copy(pictures / "cat/8.png", source / "cat")
    receipts = {path: path.stat().st_mtime_ns for path in out.glob("image-*")}
    assert "changed" not in convert("folder", source, out, **OPTIONS, **options)
    convert("folder", source, tmp_path / "clean", **OPTIONS, **options)
    assert len(before) >= 4 and content(out) == content(tmp_path / "clean")
    assert all(path.stat().st_mtime_ns == moment for path, moment in receipts.items())


@pytest.mark.parametrize("change", ["image", "image with its time kept", "class", "option", "shard"])
def test_a_change_between_runs_is_never_mixed_in(source, tmp_path, out, change):
    put(source / "ant/0.png", encoded(noise(0, 50, 50), "BMP"))
    put(source / "cat/8.png", b"broken")
    assert cli("convert", "folder", source, out, *FLAGS).status == 1
    options, status = {**OPTIONS, "on_error": "skip"}, (source / "ant/0.png").stat()
    if change.startswith("image"):
        put(source / "ant/0.png", encoded(noise(1, 50, 50), "BMP"))
    if change == "image with its time kept":
        os.utime(source / "ant/0.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    if change == "class":
        (source / "ant").rename(source / "yak")
    if change == "shard":
        flip_bit(next(out.glob("image-00000-*")), 300)
    options |= {"interpolation": "bicubic"} if change == "option" else {}
    assert "changed" in convert("folder", source, out, **options)
    convert("folder", source, tmp_path / "clean", **options)
    assert content(out) == content(tmp_path / "clean")


@pytest.mark.parametrize(("field", "value"), [("label", 1), ("age", 99)])
def test_a_tables_cell_that_is_corrected_between_runs_is_in_the_pack(tmp_path, out, field, value):
    rows = [{"file": f"{number:02d}.png", "label": number % 2, "age": 20 + number} for number in range(30)]
    for number, row in enumerate(rows):
        put(tmp_path / "source" / row["file"], encoded(noise(number, 32, 32), "PNG") if number < 29 else b"broken")

    def save():
        lines = [",".join(map(str, row)) for row in (rows[0], *map(dict.values, rows))]
        (tmp_path / "source/labels.csv").write_text("\n".join(lines))

    save()
    assert cli("convert", "folder", tmp_path / "source", out, *FLAGS).status == 1 and len(shards(out)) >= 3
    rows[0][field] = value
    save()
    convert("folder", tmp_path / "source", out, **OPTIONS, on_error="skip")
    assert list(column(out, field)) == [row[field] for row in rows[:29]]


def test_a_pack_is_replaced_only_when_asked_and_only_by_a_whole_one(source, mixed, clean, pictures, out):
    shutil.copytree(mixed, out)
    status, _, error = cli("convert", "folder", source, out)
    assert status == 1 and "--overwrite" in error and content(out) == content(mixed)
    put(source / "cat/8.png", b"broken")
    assert cli("convert", "folder", source, out, *FLAGS, "--overwrite").status == 1
    assert content(mixed).items() <= content(out).items() and is_whole(out)
    assert "--overwrite" in cli("convert", "folder", source, out, *FLAGS).err
    convert("folder", pictures, out, overwrite=True, **OPTIONS)
    assert content(out) == clean


def test_splits_and_a_lone_pack_replace_each_other(pictures, clean, tmp_path, out):
    for split in ("train", "val"):
        class_folders(tmp_path / "s" / split, each=1)
    convert("folder", pictures, out, **OPTIONS)
    convert("folder", tmp_path / "s", out, overwrite=True)
    assert sorted(os.listdir(out)) == ["train", "val"]
    convert("folder", pictures, out, overwrite=True, discard="splits", **OPTIONS)
    assert content(out) == clean and not (out / "val").exists()


@pytest.mark.parametrize(
    "other",
    ["notes.txt", "manifest.json", "unfinished.json", "image-1.npy", "sub/photo.jpg", ".git/config", "another pack"],
)
def test_an_out_with_other_things_is_refused_untouched(pictures, mixed, out, other):
    if other == "another pack":
        shutil.copytree(mixed, out / "mnist")
    else:
        put(out / other, "{}")
    before = content(out)
    status, _, error = cli("convert", "folder", pictures, out, "--overwrite")
    assert status == 1 and "no part of its pack" in error and content(out) == before


@pytest.mark.parametrize("where", [".", "..", pytest.param("../link", marks=posix_only("links"))])
def test_an_out_that_is_or_holds_the_source_is_refused(source, pictures, where):
    if "link" in where:
        (source / where).symlink_to(source)
    status, _, error = cli("convert", "folder", source, source / where, "--overwrite")
    assert status == 1 and "is or holds the source" in error and content(source) == content(pictures)


def test_a_reader_on_a_replaced_pack_goes_on_with_the_old_data(pictures, mixed, out):
    shutil.copytree(mixed, out)
    batches = iter(packtool.Reader(out, 1, crop=None, dtype="uint8", layout="NHWC", prefetch=1))
    found = [next(batches)]
    convert("folder", pictures, out, overwrite=True, color="gray", shuffle=1)
    assert [images[0].tobytes() for images, _ in [*found, *batches]] == [
        image.tobytes() for image in column(mixed, "image")
    ]


@pytest.mark.parametrize(
    "options", [{"resize": 64}, {}, {"store": "jpeg"}, {"store": "compact"}, {"size": 8, "dtype": "float32"}]
)
def test_a_dry_run_is_within_five_percent_and_writes_nothing(tmp_path, out, options, capsys):
    draw = random.Random(0)
    images = [encoded(scene(seed, draw.randint(20, 120), draw.randint(20, 120)), "JPEG") for seed in range(200)]
    write_rec(tmp_path / "a.rec", ((number % 7, draw.choice(images)) for number in range(3000)))
    packtool.convert("recordio", tmp_path / "a.rec", out, dry_run=True, **options)
    printed = capsys.readouterr().out
    assert not out.exists() and "3,000 samples" in printed and "7 classes" in printed and "Time: about" in printed
    convert("recordio", tmp_path / "a.rec", out, **options)
    assert int(re.search(r"\(([\d,]+) bytes", printed)[1].replace(",", "")) == pytest.approx(
        sum(map(len, content(out).values())), rel=0.05
    )


def test_a_pack_too_large_for_the_disk_or_the_memory_is_foreseen(tmp_path, out):
    sparse = put(tmp_path / "a.idx3", bytes([0, 0, 8, 3]) + (20_000_000).to_bytes(4, "big") + bytes([0, 0, 0, 1] * 2))
    os.truncate(sparse, 16 + 20_000_000)
    flags = ["convert", "mnist", sparse, out, "--size", "1024", "--dtype", "float32", "--quiet"]
    status, _, error = cli(*flags)
    assert status == 1 and "needs about 83.9 TB" in error and "--dtype uint8" in error and not out.exists()
    assert re.search(r"won't fit this machine's .* of memory(?s:.*)--store jpeg", cli(*flags, "--dry-run").out)


def test_repair_rebuilds_only_what_is_damaged(pictures, clean, out):
    convert("folder", pictures, out, **OPTIONS)
    for name in clean:
        for damage in (lambda file: flip_bit(file, -2), lambda file: file.unlink()):
            damage(out / name)
            others = {path: path.stat().st_ino for path in out.glob("*.npy") if path.name != name}
            assert cli("convert", "folder", pictures, out, *FLAGS, "--repair").status == 0
            assert content(out) == clean and all(path.stat().st_ino == number for path, number in others.items())


def test_repair_refuses_another_source_or_other_options(source, out):
    convert("folder", source, out, **OPTIONS)
    flip_bit(next(out.glob("image-00000-*")), 300)
    before = content(out)
    put(source / "ant/0.png", noise(0, 50, 50))
    assert "can't be repaired" in cli("convert", "folder", source, out, *FLAGS, "--repair").err
    assert cli("convert", "folder", source, out, "--resize", 33, "--repair").status == 2
    assert content(out) == before


def two_splits(root, each=1):
    for split in ("train", "val"):
        class_folders(root / split, each=each)
    return root


@pytest.mark.parametrize("flags", [["--repair"], ["--overwrite"], []])
@pytest.mark.parametrize("inner", ["", "mine"])
def test_a_pack_of_a_newer_format_is_left_alone(pictures, mixed, out, flags, inner):
    manifest = shutil.copytree(mixed, out / inner) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"version": 2', '"version": 3'))
    before = content(out)
    assert "Upgrade packtool" in cli("convert", "folder", pictures, out, *flags).err and content(out) == before


@pytest.mark.parametrize(("inner", "flags"), [("", []), ("", ["--repair"]), ("mine", []), ("mine", ["--overwrite"])])
def test_a_pack_that_lost_its_manifest_is_not_replaced_by_another(pictures, mixed, out, inner, flags):
    (shutil.copytree(mixed, out / inner) / "manifest.json").unlink()
    before = content(out)
    assert cli("convert", "folder", pictures, out, *FLAGS, *flags).status == 1 and content(out) == before


def test_repair_brings_back_a_splits_manifest_and_drops_no_split(tmp_path, out):
    convert("folder", two_splits(tmp_path / "s"), out, shuffle=0)
    whole = content(out)
    (out / "val/manifest.json").unlink()
    before = content(out)
    for source, flags in (
        (two_splits(tmp_path / "other", 2), ["--shuffle", 0]),
        (tmp_path / "s", []),
        (tmp_path / "s/train", []),
    ):
        assert "can't be repaired" in cli("convert", "folder", source, out, "--repair", *flags).err
        assert content(out) == before
    convert("folder", tmp_path / "s", out, shuffle=0, repair=True)
    assert content(out) == whole


def test_a_full_disk_never_leaves_new_splits_beside_old_ones(tmp_path, out, monkeypatch):
    convert("folder", two_splits(tmp_path / "s"), out)
    (out / "logs").mkdir()
    fsync = os.fsync

    def failing(file):
        if (out / "val/manifest.json.partial").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        assert cli("convert", "folder", two_splits(tmp_path / "new", 2), out, "--overwrite").status == 1
    assert [len(packtool.Dataset(out / split)) for split in ("train", "val")] == [3, 3]
    convert("folder", tmp_path / "new", out, overwrite=True)
    assert sorted(os.listdir(out)) == ["logs", "train", "val"]
