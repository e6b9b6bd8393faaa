"""The main job on images that are drawn here: write a .rec, convert it, inspect the pack, and read an epoch."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import packtool
from scripts.sample import SHAPES, drawn_jpeg, write_rec


def run(*arguments: str, folder: str) -> None:
    print("\n$ packtool", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "packtool", *arguments], cwd=folder, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_rec(Path(folder, "val.rec"), ((seed % 3, drawn_jpeg(seed % 3, seed)) for seed in range(600)))
        Path(folder, "classes.txt").write_text("\n".join(SHAPES))
        run("convert", "imagenet", "val.rec", "out/", "--classes", "classes.txt", folder=folder)
        run("inspect", "out/", folder=folder)
        start, count = time.perf_counter(), 0
        with packtool.Reader(
            Path(folder, "out"), 50, shuffle=True, crop=packtool.RandomResizedCrop(224), flip=True
        ) as reader:
            for images, labels in reader:
                count, batch = count + len(labels), f"{images.dtype} {images.shape}"
        print(f"\nRead {count} images in {time.perf_counter() - start:.2f} s, in batches of {batch}.")
        del reader  # its files stay mapped until then, and Windows may keep their folder for as long


if __name__ == "__main__":
    main()
