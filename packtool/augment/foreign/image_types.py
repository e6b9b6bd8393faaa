"""The types in which a foreign step or a Dataset's transform can get an image."""

import importlib
from collections.abc import Callable

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError

# Steps of torchvision and timm that take an array, or that say nothing of what the next one takes.
_FOR_ARRAYS = ("Tensor", "Image", "Numpy", "Dtype", "Lambda", "Identity", "Normalize")


def _as_pillow(image: Array) -> object:
    from PIL import Image

    return Image.fromarray(image if image.shape[2] == 3 else image[:, :, 0])


def _as_tensor(image: Array) -> object:
    try:
        import torch
    except ImportError:
        raise OptionError('image="tensor" needs PyTorch, which packtool\'s torch extra installs.') from None
    return torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1)))


def _as_tv_tensor(image: Array) -> object:
    return importlib.import_module("torchvision.tv_tensors").Image(_as_tensor(image))


IMAGE_TYPES: dict[str, Callable[[Array], object]] = {
    "array": lambda image: image,
    "pil": _as_pillow,
    "tensor": _as_tensor,
    "tv_tensor": _as_tv_tensor,
}


def image_type_of(image: object) -> str | None:
    if isinstance(image, np.ndarray):
        return "array"
    if hasattr(image, "detach"):
        return "tv_tensor" if type(image).__name__ == "Image" else "tensor"
    return "pil" if hasattr(image, "getbands") else None


def takes_no_arrays(transform: object) -> bool:
    """Whether its first step is one of torchvision's or timm's that refuses an array or, in v2, passes it by."""
    if not type(transform).__module__.startswith(("torchvision.", "timm.")):
        return False
    if hasattr(transform, "transforms"):
        return any(map(takes_no_arrays, list(transform.transforms)[:1]))
    return not type(transform).__name__.endswith(_FOR_ARRAYS)
