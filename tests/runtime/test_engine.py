import numpy as np
import onnx
import pytest
from made_up import SmallNet
from onnxruntime import quantization

from fewlabel import FewlabelError
from fewlabel.backbones.engines import open_engine
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.runtime import sessions


def test_an_error_that_passes_is_not_remembered(tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("could not start a thread")

    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    network = load_backbone(BackboneRequest(SmallNet(), size=32))
    with monkeypatch.context() as patch:
        patch.setattr(sessions, "openvino_session", fail)
        patch.setattr(sessions, "onnxruntime_session", fail)
        with pytest.raises(FewlabelError, match="could not start a thread"):
            _ = open_engine(network, "float32").name
    best = "openvino" if sessions.has_openvino() else "onnxruntime"
    assert open_engine(network, "float32").name == f"{best} float32"


def test_int8_products_do_not_overflow(tmp_path):
    """The largest inputs and weights overflow 16 bits, in which a CPU without VNNI may add."""
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]>'
        "sums (float[1, 1, 1, 64] images) => (float[1, 1, 1, 16] y) { y = MatMul(images, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((64, 16), "f"), "w"))
    quantization.quantize_dynamic(model, tmp_path / "int8.onnx", per_channel=True)
    session = sessions.onnxruntime_session(tmp_path / "int8.onnx", streams=1)
    assert session([np.ones((1, 1, 64))])[0][0] == pytest.approx(64, rel=0.01)
