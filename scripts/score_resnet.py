"""Scores timm's resnet18.a1_in1k on an ImageNet pack that was converted as that model wants.

packtool convert imagenet val/ pack/ --resize 235 --crop 224 --interpolation bicubic
python -m scripts.score_resnet pack/
"""

import argparse
from pathlib import Path

import timm
import torch
from PIL import Image

import packtool.torch


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pack")
    parser.add_argument(
        "--originals", type=Path, metavar="FOLDER", help="also score these through torchvision, and compare"
    )
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    hits, agreements = [], []
    for images, labels, names in packtool.torch.Reader(
        arguments.pack, 50, device=device, fields=["image", "label", "name"]
    ):
        classes = model(images).argmax(1)
        hits.append(classes == labels)
        if arguments.originals:
            originals = torch.stack(
                [transform(Image.open(arguments.originals / name).convert("RGB")) for name in names]
            )
            agreements.append(classes == model(originals.to(device)).argmax(1))
    print(f"top-1 accuracy {torch.cat(hits).float().mean():.2%}")
    if agreements:
        print(f"agreement {torch.cat(agreements).float().mean():.2%} with torchvision's pipeline")


if __name__ == "__main__":
    main()
