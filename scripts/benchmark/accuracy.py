"""The same CNN and the same transform objects on Fashion-MNIST, fed by packtool and by torchvision."""

import statistics
import sys
from pathlib import Path
from typing import Any

import torch
from torchvision.transforms import v2

import packtool.torch
from scripts.benchmark.setting import FASHION, table
from scripts.train_fashion import small_cnn, torchvision_dataset

_SEEDS, _EPOCHS, _BATCH = (0, 1, 2), 4, 128
_TO_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.286], [0.353])]
_TRANSFORM = v2.Compose([v2.RandomHorizontalFlip(), v2.TrivialAugmentWide(), *_TO_FLOATS, v2.RandomErasing(0.25)])
_MIX = v2.MixUp(alpha=0.2, num_classes=10)


def _loaders(name: str, pack: Path, seed: int) -> tuple[Any, Any]:
    if name == "packtool":
        train = packtool.torch.Reader(pack / "train", _BATCH, shuffle=True, seed=seed, augment=[_TRANSFORM, _MIX])
        return train, packtool.torch.Reader(pack / "test", 500, augment=_TO_FLOATS)

    def collate(samples: list[Any]) -> Any:
        return _MIX(*torch.utils.data.default_collate(samples))

    train, test = (
        torchvision_dataset(FASHION, True, _TRANSFORM),
        torchvision_dataset(FASHION, False, v2.Compose(_TO_FLOATS)),
    )
    return torch.utils.data.DataLoader(train, _BATCH, True, collate_fn=collate), torch.utils.data.DataLoader(test, 500)


def _trained(train: Any, test: Any) -> tuple[float, float]:
    """The accuracy in percent, and then the last epoch's mean loss, which tells how hard the augmented samples are."""
    model = small_cnn()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=_EPOCHS * len(train))
    losses = []
    for images, labels in (batch for _ in range(_EPOCHS) for batch in train):
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(images), labels)).backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    with torch.no_grad():
        hits = torch.cat([model.eval()(images).argmax(1) == labels for images, labels in test])
    return 100 * hits.float().mean().item(), statistics.mean(losses[-len(train) :])


def report(work: Path) -> str:
    packtool.convert("mnist", FASHION, work / "for-accuracy", quiet=True)
    rows = []
    for name in ("packtool", "torchvision"):
        runs = []
        for seed in _SEEDS:
            torch.manual_seed(seed)
            runs.append(_trained(*_loaders(name, work / "for-accuracy", seed)))
            print(name, seed, runs[-1], file=sys.stderr, flush=True)
        accuracies, losses = zip(*runs, strict=True)
        rows.append([
            name, ", ".join(f"{each:.2f}" for each in accuracies),
            f"{statistics.mean(accuracies):.2f} ± {statistics.stdev(accuracies):.2f}",
            f"{statistics.mean(losses):.3f} ± {statistics.stdev(losses):.3f}",
        ])  # fmt: skip
    return table(["fed by", "test accuracy of each seed, %", "mean and standard deviation", "last epoch's loss"], rows)
