"""From a torch module to an ONNX graph with a dynamic batch."""

import io
import logging
import warnings

import numpy as np
import torch
from torch import nn

from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.errors import FewlabelError
from fewlabel.runtime.graph_cache import INPUT
from fewlabel.runtime.synthetic_images import synthetic_images

_OPSET = 20  # the first with GELU as one operator


def to_onnx(module: nn.Module, preprocessing: Preprocessing) -> bytes:
    """Export a module that takes (N, H, W, 3) pixels, and return the ONNX file."""
    outputs = getattr(module, "output_names", ["features"])
    pair = torch.zeros(2, preprocessing.height, preprocessing.width, 3)
    names = {"input_names": [INPUT], "output_names": list(outputs), "opset_version": _OPSET}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:  # tracing takes a quarter of the time, but knows fewer operators
            torch._C._jit_set_onnx_log_enabled(False)
            file = io.BytesIO()
            axes = {name: {0: "batch"} for name in (INPUT, *outputs)}
            torch.onnx.export(module, (pair[:1],), file, dynamo=False, dynamic_axes=axes, **names)  # type: ignore[arg-type]
            return file.getvalue()
        except Exception:
            logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        try:
            shapes = ({0: torch.export.Dim("batch")},)
            program = torch.onnx.export(
                module,
                (pair,),
                dynamo=True,
                dynamic_shapes=shapes,
                verbose=False,
                **names,  # type: ignore[arg-type]
            )
            assert program is not None
            proto = program.model_proto
            for node in proto.graph.node:  # stack traces, which hold this machine's paths
                del node.metadata_props[:]
            return proto.SerializeToString()
        except Exception as error:
            cause = str(error.__cause__ or error).splitlines()[0]
            raise FewlabelError(f"this network cannot be turned into ONNX: {cause}") from error


def torch_answers(module: nn.Module, preprocessing: Preprocessing) -> list[np.ndarray]:
    """Return each of the module's outputs for the synthetic images."""
    with torch.no_grad():
        outputs = module(torch.from_numpy(synthetic_images(preprocessing)))
    return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]
