"""PACK...: a line for each pack of 500 samples, which is the same wherever it gives the same augmented batches."""

import hashlib
import sys

import packtool
from packtool import augment


def digest_of(pack: str) -> str:
    foreign = augment.Python(lambda image, rng: image ^ rng.integers(4, dtype="uint8"))
    digest = hashlib.sha256()
    for steps in ([], [augment.ColorJitter(0.4, 0.4, 0.4, 0.1), foreign, augment.RandomRotation(20)]):
        steps = [augment.RandomResizedCrop(224), augment.RandomHorizontalFlip(), *steps]
        batches = list(packtool.Reader(pack, 256, shuffle=True, seed=0, augment=steps))
        assert [images.shape for images, _ in batches] == [(256, 3, 224, 224), (244, 3, 224, 224)]
        for images, labels in batches:
            digest.update(images)
            digest.update(labels)
    return digest.hexdigest()


if __name__ == "__main__":
    for pack in sys.argv[1:]:
        print(pack, digest_of(pack))
