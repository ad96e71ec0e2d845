"""An engine for a network. Torch is imported only to compile one for the first time."""

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.runtime import sessions
from fewlabel.runtime.engine import CpuEngine, Engine
from fewlabel.runtime.graphs import Graph
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.network import Network
from fewlabel.runtime.samples import sample_pictures


def open_engine(network: Network, precision: Precision = "auto", device: str = "cpu") -> Engine:
    if device == "cpu":
        return CpuEngine(graph_of(network), network.preprocessing, precision)
    if precision == "int8":
        raise FewlabelError("int8 runs on the CPU only. Add --device cpu.")
    from fewlabel.backbones.torch_engine import TorchEngine

    return TorchEngine(network, precision, device)


def graph_of(network: Network) -> Graph:
    if graph := Graph.find(network.key):
        return graph
    if network.graph is not None and network.own_module is None:
        return _adopt(network.graph, network)
    log.info(f"Compiling {network.architecture.name} for the CPU, once.")
    from fewlabel.backbones.modules import build_module, output_names
    from fewlabel.backbones.to_onnx import to_onnx, torch_answers

    module = build_module(network)
    onnx = network.graph or to_onnx(module, network.preprocessing, output_names(module))
    return Graph.keep(network.key, onnx, torch_answers(module, network.preprocessing))


def _adopt(onnx: bytes, network: Network) -> Graph:
    """With the user's module gone, the graph that was checked against it is the reference."""
    session = sessions.onnxruntime_session(onnx, streams=1)
    answers = [session(picture)[0] for picture in sample_pictures(network.preprocessing)]
    return Graph.keep(network.key, onnx, [np.stack(answers)])
