"""An engine for a network. Torch is imported only to compile one for the first time."""

from functools import partial

import numpy as np

from fewlabel.backbones.shared_engine import SharedEngine
from fewlabel.devices import own_device
from fewlabel.errors import FewlabelError
from fewlabel.processes.joining import process_count
from fewlabel.progress import log
from fewlabel.runtime import sessions
from fewlabel.runtime.engine import CpuEngine, Engine
from fewlabel.runtime.graph_cache import Graph
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.network import Network
from fewlabel.runtime.synthetic_images import synthetic_images


def open_engine(
    network: Network,
    precision: Precision = "auto",
    device: str = "cpu",
) -> Engine:
    if process_count() > 1:
        return SharedEngine(partial(own_engine, network, precision, device, shared=True))
    return own_engine(network, precision, device)


def own_engine(network: Network, precision: Precision, device: str, shared: bool = False) -> Engine:
    """One that runs in this process alone. If the work is `shared`, it takes the process's card."""
    if device == "cpu":
        return CpuEngine(graph_of(network), network.preprocessing, precision)
    if precision == "int8":
        raise FewlabelError("int8 runs on the CPU only. Add --device cpu.")
    from fewlabel.backbones.torch_engine import TorchEngine

    return TorchEngine(
        network.build_module(), network.preprocessing, precision, own_device(device, shared)
    )


def graph_of(network: Network) -> Graph:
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
    """With the user's module gone, the graph that was checked against it is the reference."""
    try:
        session = sessions.onnxruntime_session(onnx, streams=1)
    except Exception as error:  # ONNX Runtime's errors share no class
        raise FewlabelError("this model's graph.onnx is damaged. Copy the folder again.") from error
    answers = session(list(synthetic_images(network.preprocessing)))
    return Graph.keep(
        network.key, onnx, [np.stack(output) for output in zip(*answers, strict=True)]
    )
