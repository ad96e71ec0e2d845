"""What the public functions return has the fields that docs/python.md gives it."""

import pickle

import pytest
from made_up import COLOURS, QUICK, picture

import fewlabel
from fewlabel.tasks.detect.output import DetectedObjects


@pytest.mark.parametrize("output", [None, DetectedObjects(())])
def test_a_prediction_has_the_fields_of_every_task(output):
    prediction = fewlabel.Prediction(None, output)
    assert prediction.unsure is False
    for name in ("label", "confidence", "class_id", "probabilities"):
        assert getattr(prediction, name) is None
    assert prediction.detections == (() if output else None)
    assert not hasattr(prediction, "lable")


def test_results_can_be_pickled(colours):
    trained = fewlabel.train(colours, **QUICK)
    images = [picture(colour, 700) for colour in COLOURS.values()]
    predictions = trained.model.predict(images)
    assert pickle.loads(pickle.dumps(trained)).model.predict(images) == predictions
    assert [p.label for p in pickle.loads(pickle.dumps(predictions))] == list(COLOURS)
    suggestions = fewlabel.suggest(images, 2, model=trained.model)
    assert pickle.loads(pickle.dumps(suggestions)) == suggestions
    assert [s.model_label for s in suggestions] == [predictions[s.index].label for s in suggestions]


def test_inspect_has_a_key_for_boxes_in_any_data(colours):
    summary = fewlabel.inspect(colours, check_images=0)
    assert summary.boxes is None and summary.as_json()["boxes"] is None
