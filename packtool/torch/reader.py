"""packtool.torch.Reader: packtool.Reader with PyTorch's backend."""

from __future__ import annotations  # help() then shows them as they are written

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
import torch.utils.data
from torch.distributed.device_mesh import DeviceMesh

from packtool.errors import OptionError
from packtool.machine import Ranks
from packtool.pack import IMAGE
from packtool.read import reader
from packtool.read.levels import scale_and_bias_for
from packtool.read.schedule import schedule_of
from packtool.read.settings import Batch
from packtool.storage import PathLike
from packtool.torch import running_loader
from packtool.torch.backend import TorchBackend
from packtool.torch.mesh import data_ranks

Subclass = TypeVar("Subclass", bound=type)


def shows_options_of(base: type, but_for: Collection[str] = (), **defaults: object) -> Callable[[Subclass], Subclass]:
    """For a class that passes `**options` on: `help` and editors then list and describe each of them.

    `defaults` are those that the class changes.
    """

    def show(subclass: Subclass) -> Subclass:
        *own, _ = inspect.signature(vars(subclass)["__init__"]).parameters.values()
        inherited = inspect.signature(vars(base)["__init__"]).parameters.values()
        options = [each for each in inherited if each.kind == each.KEYWORD_ONLY and each.name not in but_for]
        options = [each.replace(default=defaults.get(each.name, each.default)) for each in options]
        vars(subclass)["__init__"].__signature__ = inspect.Signature([*own, *options], return_annotation=None)
        lines = (inspect.getdoc(base) or "").partition("Args:\n")[2].splitlines()
        described = [line for line in lines if line.strip().partition(":")[0] not in but_for]
        subclass.__doc__ = "\n".join([inspect.getdoc(subclass) or "", *described])
        return subclass

    return show


@shows_options_of(reader.Reader)
class Reader(reader.Reader, torch.utils.data.IterableDataset[Batch]):
    """`packtool.Reader`, giving tensors without a copy. `dtype` may also be `torch.bfloat16`.

    Its seed is drawn from torch's generator. Building one does not start CUDA, so it is safe before a fork. In a
    DataLoader's workers it is refused, and a DataLoader with a batch size would stack its batches. torchdata's
    `StatefulDataLoader(reader, batch_size=None)` keeps its state.

    Args:
        device: where batches are given. uint8 goes from pinned buffers over a side stream, and is normalised there;
            with steps that erase or mix, `dtype` is what is sent. All work on a device, `transform` too, is done in the
            caller's thread, as MPS and CUDA graphs need. `"cuda"` is the current device at the start of each loop.
        memory_format: `torch.channels_last` stores NCHW tensors in that order.
        resident: keep a small pack of one size on `device`, and crop and flip there, within 2 levels of the kernel. It
            takes no other steps, views or roles.
        device_mesh: processes that share one model's layers get the same batches. The `DeviceMesh`'s dimensions need
            names that begin with `dp`, `fsdp`, `data`, `replicate` or `shard` for the data, and `tp`, `cp`, `sp` or
            `pp` for a model.
    """

    batch_sampler = None  # Lightning expects this of whatever has a `sampler`
    _has_told_the_whole_length = False

    def __init__(
        self,
        path: PathLike | Sequence[PathLike | Mapping[str, Any]],
        batch_size: int | None = None,
        *,
        device: torch.device | str | int | None = None,
        memory_format: torch.memory_format | None = None,
        resident: bool = False,
        device_mesh: DeviceMesh | None = None,
        **options: Any,
    ) -> None:
        if device_mesh is not None:
            if options.get("rank") is not None or options.get("distributed") is False:
                raise OptionError(
                    "device_mesh says which share to read, so it can't go with rank= or distributed=False."
                )
            options |= data_ranks(device_mesh)._asdict()
        self._backend = TorchBackend(device, memory_format, bool(resident))
        super().__init__(path, batch_size, **options)

    def __len__(self) -> int:
        """The batches that this rank gets in a full epoch. Until Accelerate has prepared it, those of all the ranks."""
        if self._sharing.is_stated or self._batch_sampler or running_loader.accelerates_processes() == 1:
            return super().__len__()
        self._has_told_the_whole_length = True
        return schedule_of(self._settings, 0, 0, 0, Ranks()).batches

    def __iter__(self) -> Iterator[Batch]:
        if torch.utils.data.get_worker_info() is not None:
            raise OptionError(
                "A Reader in a DataLoader's workers would give every batch once for each worker. It has threads of "
                "its own: loop over it directly, or give the DataLoader a packtool.Dataset."
            )
        order, batches = self._settings.order, super().__iter__()
        is_shared_unasked = self._is_shared_unasked and not self._sharing.is_stated
        if self._sharing.of_framework or running_loader.is_in_accelerates_loader(self, is_shared_unasked):
            return batches
        if running_loader.accelerates_processes() > 1 and not order.shuffle:
            return running_loader.watched(self, batches, self._settings.data.digest + order.fingerprint)
        return _only_a_peek(batches) if is_shared_unasked and self._has_told_the_whole_length else batches

    def normalize(self, images: Any, role: str = IMAGE) -> Any:
        """uint8 images in this Reader's layout and on any device, as the float32 that it would have given for them."""
        if isinstance(images, list):
            return [self.normalize(image, role) for image in images]
        if not isinstance(images, torch.Tensor):
            return super().normalize(images, role)
        scale, bias = torch.from_numpy(scale_and_bias_for(images, self._normalising_format(role))).to(images.device)
        return (images * scale).add_(bias)


def _only_a_peek(batches: Iterator[Batch]) -> Iterator[Batch]:
    yield next(batches)
    raise OptionError(
        "Under Accelerate, this Reader's len() has counted the batches of all the processes, as a DataLoader's does "
        f"until it is prepared, and the loop would give one process's. Write {running_loader.PREPARE}, since "
        "accelerator.prepare passes a Reader by. Or pass distributed=True, and len() counts one process's."
    )
