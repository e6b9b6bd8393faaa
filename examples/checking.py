"""What the examples share. None of it is needed to use packtool: it reads the command line and checks the epochs."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

import packtool

EPOCHS, BATCH_SIZE = 2, 32


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("packs", type=Path, help="a folder with the packs train, and val or test")
    return parser


def packs(folder: Path | None = None) -> tuple[Path, Path]:
    """The training pack and the held-out one, by default in the folder that the command line names."""
    folder = folder or command_line().parse_known_args()[0].packs
    return folder / "train", folder / ("val" if (folder / "val").exists() else "test")


def check_once(what: str, indices: Iterable[int], pack: Path) -> None:
    found, count = sorted(map(int, indices)), len(packtool.Dataset(pack, ["index"]))
    assert found == list(range(count)), f"{what}: {len(found)} samples, {len(set(found))} distinct, of {count}"
    sys.stdout.write(f"{what}: each of {count} samples once\n")


def of_all_ranks(values: list) -> list:
    import torch.distributed

    if not torch.distributed.is_initialized():
        return values
    lists: list[list] = [[] for _ in range(torch.distributed.get_world_size())]
    torch.distributed.all_gather_object(lists, values)
    return [value for each in lists for value in each]


def small_cnn(pack: Path):
    from torch import nn

    dataset = packtool.Dataset(pack)
    layers = [nn.Conv2d(len(dataset.mean), 16, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(256, len(dataset.classes)))
