import shutil

import numpy as np
import pytest
from made_up import COLOURS, QUICK, picture
from PIL import Image, ImageFile

import fewlabel
from fewlabel.api import evaluation
from fewlabel.backbones import feature_cache
from fewlabel.data.images import decode_cache, preprocess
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


def test_evaluate_unpacks_a_large_photo_once(colour_model, tmp_path, loaded, monkeypatch):
    for seed in range(6):
        (tmp_path / "red").mkdir(exist_ok=True)
        picture(COLOURS["red"], 500 + seed).resize((1000, 900)).save(tmp_path / f"red/{seed}.jpg")
    unpacked, load = [], ImageFile.ImageFile.load
    monkeypatch.setattr(
        ImageFile.ImageFile, "load", lambda image: unpacked.extend(image.tile) or load(image)
    )
    monkeypatch.setattr(decode_cache, "_MAX_BYTES", 2 * 500 * 450 * 3)
    monkeypatch.setattr(evaluation, "_KEPT_DECODED", 2)
    monkeypatch.setattr(preprocess, "_JPEG_MARGIN", 448 // QUICK["size"])  # as at 224 px

    assert fewlabel.evaluate(colour_model, {"red": list(tmp_path.glob("red/*"))}).images == 6
    assert len(unpacked) == 6
