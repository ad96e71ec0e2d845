"""Things that are none of the classes, and scores from few images."""

import csv

import numpy as np
import onnxruntime
import pytest
import torch
from painted import SMALL, scene, write_scenes
from PIL import Image

import fewlabel
from fewlabel.tasks.detect.augmented_views import OBJECT
from fewlabel.tasks.detect.methods.dense import method
from fewlabel.tasks.detect.methods.dense.objective import ViewFeatures
from fewlabel.tasks.detect.methods.dense.prototypes import fit_gate
from fewlabel.tasks.detect.report import NO_NEGATIVES


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    fewlabel.train(write_scenes(folder / "known", range(20)), folder / "model", **SMALL, epochs=1)
    write_scenes(folder / "new", range(50, 60), classes=())
    noise = np.random.default_rng(0).integers(0, 256, (8, 12, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((96, 64), Image.Resampling.NEAREST).save(folder / "new/odd.png")
    return folder


def test_an_image_of_another_kind_is_unsure(folder):
    *usual, odd = fewlabel.load(folder / "model").predict(folder / "new")
    assert sum(prediction.unsure for prediction in usual) <= 1
    assert odd.unsure and odd.as_json()["unsure"] is True
    assert odd.output.fields_shown()[-1] == "unsure"
    blank = Image.new("RGB", (300, 200))
    assert np.asarray(type(odd.output)((), unsure=True).draw(blank)).any()


@pytest.mark.parametrize("format", ["csv", "counts"])
def test_tables_mark_it(folder, tmp_path, format):
    fewlabel.predict_to(folder / "model", folder / "new/odd.png", tmp_path / "a.csv", format=format)
    rows = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {row["unsure"] for row in rows} == {"yes"}


def test_an_export_has_only_the_documented_outputs(folder, tmp_path):
    fewlabel.export(folder / "model", tmp_path / "m.onnx", suppress=True)
    outputs = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_outputs()
    assert [output.name for output in outputs] == ["boxes", "scores", "kept"]


def test_the_report_has_the_curve_and_advises_negatives(folder):
    page = (folder / "model/report.html").read_text(encoding="utf-8")
    assert "Score against number of labels" in page
    assert "--missing-labels background" in page


def test_no_head_is_scored_on_an_image_that_it_learned(folder, tmp_path, monkeypatch, notes):
    learned, scored = [], []
    real_embed, real_train = method.DenseMethod._embed, method.DenseMethod._train_head
    real_predict, names = method.predict_boxes, {}

    def embed(self, headless, head, parts, *arguments):
        embedded = real_embed(self, headless, head, parts, *arguments)
        for samples, views in zip(parts, embedded, strict=True):
            names.update({id(view): {s.name for s in samples} for view in views})
        return embedded

    def train(self, head, views, *arguments):
        learned.append(set().union(*(names[id(view)] for view in views)))
        return real_train(self, head, views, *arguments)

    def predict(model, engine, images, classes):
        scored.append((learned[-1], {sample.name for sample in images.samples}))
        return real_predict(model, engine, images, classes)

    monkeypatch.setattr(method.DenseMethod, "_embed", embed)
    monkeypatch.setattr(method.DenseMethod, "_train_head", train)
    monkeypatch.setattr(method, "predict_boxes", predict)
    (tmp_path / "empty").mkdir()
    for seed in range(4):
        ground = np.random.default_rng(seed).integers(90, 130, scene(0)[0].shape, dtype=np.uint8)
        Image.fromarray(ground).save(tmp_path / f"empty/bare{seed}.png")
    data = [folder / "known", tmp_path / "empty"]
    trained = fewlabel.train(data, missing_labels="background", **SMALL, epochs=0.1)
    assert (trained.score.scored_on, trained.score.images) == ("folds", 24)
    assert len(scored) == 6
    assert all(seen.isdisjoint(held) for seen, held in scored)
    assert NO_NEGATIVES not in notes


def test_only_a_box_unlike_the_labeled_objects_loses_confidence():
    random = np.random.default_rng(0)
    ground, labeled, other = random.normal(size=(3, 32))

    def maps(left, right):
        values = np.tile(ground, (8, 16, 1))
        values[1:7, 1:7], values[1:7, 9:15] = left, right
        return (values + random.normal(0, 0.4, values.shape)).astype(np.float16)

    target = np.array([[1, 1, 7, 7, 0, OBJECT, 0]], np.float32)
    parts = [[ViewFeatures([maps(labeled, ground)], target) for _ in range(30)] for _ in range(2)]
    image = torch.from_numpy(maps(other, labeled)).float().permute(2, 0, 1)[None]
    boxes = torch.tensor([[[1, 1, 7, 7], [9, 1, 15, 7]]]) / torch.tensor([16, 8] * 2)
    unlike, like = fit_gate(parts, seed=0)(image, boxes)[0].tolist()
    assert unlike < 0.2 and like > 0.9
    assert fit_gate(parts[:1], seed=0) is None
