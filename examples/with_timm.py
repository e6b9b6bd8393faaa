"""python -m examples.with_timm PACKS, or torchrun --nproc-per-node 2 -m examples.with_timm PACKS

With --create-loader, in one process, timm's own loader reads a packtool.Dataset. That is slower.
"""

import sys

import timm
import timm.data
import torch

import packtool.torch
from examples.checking import BATCH_SIZE, EPOCHS, check_once, of_all_ranks, packs
from examples.gloo import leave_the_group, shared_among_ranks

TRAIN, VAL = packs()
FIELDS = ["image", "label", "index"]
dataset = packtool.Dataset(TRAIN)
channels = len(dataset.mean)
preprocessing = {"input_size": (channels, 32, 32), "mean": (0.5,) * channels, "std": (0.25,) * channels}
augmentation = {"is_training": True, "scale": (0.7, 1.0), "auto_augment": "rand-m5-mstd0.5-inc1", "re_prob": 0.25}


def loader(pack, **options):
    if "--create-loader" in sys.argv:
        samples = packtool.Dataset(pack, FIELDS, image="pil")
        return timm.data.create_loader(samples, batch_size=BATCH_SIZE, use_prefetcher=False, **preprocessing, **options)
    transform, shuffle = timm.data.create_transform(**preprocessing, **options), options.get("is_training", False)
    return packtool.torch.Reader(pack, BATCH_SIZE, shuffle=shuffle, distributed=True, augment=transform, fields=FIELDS)


train, val = loader(TRAIN, **augmentation), loader(VAL)
net = timm.create_model("test_resnet", in_chans=channels, num_classes=len(dataset.class_to_idx))
model = shared_among_ranks(net)
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)

for epoch in range(EPOCHS):
    trained, scored, hits = [], [], []
    model.train()
    for images, labels, indices in train:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        trained += indices.tolist()
    if "--create-loader" in sys.argv:  # it drops the last batch that is not full
        assert len(set(trained)) == len(trained) == len(dataset) // train.batch_size * train.batch_size
    else:
        check_once(f"trained in epoch {epoch}", of_all_ranks(trained), TRAIN)

    with torch.no_grad():
        for images, labels, indices in val:
            hits += (net.eval()(images).argmax(1) == labels).tolist()
            scored += indices.tolist()
    check_once("scored", scored := of_all_ranks(scored), VAL)
    print(f"accuracy {sum(of_all_ranks(hits)) / len(scored):.2%}")
leave_the_group()
