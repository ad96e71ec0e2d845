import shutil

import numpy as np
import pytest
from made_up import picture
from PIL import Image

import fewlabel
from fewlabel.backbones import feature_cache
from fewlabel.runtime import engine


@pytest.fixture
def loaded(monkeypatch):
    """The sources that an engine decodes. Even a tiny network's features are looked up."""
    sources, load_batch = [], engine.load_batch
    monkeypatch.setattr(feature_cache, "_WORTH_LOOKING_UP", 0)
    monkeypatch.setattr(feature_cache, "_MOST_AHEAD", 2)
    monkeypatch.setattr(
        engine, "load_batch", lambda batch, load: sources.extend(batch) or load_batch(batch, load)
    )
    return sources


def test_predict_runs_only_the_images_that_training_did_not(
    colour_model, colours, tmp_path, loaded
):
    known = sorted((colours / "test").glob("*/*"))[::3]
    renamed = shutil.copy(known[0], tmp_path / "renamed.png")
    new, broken = tmp_path / "new.png", tmp_path / "broken.png"
    picture((200, 30, 30), seed=999).save(new)
    broken.write_text("no image")
    files = [known[0], new, *known[1:], broken, renamed]

    answers = fewlabel.load(colour_model).predict(files)

    assert loaded == [new, broken]
    assert [answer.path for answer in answers] == files
    assert answers.pop(-2).error
    for answer in answers:
        (computed,) = fewlabel.load(colour_model).predict(np.asarray(Image.open(answer.path)))
        assert answer.size == computed.size
        assert answer.probabilities == pytest.approx(computed.probabilities, abs=0.01)


def test_evaluate_uses_the_features_of_training(colour_model, colours, loaded):
    assert fewlabel.evaluate(colour_model, colours).images == 15
    assert not loaded
