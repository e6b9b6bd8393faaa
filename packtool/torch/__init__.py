"""The Reader for PyTorch: the same batches as tensors, on any device, shared among DDP's ranks."""

from packtool.extras import require_version
from packtool.torch.detection import DetectionReader
from packtool.torch.reader import Reader

__all__ = ["DetectionReader", "Reader"]
require_version("torch")
