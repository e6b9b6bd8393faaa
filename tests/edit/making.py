import numpy as np

import packtool
from packtool import tiny
from tests.making import cli, column, decoded, named_labels


def shard_stamps(pack):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in pack.glob("image-0????-*")}


def assert_holds(pack, source, labels):
    """`labels` has each sample's name and class, in order. Every way to read the pack must give the files' pixels."""
    assert list(named_labels(pack).items()) == list(labels.items())
    expected = [decoded((source / name).read_bytes()) for name in labels]
    reader = packtool.Reader(pack, 7, crop=None, dtype="uint8", layout="NHWC", verify=True)
    for images in (column(pack, "image"), [image for batch, _ in reader for image in batch]):
        assert len(images) == len(expected) and all(map(np.array_equal, images, expected))
    last = next(iter(packtool.Reader(pack, 1, crop=None, indices=[len(labels) - 1])))
    assert all(np.array_equal(one, other[0]) for one, other in zip(tiny.Reader(pack, 1)[-1], last, strict=True))
    assert cli("verify", pack).status == 0


def append(source, out, *flags, kind="folder"):
    """Without the progress bars."""
    done = cli("convert", kind, source, out, "--append", *flags)
    return done._replace(err="\n".join(line for line in done.err.splitlines() if line and "images/s" not in line))
