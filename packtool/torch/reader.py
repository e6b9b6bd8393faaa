"""packtool.torch.Reader: packtool.Reader with PyTorch's backend."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.utils.data

from packtool.errors import one_of
from packtool.read import reader
from packtool.read.crops import dtype_name
from packtool.read.transform import scale_and_bias_for
from packtool.storage import PathLike
from packtool.torch import callers, gathering
from packtool.torch.backend import TorchBackend


class Reader(reader.Reader, torch.utils.data.IterableDataset[Any]):
    """packtool.Reader, giving tensors. It takes all of that one's arguments, and `dtype` may also be bfloat16.

    A shuffled Reader is split among the ranks of torch.distributed; an unshuffled one only with `distributed=True`.
    `resident=True` keeps the whole pack on `device`. docs/pytorch.md has the details.
    """

    batch_sampler = None  # Lightning expects this of whatever has a `sampler`
    _backend: TorchBackend

    def __init__(
        self,
        path: PathLike | Sequence[PathLike],
        batch_size: int,
        *,
        device: torch.device | str | int | None = None,
        memory_format: torch.memory_format | None = None,
        resident: bool = False,
        distributed: bool | None = None,
        **options: Any,
    ) -> None:
        dtype = dtype_name(options.pop("dtype", "float32"))
        one_of("dtype", dtype, ("float32", "float16", "uint8", "bfloat16"))
        # NumPy has no bfloat16. The backend asks the kernel for it, in place of the other half-size float.
        super().__init__(path, batch_size, dtype="float16" if dtype == "bfloat16" else dtype, **options)
        self._backend = TorchBackend(self._settings, dtype, device, memory_format, resident, distributed)
        self._backend.check_steps(options.get("augment"), options.get("views"))

    @property
    def sampler(self) -> "Reader":
        """The Reader itself, so that `loader.sampler.set_epoch(epoch)` in scripts and in Lightning reaches it."""
        return self

    def __iter__(self) -> Iterator[Any]:
        wrappers, ranks = callers.wrappers(), self._ranks()
        is_stated = self._backend.distributed is not None or self._settings.ranks is not None
        callers.check_wrappers(wrappers, ranks, is_stated, self._warned)
        is_prepared = callers.is_in(wrappers, "packtool.accelerate") or callers.is_in(
            wrappers, "accelerate.data_loader"
        )
        if gathering.accelerate_has_ranks() and not is_prepared:
            return gathering.watched(super().__iter__(), self._settings, ranks)
        return super().__iter__()

    def set_epoch(self, epoch: int) -> None:
        callers.hand_over_lightnings_state(callers.wrappers())
        super().set_epoch(epoch)

    def set_augment(self, steps: Any = None, *, views: Sequence[Any] | None = None) -> None:
        self._backend.check_steps(steps, views)
        super().set_augment(steps, views=views)

    def normalize(self, images: Any) -> Any:
        """uint8 images in this Reader's layout and on any device, as the float32 that it would have given for them."""
        if isinstance(images, list):
            return [self.normalize(image) for image in images]
        if not isinstance(images, torch.Tensor):
            return super().normalize(images)
        scale, bias = torch.from_numpy(scale_and_bias_for(images, self._settings.spec.format)).to(images.device)
        return (images * scale).add_(bias)

    def close(self) -> None:
        super().close()
        self._backend.close()
