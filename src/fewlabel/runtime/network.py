"""A network as plain data: enough to find its compiled graph, or to build it in torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np

from fewlabel.cache import digest
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.runtime.manifest import Architecture, Tower

Tensors = Mapping[str, np.ndarray]

_NOT_IN_GRAPH = {"towers": {"__all__": {"allows_int8"}}}


@dataclass(frozen=True, eq=False)
class Network:
    """From (N, H, W, 3) RGB in 0..255 to features, probabilities, or boxes and scores."""

    architecture: Architecture
    preprocessing: Preprocessing
    tensors: Tensors = field(repr=False)
    # The user's own module cannot be rebuilt from a name, so its ONNX graph travels with it.
    graph: bytes | None = field(default=None, repr=False)
    own_module: Any = field(default=None, repr=False)

    @property
    def towers(self) -> tuple[Tower, ...]:
        """Return the backbones, of which a whole Darknet network has none."""
        return self.architecture.backbones

    @property
    def width(self) -> int:
        """Return the number of features."""
        return sum(sum(tower.widths) for tower in self.towers)

    def build_module(self) -> Any:
        """Return a new torch module with these weights, in evaluation mode."""
        return resolve_name(self.architecture.builder)(self).eval()

    @cached_property
    def key(self) -> str:
        """Return a digest of all that decides what the graph computes."""
        parts: list[str | bytes | memoryview] = [
            self.architecture.model_dump_json(exclude_defaults=True, exclude=_NOT_IN_GRAPH),
            self.preprocessing.model_dump_json(include={"width", "height", "mean", "std"}),
            self.graph or b"",
        ]
        for name, tensor in sorted(self.tensors.items()):
            parts += [f"{name} {tensor.shape}", tensor.reshape(-1).view(np.uint8).data]
        return digest(*parts)


def under(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries whose names start with `prefix`, without it."""
    return {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries with `prefix` before each name."""
    return {prefix + name: tensor for name, tensor in tensors.items()}
