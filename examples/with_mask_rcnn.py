"""python -m examples.with_mask_rcnn PACKS JSON, or torchrun --nproc-per-node 2 -m examples.with_mask_rcnn PACKS JSON

Trains a small Mask R-CNN from scratch on packs from `packtool convert detection --with masks`. Then pycocotools scores
its boxes and masks against JSON, the COCO file of the held-out pack.
"""

import os

import numpy as np
import pycocotools.mask
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.models import resnet18
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.mask_rcnn import MaskRCNN, MaskRCNNHeads
from torchvision.transforms import v2

import packtool.torch
from examples.checking import EPOCHS, check_once, command_line, of_all_ranks, packs
from examples.gloo import leave_the_group, shared_among_ranks
from packtool.augment import Letterbox


def training_reader(pack, side, batch_size):
    """There is no Normalize here: a DetectionReader gives 0..1, and the model normalises that."""
    crop = v2.RandomCrop(side, pad_if_needed=True)
    steps = [v2.ScaleJitter((side, side), (0.5, 2.0)), crop, v2.RandomHorizontalFlip()]
    return packtool.torch.DetectionReader(pack, batch_size, shuffle=True, augment=steps, crowds=False)


def validation_reader(pack, side, batch_size):
    return packtool.torch.DetectionReader(pack, batch_size, distributed=True, augment=[Letterbox(side)])


def small_mask_rcnn(num_classes, side):
    """Small enough for a CPU. maskrcnn_resnet50_fpn(num_classes=, min_size=, max_size=) can take its place."""
    layers = {f"layer{number + 1}": str(number) for number in range(4)}
    backbone = BackboneWithFPN(resnet18(), layers, [64, 128, 256, 512], out_channels=32)
    return MaskRCNN(
        backbone,
        num_classes=num_classes,
        min_size=side,  # the Reader has resized already
        max_size=side,
        mask_head=MaskRCNNHeads(32, [256], dilation=1),
        rpn_post_nms_top_n_train=200,
        rpn_post_nms_top_n_test=100,
        box_batch_size_per_image=32,
        box_detections_per_img=20,
        box_score_thresh=0.01,
    )


def train_epoch(model, optimizer, train):
    """Gives the mean loss, and the samples' indices."""
    losses, trained = [], []
    model.train()
    for images, targets in train:
        loss = sum(model(images, targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        trained += [int(target["index"]) for target in targets]
    losses = of_all_ranks(losses)
    return sum(losses) / len(losses), of_all_ranks(trained)


def coco_results(found, target, val):
    """What the model found in one image, in the source's pixels and with the source's ids."""
    boxes = val.to_original(found["boxes"], target["index"])
    masks = val.to_original(found["masks"][:, 0] > 0.5, target["index"])
    return [
        {
            "image_id": int(target["image_id"]),
            "category_id": val.dataset.category_ids[label],
            "bbox": [left, top, right - left, bottom - top],
            "segmentation": pycocotools.mask.encode(np.asfortranarray(mask.numpy(), np.uint8)),
            "score": score,
        }
        for (left, top, right, bottom), label, mask, score in zip(
            boxes.tolist(), found["labels"].tolist(), masks, found["scores"].tolist(), strict=True
        )
    ]


@torch.no_grad()
def predict(net, val):
    """Gives the results of all the ranks, and the samples' indices."""
    results, scored = [], []
    net.eval()
    for images, targets in val:
        for found, target in zip(net(images), targets, strict=True):
            results += coco_results(found, target, val)
            scored.append(int(target["index"]))
    return of_all_ranks(results), of_all_ranks(scored)


def average_precision(results, annotations, kind):
    """COCO's AP at IoU 0.5 to 0.95. `kind` is "bbox" or "segm"."""
    if not results:  # pycocotools fails on an empty list
        return 0.0
    truth, key = COCO(annotations), {"bbox": "bbox", "segm": "segmentation"}[kind]
    found = truth.loadRes(
        [{name: each[name] for name in ("image_id", "category_id", "score", key)} for each in results]
    )
    evaluation = COCOeval(truth, found, kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def main():
    parser = command_line()
    parser.add_argument("annotations", help="the held-out pack's COCO file")
    parser.add_argument("--side", type=int, default=640)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    options = parser.parse_args()
    train_pack, val_pack = packs(options.packs)
    train = training_reader(train_pack, options.side, options.batch_size)
    val = validation_reader(val_pack, options.side, options.batch_size)

    torch.manual_seed(0)
    net = small_mask_rcnn(len(train.dataset.classes), options.side)  # the first is the background
    model = shared_among_ranks(net)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-4)

    for epoch in range(options.epochs):
        loss, trained = train_epoch(model, optimizer, train)
        check_once(f"trained in epoch {epoch}", trained, train_pack)
        print(f"loss {loss:.4f}")
    results, scored = predict(net, val)
    check_once("scored", scored, val_pack)
    if int(os.environ.get("RANK", 0)) == 0:
        boxes, masks = (average_precision(results, options.annotations, kind) for kind in ("bbox", "segm"))
        print(f"{len(results):,} detections: box AP {boxes:.3f}, mask AP {masks:.3f}")
    leave_the_group()


if __name__ == "__main__":
    main()
