"""Dropping half of a transformer's patches once attention has spread what they know.

The pattern is fixed. Merging by similarity was no more accurate, and its choices flip with the
last digits, so that engines and exports would disagree.
"""

from typing import Any

import torch
from torch import Tensor, nn


class PruningBlock(nn.Module):
    """A block of timm's that keeps a checkerboard of the patches after its attention."""

    kept: Tensor

    def __init__(self, block: Any, grid: tuple[int, int], prefix_tokens: int) -> None:
        super().__init__()
        self.norm1, self.attn, self.ls1 = block.norm1, block.attn, block.ls1
        self.norm2, self.mlp, self.ls2 = block.norm2, block.mlp, block.ls2
        is_kept = (torch.arange(grid[0])[:, None] + torch.arange(grid[1])) % 2 == 0
        patches = prefix_tokens + is_kept.flatten().nonzero()[:, 0]
        kept = torch.cat([torch.arange(prefix_tokens), patches])
        self.register_buffer("kept", kept, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.ls1(self.attn(self.norm1(tokens)))
        tokens = tokens.index_select(1, self.kept)
        return tokens + self.ls2(self.mlp(self.norm2(tokens)))


def prune_patches(net: Any, block: int) -> None:
    """Make that block of a `VisionTransformer` prune. The state dict keeps its names."""
    grid = net.patch_embed.grid_size
    net.blocks[block] = PruningBlock(net.blocks[block], grid, net.num_prefix_tokens)
