import json
from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import COLOURS, SmallNet, picture, python, write_classes
from PIL import Image
from sklearn.linear_model import Ridge

import fewlabel
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.data.images.preprocess import prepare
from fewlabel.errors import FewlabelError
from fewlabel.probing import mimic
from fewlabel.probing.feature_weighting import Weighting
from fewlabel.runtime.head import softmax
from fewlabel.tasks.classify.methods import light_model

OWN = {"backbone": SmallNet(), "size": 32}
BLUE, GREEN, _ = map(np.array, COLOURS.values())


def blend(share, seed):
    return picture(tuple(int(v) for v in (1 - share) * BLUE + share * GREEN), seed)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Labels, a pool, and test images of which some lie between two classes."""
    folder = tmp_path_factory.mktemp("cascade")
    write_classes(folder / "train", 8)
    write_classes(folder / "test", 5, first_seed=100)
    for number in range(12):
        blend(0.35 + number / 40, number).save(folder / f"test/blue/blend{number}.png")
    (folder / "unlabeled").mkdir()
    for number in range(90):
        picture([*COLOURS.values()][number % 3], 500 + number).save(
            folder / f"unlabeled/{number}.png"
        )
    return folder


@pytest.fixture(scope="module")
def random_mobilenet():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            light_model, "load_backbone", lambda r: load_backbone(replace(r, pretrained=False))
        )
        patch.setattr(light_model, "_may_cascade", lambda run: True)
        patch.setattr(light_model, "_FEWEST_IMAGES", 50)
        patch.setattr(light_model, "_LEAST_SAVING", 0)
        yield


@pytest.fixture(scope="module")
def trained(data, random_mobilenet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "model"
    return fewlabel.train(data, folder, **OWN), folder


@pytest.fixture(scope="module")
def files(data):
    return sorted((data / "test").glob("*/*"))


def test_each_image_gets_the_light_answer_if_that_is_sure_and_else_the_full_one(trained, files):
    cascade = fewlabel.load(trained[1])
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    images = [*files, files[0].with_name("missing.png"), Image.fromarray(noise)] * 5
    light = fewlabel.Predictor(cascade.model.light_model).predict(images)
    full = fewlabel.Predictor(replace(cascade.model, light_model=None)).predict(images)
    assert 0.2 < np.mean([bool(answer.unsure) for answer in light]) < 0.8
    for answer, first, second in zip(cascade.predict(images), light, full, strict=True):
        expected = second if first.unsure else first
        assert (answer.path, answer.label) == (expected.path, expected.label)
        assert (answer.unsure, answer.error) == (expected.unsure, expected.error)
        assert answer.confidence == pytest.approx(expected.confidence, abs=1e-4)
    assert answer.unsure  # of the noise


def test_the_score_and_evaluate_are_those_of_predict(trained, data, files):
    result, folder = trained
    answers = fewlabel.load(folder).predict(files)
    accuracy = np.mean([answer.label == answer.path.parent.name for answer in answers])
    assert result.metrics.accuracy == fewlabel.evaluate(folder, data).accuracy == accuracy
    assert "a light model" in result.summary(folder)


def test_the_onnx_file_gives_the_answers_of_predict(trained, files, tmp_path):
    predictor = fewlabel.load(trained[1], precision="float32")
    fewlabel.export(predictor, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    pixels = [prepare(file, predictor.manifest.preprocessing).pixels for file in files]
    found, unsure = session.run(None, {session.get_inputs()[0].name: np.array(pixels, np.float32)})
    expected = predictor.predict(files)
    np.testing.assert_allclose(found, [answer.probabilities for answer in expected], atol=1e-3)
    assert unsure.tolist() == [answer.unsure for answer in expected]


def test_opencv_runs_the_file(trained, files, tmp_path):
    predictor = fewlabel.load(trained[1], precision="float32")
    fewlabel.export(predictor, tmp_path / "model.onnx", channels_first=True)
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "model.onnx"))
    for answer in predictor.predict(files):
        pixels = prepare(answer.path, predictor.manifest.preprocessing).pixels
        net.setInput(cv2.dnn.blobFromImage(pixels))
        found, unsure = net.forward(["probabilities", "unsure"])
        np.testing.assert_allclose(found[0], answer.probabilities, atol=1e-3)
        assert bool(unsure.item()) == answer.unsure


def test_predicting_needs_no_torch(trained, files):
    code = f"import fewlabel; print(fewlabel.load({str(trained[1])!r}).predict({str(files[0])!r}))"
    assert "blue" in python(f"import sys; sys.modules['torch'] = None; {code}")


def test_an_extended_model_has_no_light_model_that_lacks_the_new_class(trained, tmp_path):
    yellow = write_classes(tmp_path / "new", 8, colours={"yellow": (220, 210, 40)})
    extended = fewlabel.train(yellow, extend=trained[1]).model
    assert extended.model.light_model is extended.manifest.postprocess.light_model is None
    assert extended.predict(picture((220, 210, 40), 99))[0].label == "yellow"


def test_there_is_no_light_model_with_a_recall_target(data, random_mobilenet):
    assert fewlabel.train(data, **OWN, recall={"blue": 0.8}).model.model.light_model is None


def test_there_is_no_light_model_that_has_hardly_seen_a_class(data, random_mobilenet, tmp_path):
    rare = write_classes(tmp_path / "rare", 2, colours={"yellow": (220, 210, 40)})
    assert fewlabel.train([data, rare], **OWN).model.model.light_model is None


def test_the_default_student_is_exported_whole_and_serves_as_a_plain_backbone(
    trained, data, tmp_path
):
    student = fewlabel.distill(trained[1], data, pretrained=False, size=32, epochs=1).model
    fewlabel.export(student, tmp_path / "student.pth")
    state, images = torch.load(tmp_path / "student.pth"), torch.randn(2, 3, 32, 32)
    weight, bias = state.pop("new_head.0.weight"), state.pop("new_head.0.bias")
    net = timm.create_model("mobilenetv3_large_100", num_classes=0).eval()
    net.load_state_dict(state)
    stages = net.forward_intermediates(images)[1]
    features = torch.cat([net(images), *(stages[i].mean((2, 3)) for i in (4, 3, 2, 1))], 1)
    own = student.model.network.build_module().towers[0](images).detach().numpy()
    expected = student.model.head.logits(own)
    np.testing.assert_allclose((features @ weight.T + bias).detach(), expected, atol=1e-3)
    assert load_backbone(BackboneRequest(student.model.network)).width == 1280


def test_a_light_model_with_another_input_is_refused(trained, tmp_path):
    trained[0].model.save(tmp_path / "model")
    content = json.loads((file := tmp_path / "model/model.json").read_text())
    content["light_model"]["preprocessing"]["width"] = 64
    file.write_text(json.dumps(content))
    with pytest.raises(FewlabelError, match="light model must have"):
        fewlabel.load(tmp_path / "model")


def test_held_out_answers_are_those_of_a_ridge_fitted_without_the_group():
    random = np.random.default_rng(0)
    features = random.normal(0, 0.3, (40, 9)).astype(np.float32)
    logits = (features @ random.normal(0, 4, (9, 3)) + random.normal(0, 1, (40, 3))).astype("f")
    groups = random.integers(0, 15, 40)
    fitted = mimic.fit_mimic(features, logits, groups, Weighting(np.zeros(9), np.ones(9)))

    rows, targets = np.c_[features, np.ones(40)], logits - logits.mean(1, keepdims=True)
    ridge = Ridge(mimic._PENALTY, fit_intercept=False)
    whole = ridge.fit(rows, targets).predict(rows)
    scale = np.median(fitted.head.logits(features) / whole)
    np.testing.assert_allclose(fitted.head.logits(features), scale * whole, atol=1e-3)
    for own in (groups == group for group in set(groups)):
        expected = softmax(scale * ridge.fit(rows[~own], targets[~own]).predict(rows[own]))
        np.testing.assert_allclose(fitted.held_out[own], expected, atol=1e-3)


@given(st.integers(0, 1000), st.floats(0, 0.1))
def test_the_threshold_keeps_the_cost_within_the_tolerance(seed, tolerance):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 3, (60, 4))
    teacher, student = softmax(logits), softmax(logits + random.normal(0, 2, logits.shape))
    is_sure = student.max(1) >= mimic.confidence_threshold(student, teacher, tolerance)
    answers = np.where(is_sure, student.argmax(1), teacher.argmax(1))
    assert teacher.max(1).mean() - teacher[range(60), answers].mean() <= tolerance + 1e-9


def test_a_rare_class_is_not_given_up_for_speed():
    teacher = np.eye(2)[[1] * 5 + [0] * 995]
    sureness = np.random.default_rng(0).uniform(0.9, 1, 1000)
    student = np.c_[sureness, 1 - sureness]  # it never sees the rare class
    assert mimic.confidence_threshold(student, teacher, 0.01) > sureness[:5].max()
