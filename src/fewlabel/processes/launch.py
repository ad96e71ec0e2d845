"""What a launcher says of this process, in its environment."""

import os

# torchrun's names, then those of the MPIs that accelerate starts.
_RANK = ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK")
_SIZE = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_LOCAL_RANK = ("LOCAL_RANK", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK")
_LOCAL_SIZE = ("LOCAL_WORLD_SIZE", "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def is_launched() -> bool:
    """As one of several."""
    return "MASTER_ADDR" in os.environ and place()[1] > 1


def is_helper() -> bool:
    """As one of several, and not the first."""
    return is_launched() and place()[0] > 0


def place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return _setting(_RANK, 0), _setting(_SIZE, 1)


def local_place() -> tuple[int, int]:
    """The same, on this machine."""
    return _setting(_LOCAL_RANK, 0), _setting(_LOCAL_SIZE, 1)


def _setting(names: tuple[str, ...], default: int) -> int:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), default)
