"""The Reader for PyTorch: the same batches as tensors, on any device, shared among DDP's ranks."""

from packtool.torch.detection import DetectionReader
from packtool.torch.reader import Reader

__all__ = ["DetectionReader", "Reader"]
