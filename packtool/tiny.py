"""Reads a raw packtool pack with NumPy alone. Copy this one file into a project that won't depend on packtool.

    for images, labels in Reader("out/", 256, shuffle=True):
        ...  # float32 N x C x H x W, centre-cropped and normalised: do neither again

A segmentation pack's labels are its masks. Boxes, keypoints and objects' masks are not given.
Its batches are those of packtool.Reader with the same arguments. It has no threads, no random crops and no ranks, and
it checks no checksum. packtool is under the Apache License 2.0.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

HEADER_BYTES = 256  # of every .npy file in a pack


class Reader:
    """Each loop over it is one epoch, and `len` counts its batches. `reader[i]` is one sample's image and label."""

    def __init__(self, path: str | os.PathLike[str], batch_size: int, shuffle: bool = False, seed: int = 0) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
        self.folder = Path(path).expanduser().absolute()
        self.batch_size, self.shuffle, self.seed, self.epoch = batch_size, shuffle, seed, 0
        manifest = json.loads((self.folder / "manifest.json").read_text())
        self._check(manifest)
        self.samples: int = manifest["samples"]
        self.classes = manifest.get("classes")  # their names, or None where labels are bare numbers
        self._recipe = recipe = manifest["recipe"]
        mean, std = np.array(recipe["mean"] or [0.0]), np.array(recipe["std"] or [1.0])
        self._nodata = np.nan if recipe.get("nodata") is None else recipe["nodata"]
        low, high = recipe.get("value_range") or (0, 255)
        self._scale, self._bias = np.array([1 / ((high - low) * std), 0 - (mean + low / (high - low)) / std], "f4")

        image = manifest["image"]
        self._shards = image["shards"]
        self._shard_firsts = np.cumsum([0, *(shard["samples"] for shard in self._shards)])
        stored = self._shard_firsts[-1]  # images, among them those of samples that were dropped
        self._rows = self._load(image["kept"]) if image.get("kept") else np.arange(stored)
        self._sizes = self._load(image["shapes"]) if image.get("shapes") else np.tile(image["size"], (stored, 1))
        self._starts = _starts(self._sizes) * recipe["channels"]  # as if the shards lay end to end

        label = _label_field(manifest)
        self._are_masks = label.get("kind") == "mask_runs"
        self._labels = self._load(label["values"]) if label else None
        self._label_shapes = self._load(label["shapes"]) if label.get("shapes") else None
        self._label_starts = None if self._label_shapes is None else _starts(self._label_shapes)

    def _check(self, manifest: Any) -> None:
        if not isinstance(manifest, dict) or manifest.get("format") != "packtool":
            raise ValueError(f"{self.folder} is not a packtool pack.")
        known = "field-kinds", "store:compact", "dropped-samples", "bands", "mask-runs"
        lacking = [feature for feature in manifest.get("needs", []) if feature not in known]
        if manifest["version"] > 2:
            lacking.append(f"format version {manifest['version']}")
        if (store := manifest["recipe"].get("store", "raw")) != "raw":
            lacking.append(f"the {store} store")
        label_kind = _label_field(manifest).get("kind", "plain")
        if manifest["recipe"].get("default_crop") and (manifest.get("detection") or label_kind != "plain"):
            lacking.append("labels that follow a crop")
        if lacking:
            raise ValueError(f"{self.folder} needs {', '.join(lacking)}. Read it with packtool.Reader.")

    def _load(self, file: dict[str, Any]) -> Any:
        return np.load(self.folder / file["name"])

    def __len__(self) -> int:
        return -(-self.samples // self.batch_size)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        index = range(self.samples)[index]
        return self._image(self._rows[index]), self._label(index)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        if not self._recipe.get("default_crop") and np.ptp(self._sizes[self._rows], axis=0).any():
            raise ValueError(f"The images of {self.folder} differ in size. Use reader[i], or convert with --crop.")
        order = _shuffled(self.seed, self.epoch, self.samples) if self.shuffle else np.arange(self.samples)
        self.epoch += 1
        for first in range(0, self.samples, self.batch_size):
            images, labels = zip(*(self[index] for index in order[first : first + self.batch_size]), strict=True)
            are_alike = self._label_shapes is None or self._are_masks
            yield np.stack(images), None if self._labels is None else np.stack(labels) if are_alike else list(labels)

    def _image(self, index: int) -> Any:
        shard = self._shard_firsts.searchsorted(index, "right") - 1
        file, dtype = self.folder / self._shards[shard]["file"]["name"], np.dtype(self._recipe["dtype"])
        start, count = self._starts[index], self._starts[index + 1] - self._starts[index]
        offset = HEADER_BYTES + (start - self._starts[self._shard_firsts[shard]]) * dtype.itemsize
        values = np.fromfile(file, dtype, count, offset=offset)
        if len(values) != count:
            raise ValueError(f"{file} is cut off.")
        image = values.reshape(*self._sizes[index], -1).astype(np.float32)
        if not self._recipe["normalized"]:
            image = np.where(image == self._nodata, np.float32(0), image * self._scale + self._bias)
        if side := self._recipe.get("default_crop"):
            canvas = np.full((side, side, image.shape[2]), self._bias)  # black
            (rows, to_rows), (columns, to_columns) = _centre(image.shape[0], side), _centre(image.shape[1], side)
            canvas[to_rows, to_columns] = image[rows, columns]
            image = canvas
        return np.ascontiguousarray(image.transpose(2, 0, 1))

    def _label(self, index: int) -> Any:
        if self._labels is None:
            return None
        if self._label_shapes is None or self._label_starts is None:
            return self._labels[index].copy()
        values = self._labels[self._label_starts[index] : self._label_starts[index + 1]]
        if self._are_masks:  # runs of (length, id)
            return values[1::2].astype(np.int64).repeat(values[::2]).reshape(self._sizes[self._rows[index]])
        return values.reshape(self._label_shapes[index]).copy()


def _label_field(manifest: Any) -> Any:
    mask = manifest["fields"].get("mask", {})
    return manifest["fields"].get("label", mask if mask.get("kind") == "mask_runs" else {})


def _starts(shapes: Any) -> Any:
    """Where each of the arrays with these shapes starts among flat values, and where the last one ends."""
    return np.concatenate([[0], shapes.prod(axis=1, dtype=np.int64).cumsum()])


def _centre(length: int, side: int) -> tuple[slice, slice]:
    """Along one axis, what torchvision's CenterCrop takes, and where it puts that."""
    if length < side:
        return slice(None), slice((side - length) // 2, (side - length) // 2 + length)
    return slice(round((length - side) / 2), round((length - side) / 2) + side), slice(None)


def _splitmix64(states: Any) -> Any:
    states = states + np.uint64(0x9E3779B97F4A7C15)
    states = (states ^ states >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    states = (states ^ states >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return states ^ states >> np.uint64(31)


def _shuffled(seed: int, epoch: int, count: int) -> Any:
    """The samples, sorted by the high bits of a random number for each."""
    key = np.zeros(1, np.uint64)
    for part in (seed, epoch, 1):
        key = _splitmix64(key + np.uint64(part % 2**64))
    numbers = _splitmix64(key + np.arange(count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    return np.argsort(numbers >> np.uint64(count.bit_length()), kind="stable")
