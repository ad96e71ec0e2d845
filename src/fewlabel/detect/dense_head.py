"""The default detector's head: it joins a backbone's maps, and each cell proposes one box."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_PRIOR = 0.01  # the confidence of an untrained cell


def _convolution(inputs: int, outputs: int, size: int, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (size // 2)
    convolution = nn.Conv2d(inputs, outputs, size, 1, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    return (
        maps if tuple(maps.shape[2:]) == tuple(size) else functional.interpolate(maps, tuple(size))
    )


class DenseHead(nn.Module):
    """Maps, the finest first, to (N, classes + 4, rows, columns) on one `grid`."""

    def __init__(
        self,
        channels: Sequence[int],
        classes: int,
        grid: tuple[int, int],
        width: int = 64,
        drop: float = 0.0,
    ) -> None:
        super().__init__()
        self.grid, self.drop = grid, drop
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, width, 1, bias=False), nn.BatchNorm2d(width))
            for count in channels
        )
        # Coarse maps are cheap to convolve, and that is how a cell sees a large object whole.
        self.mixers = nn.ModuleList(_convolution(width, width, 3) for _ in channels)
        self.refine = _convolution(width, width, 3)
        self.output = nn.Conv2d(width, classes + 4, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        bias = [math.log(_PRIOR)] * classes + [1.0] * 4
        self.output.bias = nn.Parameter(torch.tensor(bias))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        joined = None
        for level in reversed(range(len(maps))):
            own = self.laterals[level](functional.dropout2d(maps[level], self.drop, self.training))
            own = _resized(own, self.grid) if level == 0 else own
            own = own if joined is None else own + _resized(joined, own.shape[2:])
            joined = self.mixers[level](own.relu())
        return self.output(joined + self.refine(joined))


def cell_centres(grid: tuple[int, int]) -> Tensor:
    """(2, rows * columns): x and y, in cells."""
    rows, columns = (torch.arange(count) + 0.5 for count in grid)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)


def split_output(output: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The head's output as boxes (N, cells, 4) in cells, and logits (N, cells, classes)."""
    cells = output.flatten(2).float()
    logits, reaches = cells[:, :-4], cells[:, -4:].clamp(max=7).exp()
    boxes = torch.cat([centres - reaches[:, :2], centres + reaches[:, 2:]], dim=1)
    return boxes.transpose(1, 2), logits.transpose(1, 2)
