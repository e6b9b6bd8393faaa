"""Which share of the data a process reads, where a DeviceMesh also shares out one model's layers."""

from torch.distributed.device_mesh import DeviceMesh

from packtool.errors import OptionError
from packtool.machine import Ranks

_OF_DATA = ("dp", "ddp", "fsdp", "hsdp", "data", "batch", "replicate", "shard")  # the first word of a dimension's name
_OF_A_MODEL = ("tp", "cp", "sp", "pp", "tensor", "context", "sequence", "pipeline", "model")


def data_ranks(mesh: DeviceMesh, also_of_data: tuple[str, ...] = ()) -> Ranks:
    """Processes that differ only along a model's dimensions get the same share."""
    if not isinstance(mesh, DeviceMesh) or (coordinates := mesh.get_coordinate()) is None:
        raise OptionError(f"device_mesh must be a DeviceMesh that this process is in, not {mesh!r}.")
    rank, world_size = 0, 1
    for name, coordinate, size in zip(mesh.mesh_dim_names or ("",) * mesh.ndim, coordinates, mesh.shape, strict=True):
        word = name.lower().partition("_")[0]
        if word in _OF_DATA + also_of_data:
            rank, world_size = rank * size + coordinate, world_size * size
        elif word not in _OF_A_MODEL:
            raise OptionError(
                f"The name {name!r} does not say whether that dimension of the mesh shares out data, as dp does, or a "
                "model, as tp, cp and pp do. Name it so, or pass the data's rank= and world_size=."
            )
    return Ranks(rank, world_size)
