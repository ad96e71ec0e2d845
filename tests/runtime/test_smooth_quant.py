import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import python

from fewlabel.runtime import sessions
from fewlabel.runtime.smooth_quant import int8_weights, smooth_quantize

needs_kernels = pytest.mark.skipif(not sessions.has_fast_int8(), reason="needs OpenVINO on x86")


def quantized_layer(weight, calibration, folder):
    """Write an int8 graph that multiplies (1, 4, 8, in) tokens by `weight`."""
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]>'
        f"layer (float[N, 4, 8, {len(weight)}] images) => (float[N, 4, 8, M] y)"
        "{ y = MatMul(images, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype("f"), "w"))
    onnx.save(model, folder / "float.onnx")
    (folder / "int8.onnx").write_bytes(smooth_quantize(folder / "float.onnx", calibration))
    assert "Conv" in {node.op_type for node in onnx.load(folder / "int8.onnx").graph.node}
    return folder / "int8.onnx"


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(0, 99), st.floats(-3, 3))
def test_no_pair_of_weights_can_overflow_16_bits(inputs, seed, offset):
    weight = np.random.default_rng(seed).normal(offset, size=(inputs, 6)).astype("f")
    weight[:, 0] = 0
    integers, scales = int8_weights(weight)
    assert (abs(integers * scales - weight) <= 0.501 * scales).all()
    padded = np.vstack([integers, np.zeros((inputs % 2, 6))])
    for worst in (np.maximum(padded, 0), np.minimum(padded, 0)):
        assert abs(255 * (worst[0::2] + worst[1::2])).max() < 2**15


@needs_kernels
def test_loud_channels_and_tokens_unlike_the_calibration_keep_their_precision(tmp_path):
    random = np.random.default_rng(0)
    loudness = np.where(np.arange(64) % 16, 1, 100)
    weight = random.normal(size=(64, 32)) / loudness[:, None]
    *calibration, tokens = random.normal(size=(6, 4, 8, 64)) * loudness
    tokens[0] *= 1000
    session = sessions.openvino_session(quantized_layer(weight, calibration, tmp_path), 1, 1, False)
    expected = tokens @ weight
    errors = np.linalg.norm(session([tokens])[0][0] - expected, axis=-1)
    assert (errors < 0.04 * np.linalg.norm(expected, axis=-1)).all()


@needs_kernels
def test_the_largest_products_are_right_without_vnni(tmp_path, monkeypatch):
    calibration = np.random.default_rng(0).normal(size=(20, 4, 8, 64))
    path = quantized_layer(np.ones((64, 16)), calibration, tmp_path)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    printed = python(
        "import numpy, pathlib; from fewlabel.runtime.sessions import openvino_session;"
        f"run = openvino_session(pathlib.Path({str(path)!r}), 1, 1, False);"
        "print(run([numpy.full((4, 8, 64), 9)])[0][0].mean())"
    )
    assert float(printed) == pytest.approx(9 * 64, rel=0.02)
