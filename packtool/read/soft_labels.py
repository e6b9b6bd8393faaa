"""Labels as float32 N x classes, for label smoothing and for steps that mix."""

from dataclasses import dataclass

import numpy as np

from packtool import augment
from packtool.arrays import Array, Floats, Integers
from packtool.augment.step import Step
from packtool.errors import OptionError
from packtool.pack.usual_fields import is_segmentation
from packtool.read.data import Data


@dataclass(frozen=True)
class SoftLabels:
    classes: int
    smoothing: float

    def of(self, labels: Array, partner_labels: Array, own_shares: Floats) -> Floats:
        """Labels are class numbers, or else they have a value for each class."""
        if labels.ndim == 2:  # each class is a yes or a no of its own, so smoothing draws it towards one half
            mixed: Array = labels * own_shares[:, None] + partner_labels * (1 - own_shares[:, None])
            return (mixed * (1 - self.smoothing) + self.smoothing / 2).astype(np.float32)
        soft, rows = (
            np.full((len(labels), self.classes), self.smoothing / self.classes, np.float32),
            np.arange(len(labels)),
        )
        soft[rows, labels] += (1 - self.smoothing) * own_shares
        soft[rows, partner_labels] += (1 - self.smoothing) * (1 - own_shares)
        return soft


def soft_labels_for(
    data: Data, fields: tuple[str, ...], selection: Integers | None, mixes: list[Step], smoothing: float
) -> SoftLabels:
    """Check that the labels can be mixed by these steps, and smoothed."""
    needer = type(mixes[0]).__name__ if mixes else "label_smoothing"
    if is_segmentation(data.manifest):
        remedy = "Leave it out" if mixes else "Pass it to the loss"
        raise OptionError(f"{needer} needs one label for each image, and {data} has masks. {remedy}.")
    if "label" not in fields or data.manifest.detection:
        raise OptionError(f"{needer} needs one label for each image, and the field label among the fields.")
    field, labels = data.manifest.fields["label"], data.column("label").values
    is_vector = len(field.shape) == 1 and None not in field.shape and field.dtype != "text"
    if not is_vector and (field.shape or labels.dtype.kind not in "iu"):
        raise OptionError(f"{needer} needs class numbers, or a value for each class. The labels of {data} are neither.")
    of_timm = [step for step in mixes if isinstance(step, augment.TimmMixup)]
    smoothings = {smoothing, *(step.label_smoothing for step in of_timm)} - {0}
    if len(smoothings) > 1:
        raise OptionError(
            f"The labels would be smoothed twice, by {sorted(smoothings)}. timm's Mixup has its own label_smoothing."
        )
    if is_vector and smoothings and not any(step.multi_label for step in of_timm):
        raise OptionError(
            f"The labels of {data} have a value for each class, and smoothing is for class numbers. "
            "Set label_smoothing to 0, or use TimmMixup(multi_label=True), which smooths each class towards one half."
        )
    counts = {vars(step)["num_classes"] for step in mixes} - {None}
    if len(counts) > 1 or (is_vector and counts - {field.shape[0]}):
        raise OptionError(
            f"{needer}'s num_classes differs from another step's, or from the length of the labels of {data}."
        )
    if is_vector:
        return SoftLabels(labels.shape[1], max(smoothings, default=0.0))
    classes = counts.pop() if counts else data.manifest.class_count or int(labels.max()) + 1
    _check_range(data, labels if selection is None else labels[selection], classes, needer)
    return SoftLabels(classes, max(smoothings, default=0.0))


def _check_range(data: Data, labels: Array, classes: int, needer: str) -> None:
    if labels.min() < 0:
        raise OptionError(
            f"{needer} needs every sample to have a class, and {data} has the label {labels.min()}. "
            "Leave those out with indices=."
        )
    if labels.max() >= classes:
        raise OptionError(f"{needer}'s num_classes is {classes:,}, and {data} has the label {labels.max():,}.")
