"""From the raw map of a detection head to boxes and scores."""

import torch
from torch import Tensor

from fewlabel.darknet.layers import Head


def decode_head(raw: Tensor, head: Head, input_size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Decode (N, A * (5 + C), H, W) to corners (N, A*H*W, 4) and scores (N, A*H*W, C).

    Corners are x1, y1, x2, y2 as fractions of the input. `input_size` is the cfg's width and
    height; a map from an image of another size is taken to have the same stride.
    """
    height, width = raw.shape[2:]
    anchors = len(head.anchors)
    # Cells stay on the last axis until the end, so that each step runs over long rows.
    cells = raw.float().reshape(-1, anchors, 5 + head.classes, height * width)
    xy, wh, objectness, classes = cells.split([2, 2, 1, head.classes], dim=2)
    if head.new_coords:  # the convolution before the head has applied the sigmoid
        wh = 4 * wh * wh
    else:
        xy, wh, objectness = xy.sigmoid(), wh.exp(), objectness.sigmoid()
        classes = classes.softmax(2) if head.class_softmax else classes.sigmoid()

    # Constants are built from plain numbers, so that an exported graph holds them ready made.
    shift = (head.scale_xy - 1) / 2
    columns = [(column - shift) / width for column in range(width)] * height
    rows = [(row - shift) / height for row in range(height) for _ in range(width)]
    reach = [[head.scale_xy / width], [head.scale_xy / height]]
    stride_x, stride_y = input_size[0] / head.shape.width, input_size[1] / head.shape.height
    across, down = (width, height) if head.is_region else (width * stride_x, height * stride_y)
    half_anchors = [[[w / across / 2], [h / down / 2]] for w, h in head.anchors]

    centres = xy * cells.new_tensor(reach) + cells.new_tensor([columns, rows])
    halves = wh * cells.new_tensor(half_anchors)
    corners = torch.cat([centres - halves, centres + halves], dim=2)
    return _by_box(corners), _by_box(objectness * classes)


def _by_box(values: Tensor) -> Tensor:
    """Reshape (N, A, V, cells) to (N, A * cells, V)."""
    _, anchors, count, cells = values.shape
    return values.transpose(2, 3).reshape(-1, anchors * cells, count)
