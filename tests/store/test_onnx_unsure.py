import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from made_up import COLOURS, picture, run_example

import fewlabel
from fewlabel.runtime.recall_target import RecallTarget

FIXTURES = sorted(path.parent for path in Path(__file__).parents[1].glob("fixtures/**/model.json"))
CLASSIFIERS = [path for path in FIXTURES if '"classify"' in (path / "model.json").read_text()]


def exported_like_predict(predictor, path, channels_first=False):
    """Compare the file with `predict` on usual, ambiguous and strange images."""
    size = predictor.manifest.preprocessing.width, predictor.manifest.preprocessing.height
    blue, green, _ = map(np.array, COLOURS.values())
    colours = [
        tuple((blue + share * (green - blue)).astype(int)) for share in np.linspace(0, 1, 15)
    ]
    pictures = np.stack([picture(c, 77, size) for c in [*colours, (0, 0, 0), (255, 255, 255)]])
    fewlabel.export(predictor, path, channels_first=channels_first)
    session, pixels = onnxruntime.InferenceSession(path), pictures.astype(np.float32)
    outputs = session.run(
        None, {"images": pixels.transpose(0, 3, 1, 2) if channels_first else pixels}
    )
    expected = predictor.predict(pictures)
    np.testing.assert_allclose(outputs[0], [each.probabilities for each in expected], atol=1e-3)
    assert outputs[-1].tolist() == [each.unsure for each in expected]
    return outputs, expected


@pytest.mark.parametrize("channels_first", [False, True])
def test_the_file_is_unsure_where_predict_is(colour_model, tmp_path, channels_first):
    predictor = fewlabel.load(colour_model, precision="float32")
    (_, unsure), _ = exported_like_predict(predictor, tmp_path / "m.onnx", channels_first)
    assert unsure.any() and not unsure.all()


def test_with_a_recall_target_it_goes_by_the_class_that_is_answered(colour_model, tmp_path):
    model = fewlabel.load(colour_model).model
    target = RecallTarget(class_id=1, recall=0.9, threshold=0.02, examples=9, needed=22)
    changes = {"recall_targets": (target,), "max_distance": None, "min_confidence": 0.4}
    model = model.with_manifest(postprocess=model.manifest.postprocess.model_copy(update=changes))
    (probabilities, ids, unsure), expected = exported_like_predict(
        fewlabel.Predictor(model, "float32"), tmp_path / "m.onnx"
    )
    assert ids.tolist() == [each.class_id for each in expected]
    assert (unsure & (probabilities.max(1) > 0.6)).any()


@pytest.mark.parametrize("folder", CLASSIFIERS, ids=lambda path: "/".join(path.parts[-2:]))
def test_released_classifiers_are_exported_with_it(folder, tmp_path):
    exported_like_predict(fewlabel.load(folder, precision="float32"), tmp_path / "m.onnx", True)


@pytest.mark.parametrize("colour", [COLOURS["red"], (255, 255, 255)])
def test_the_opencv_example_gives_the_answer_of_predict(colour_model, tmp_path, colour):
    picture(colour, 77, (32, 32)).save(tmp_path / "photo.jpg", quality=100, subsampling=0)
    shutil.copytree(colour_model, tmp_path / "model")
    fewlabel.export(colour_model, tmp_path / "model.onnx", channels_first=True)
    label, confidence, unsure = run_example("opencv", tmp_path).split()
    (expected,) = fewlabel.load(colour_model, precision="float32").predict(tmp_path / "photo.jpg")
    assert (label, unsure) == (expected.label, str(expected.unsure))
    assert float(confidence) == pytest.approx(expected.confidence, abs=0.01)
