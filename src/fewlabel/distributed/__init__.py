"""Several processes, as `torchrun` or `accelerate launch` starts them.

Inside `process_group()`, every process runs the same code and must take the same branches. Engines,
the training loop and the budget's clock see to that for their users. Anything else that writes a
file, or depends on a cache or on the machine, goes through `on_rank_zero`. Outside a group and on
other threads, each function here acts as for one process, and imports no torch.
"""

from fewlabel.distributed.collectives import (
    all_gather,
    broadcast,
    from_rank_zero,
    on_rank_zero,
    process_group,
    rank,
    shard,
    sharded_map,
    single_process,
    world_size,
)

__all__ = [
    "all_gather",
    "broadcast",
    "from_rank_zero",
    "on_rank_zero",
    "process_group",
    "rank",
    "shard",
    "sharded_map",
    "single_process",
    "world_size",
]
