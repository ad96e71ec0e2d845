"""An engine for a network. Torch is imported only to compile one for the first time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import TypeVar

import numpy as np

from fewlabel.data.images.decode import UnreadableImage
from fewlabel.data.images.preprocess import PreparedImage
from fewlabel.distributed import sharded_map
from fewlabel.distributed.launcher import read_launch
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.runtime import sessions
from fewlabel.runtime.engine import CpuEngine, Engine, Outputs
from fewlabel.runtime.graph_cache import Graph
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.network import Network
from fewlabel.runtime.synthetic_images import synthetic_images

T = TypeVar("T")


def open_engine(network: Network, precision: Precision = "auto", device: str = "cpu") -> Engine:
    """Return an engine on that device. In a process group, each process runs some items."""
    engine = _local_engine(network, precision, device)
    return engine if read_launch().world_size == 1 else ShardedEngine(engine)


class ShardedEngine:
    """Gives every process all outputs, while its own engine loads and runs a part of the items."""

    def __init__(self, local: Engine) -> None:
        self._local = local

    @property
    def name(self) -> str:
        return self._local.name

    def run(
        self, items: Iterable[T], load: Callable[[T], PreparedImage], *, repeatable: bool = False
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        def outputs_of(part: Iterable[T]) -> Iterator[Outputs | UnreadableImage]:
            return (outputs for _, outputs in self._local.run(part, load, repeatable=repeatable))

        items, copies = tee(items)
        return zip(items, sharded_map(outputs_of, copies), strict=True)


def _local_engine(network: Network, precision: Precision, device: str) -> Engine:
    if device == "cpu":
        allows_int8 = bool(network.towers) and all(tower.allows_int8 for tower in network.towers)
        return CpuEngine(graph_of(network), network.preprocessing, precision, allows_int8)
    if precision == "int8":
        raise FewlabelError("int8 runs on the CPU only. Add --device cpu.")
    from fewlabel.backbones.torch_engine import TorchEngine

    return TorchEngine(network.build_module(), network.preprocessing, precision, device)


def graph_of(network: Network) -> Graph:
    """Return the network's ONNX graph from the cache, or compile it."""
    if graph := Graph.find(network.key):
        return graph
    if network.graph is not None and network.own_module is None:
        return _adopt(network.graph, network)
    log.info(f"Compiling {network.architecture.name} for the CPU.")
    from fewlabel.backbones.to_onnx import to_onnx, torch_answers

    module = network.build_module()
    onnx = network.graph or to_onnx(module, network.preprocessing)
    return Graph.keep(network.key, onnx, torch_answers(module, network.preprocessing))


def _adopt(onnx: bytes, network: Network) -> Graph:
    """Cache a saved graph. With the user's module gone, its own answers are the reference."""
    try:
        session = sessions.onnxruntime_session(onnx, streams=1)
    except Exception as error:  # ONNX Runtime's errors share no class
        raise FewlabelError("this model's graph.onnx is damaged. Copy the folder again.") from error
    answers = session(list(synthetic_images(network.preprocessing)))
    return Graph.keep(
        network.key, onnx, [np.stack(output) for output in zip(*answers, strict=True)]
    )
