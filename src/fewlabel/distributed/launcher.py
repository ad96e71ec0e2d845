"""What a launcher says of this process, in its environment."""

import os
from typing import NamedTuple

# torchrun's names, then those of the MPIs that accelerate starts.
_RANK = ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK")
_SIZE = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_LOCAL_RANK = ("LOCAL_RANK", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK")
_LOCAL_SIZE = ("LOCAL_WORLD_SIZE", "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


class Launch(NamedTuple):
    """This process's place among all that were started, and among those of its machine."""

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1


def read_launch() -> Launch:
    """Read the launcher's variables. Without a launcher, this is rank 0 of 1."""
    if "MASTER_ADDR" not in os.environ or (size := _setting(_SIZE, 1)) < 2:
        return Launch()
    return Launch(_setting(_RANK, 0), size, _setting(_LOCAL_RANK, 0), _setting(_LOCAL_SIZE, 1))


def _setting(names: tuple[str, ...], default: int) -> int:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), default)
