"""Linear layers in int8, with smoothed channels and a scale for each token.

The smoothing is that of SmoothQuant (Xiao et al., 2023). The calibration images only balance the
channels: each token is scaled by its own range, so no image is clipped, however unlike them it is.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fewlabel.runtime.onnx_nodes import add_node
from fewlabel.runtime.sessions import onnxruntime_session

_SMOOTHING = 0.65  # how much of the channels' imbalance moves from the inputs to the weights
_FEWEST_TOKENS = 16  # a layer that sees fewer costs little
_MOST_TOKENS = 256  # of each calibration image


def smooth_quantize(path: Path, images: Sequence[np.ndarray]) -> bytes:
    """Return the graph with its linear layers in int8, calibrated on (H, W, 3) images."""
    model = onnx.load(path)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    layers = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    inputs = _values(model, list(dict.fromkeys(layer.input[0] for layer in layers)), images)
    suited = {
        layer.output[0]
        for layer in layers
        if (x := inputs[layer.input[0]][0]).ndim in (2, 3) and x[..., 0].size >= _FEWEST_TOKENS
    }
    nodes = list(graph.node)
    del graph.node[:]
    for node in nodes:
        if node.output[0] in suited:
            weight = numpy_helper.to_array(weights[node.input[1]])
            _append_layer(graph, node, weight, inputs[node.input[0]])
        else:
            graph.node.append(node)
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if (name := graph.initializer[index].name) in weights and name not in used:
            del graph.initializer[index]
    return model.SerializeToString()


def _values(
    model: onnx.ModelProto, names: list[str], images: Sequence[np.ndarray]
) -> dict[str, tuple[np.ndarray, ...]]:
    """Return what each of the named values is for each image, without the batch axis."""
    outputs = model.graph.output
    own = len(outputs)
    outputs.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime_session(model.SerializeToString(), streams=1)
    del outputs[own:]
    return dict(zip(names, list(zip(*session(images), strict=True))[own:], strict=True))


def _append_layer(
    graph: onnx.GraphProto, layer: onnx.NodeProto, weight: np.ndarray, seen: Sequence[np.ndarray]
) -> None:
    """Append the nodes that stand for `layer`, whose (in, out) `weight` met the inputs `seen`."""
    step = partial(add_node, graph)
    flat = (each.reshape(-1, len(weight)) for each in seen)
    tokens = np.concatenate([each[:: 1 + len(each) // (_MOST_TOKENS + 2)] for each in flat])
    centre = tokens.mean(0)
    divisors = _channel_divisors(tokens - centre, weight)
    zero = _zero_point((tokens - centre) / divisors)
    integers, scales = int8_weights(weight * divisors[:, None])

    x = step("Reshape", layer.input[0], [0, -1, len(weight)])
    x = step("Add", step("Mul", x, 1 / divisors), -centre / divisors)
    above = step("Mul", step("ReduceMax", x, [-1]), np.float32(1 / (255 - zero)))
    below = step("Mul", step("ReduceMin", x, [-1]), np.float32(-1 / zero))
    token_scale = step("Max", step("Max", above, below), np.float32(1e-12))
    x = step("Mul", x, step("Div", np.float32(1), token_scale))

    # OpenVINO has a fast int8 kernel for AVX2 only as a convolution.
    x = step("Transpose", step("Unsqueeze", x, [1]), perm=[0, 3, 1, 2])
    grid = np.float32(1), np.uint8(zero)
    x = step("DequantizeLinear", step("QuantizeLinear", x, *grid), *grid)
    y = step("Conv", x, step("DequantizeLinear", integers.T[:, :, None, None], scales, axis=0))
    y = step("Transpose", y, perm=[0, 2, 3, 1])
    y = step("Mul", step("Squeeze", y, [1]), token_scale)
    y = step("Add", y, centre @ weight)
    step("Reshape", y, [0, *seen[0].shape[:-1], -1], output=layer.output[0])


def _channel_divisors(tokens: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return what to divide each channel of centred (N, in) tokens by, so that none dominates."""
    squares = np.square(tokens)
    squares /= squares.max(1, keepdims=True) + 1e-30
    peaks = np.square(squares).mean(0) ** 0.25  # steadier than the maximum of so few images
    norms = np.linalg.norm(weight, axis=1)
    peaks, norms = (each + 0.1 * np.median(each) + 1e-12 for each in (peaks, norms))
    return (peaks**_SMOOTHING / norms ** (1 - _SMOOTHING)).astype(np.float32)


def _zero_point(tokens: np.ndarray) -> int:
    """Return the byte that stands for 0. After a GELU, few are needed for what lies below it."""
    low, high = tokens.min(1), tokens.max(1)
    return int(np.clip(255 * np.median(-low / (high - low + 1e-30)), 16, 239))


def int8_weights(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round (in, out) weights to int8, and return them with each output's scale.

    A CPU without VNNI adds the products of two neighbouring inputs in 16 bits. That cannot
    overflow while their weights add up to 128 at most, which costs less than 7-bit weights would.
    """
    pairs = np.add.reduceat(weight, np.arange(0, len(weight), 2))
    largest = np.maximum(abs(weight).max(0), abs(pairs).max(0))
    scales = np.where(largest > 0, largest / 127, 1).astype(np.float32)
    return np.rint(weight / scales).astype(np.int8), scales
