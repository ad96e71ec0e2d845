import csv
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from made_up import COLOURS, QUICK, picture, write_classes
from PIL import Image

import fewlabel
from fewlabel.boxes.detections import Detections
from fewlabel.checks.records import Checks, Suspect
from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey
from fewlabel.pipeline.subset import Subset
from fewlabel.report.check_blocks import check_blocks
from fewlabel.report.check_text import checks_text
from fewlabel.report.thumbnails import Thumbnails
from fewlabel.runtime.recall_target import RecallTarget
from fewlabel.tasks.classify.held_out import ClassPredictions
from fewlabel.tasks.classify.postprocess import DecisionRule
from fewlabel.tasks.classify.report import classifier_blocks
from fewlabel.tasks.detect.held_out import BoxPredictions
from fewlabel.tasks.detect.postprocess import BoxPostprocess
from fewlabel.tasks.detect.report import detector_blocks


def rows_of(path, kind):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row["finding"] == kind]


def files_of(path, kind):
    return sorted(row["file"] for row in rows_of(path, kind))


def subset_of(targets):
    (sample,) = survey(
        Dataset(test=[Sample(picture((99,) * 3, 0, (200, 100)), "", None)])
    ).dataset.test
    samples = [replace(sample, name=f"{row}", target=target) for row, target in enumerate(targets)]
    return Subset(samples, np.arange(len(samples)))


def test_all_three_reports_name_and_show_every_side_of_a_leak(opened, tmp_path):
    train = write_classes(tmp_path / "data/train", 8)
    test = write_classes(tmp_path / "data/test", 4, first_seed=100)
    leak = [test / "green/100.png", train / "green/leak.jpg", train / "green/leak.png"]
    for copy in leak[1:]:
        Image.open(leak[0]).save(copy, quality=95)
    copies = [train / "red" / name for name in ("0.png", "a.png", "b.png")]
    for copy in copies[1:]:
        shutil.copy(copies[0], copy)
    fewlabel.train(tmp_path / "data", tmp_path / "model", **QUICK)
    fewlabel.evaluate(
        fewlabel.load(tmp_path / "model"), tmp_path / "data", tmp_path / "scores.html"
    )
    fewlabel.inspect(tmp_path / "data", tmp_path / "data.html", check_images=0)
    for name in ("model-private/report", "scores", "data"):
        page, table = opened(tmp_path / f"{name}.html"), tmp_path / f"{name}.findings.csv"
        expected = {"Leaks": ("leak", leak), "Duplicates": ("duplicate", copies)}
        if name == "scores":
            del expected["Duplicates"]  # they are not among the scored images
            verdict = page.inner_text(".verdict")
            assert all(str(x) in verdict for x in (tmp_path / "model", test, date.today()))
        assert page.inner_text(".tiles p >> nth=0").split()[:2] == ["1", "leaks"]
        for title, (kind, files) in expected.items():
            figure = page.locator(f".gallery:has(h3:has-text('{title}')) figure")
            assert figure.locator("img").count() == 3
            assert all(str(file) in figure.inner_text() for file in files)
            assert files_of(table, kind) == sorted(map(str, files))
        assert page.get_by_role("link", name=table.name).count() == 1
    assert "findings" not in (tmp_path / "model/report.html").read_text()
    assert not list((tmp_path / "model").glob("*.csv"))


def test_an_evaluation_names_the_images_that_the_model_learned(tmp_path):
    train = write_classes(tmp_path / "train", 6)
    other = write_classes(tmp_path / "other", 4, first_seed=100)
    shutil.copy(train / "red/0.png", other / "red/seen.png")
    fewlabel.evaluate(fewlabel.train(train, **QUICK).model, other, other / "scores.html")
    (leak,) = rows_of(other / "scores.findings.csv", "leak")
    assert leak["file"] == str(other / "red/seen.png") and "trained on it" in leak["detail"]
    assert "Leaks were not fully checked" in (other / "scores.html").read_text()
    assert len(read_dataset([other]).train) == 13  # the table is not taken for labels


def test_namesakes_in_a_test_set_given_apart_stay_two_files(tmp_path):
    train = write_classes(tmp_path / "a", 8)
    test = write_classes(tmp_path / "b", 4, first_seed=100)
    shutil.copy(train / "red/0.png", test / "red/0.png")
    picture(COLOURS["green"], 51).save(test / "red/1.png")
    fewlabel.train(train, tmp_path / "model", test=test, **QUICK)
    table = tmp_path / "model-private/report.findings.csv"
    assert files_of(table, "leak") == [str(train / "red/0.png"), str(test / "red/0.png")]
    (mistake,) = rows_of(table, "wrong answer")
    assert (mistake["file"], mistake["answer"]) == (str(test / "red/1.png"), "green")
    report = (tmp_path / "model/report.html").read_text()
    assert "Not checked for wrong labels or outliers: 14 validation or test images" in report


def test_a_leak_from_the_pool_names_its_scored_side(tmp_path):
    train = write_classes(tmp_path / "a", 6)
    test = write_classes(tmp_path / "b", 4, first_seed=100)
    pool = write_classes(tmp_path / "c", 4, first_seed=200)
    shutil.copy(test / "red/100.png", pool / "red/copy.png")
    fewlabel.train(
        train, tmp_path / "model", test=test, unlabeled=pool, **QUICK | {"method": "pseudo-label"}
    )
    found = files_of(tmp_path / "model-private/report.findings.csv", "leak")
    assert found == [str(test / "red/100.png"), str(pool / "red/copy.png")]


@pytest.mark.parametrize(
    ("checks", "tile"),
    [
        (Checks(), "Not checked"),
        (Checks(wrong_labels=[], images=60, sensitivity=0.2), "Cannot tell"),
        (Checks(wrong_labels=[], images=60, sensitivity=0.9), "0"),
    ],
)
def test_only_a_check_that_could_find_wrong_labels_counts_none(checks, tile):
    tiles = check_blocks(checks, [], [], Thumbnails(None), may_leak=False)[0].tiles
    assert [figure for figure, title, _ in tiles if "labels" in title] == [tile]
    assert ("Doubtful labels: none" in checks_text(checks)) == (tile == "0")


def test_a_doubtful_label_gives_no_share_that_could_pass_for_a_confidence():
    checks = Checks(wrong_labels=[Suspect("0", "mountain", "glacier", 0.14)])
    gallery = check_blocks(checks, subset_of(["mountain"]).samples, [], Thumbnails(None), False)[-1]
    assert gallery.figures[0].caption == "Perhaps glacier" and "%" not in checks_text(checks)


@pytest.mark.parametrize("rare", [40, 10])
def test_the_curve_ends_at_the_score_under_a_recall_target(colour_model, rare):
    labels = ["a"] * 60 + ["b"] * rare
    second = np.r_[np.linspace(0.01, 0.4, 60), np.linspace(0.3, 0.99, rare)]
    held_out = ClassPredictions(subset_of(labels), ["a", "b"], np.c_[1 - second, second])
    rule = DecisionRule(recall_targets=(RecallTarget.model_construct(class_id=1, threshold=0.1),))
    manifest = fewlabel.load(colour_model).manifest.model_copy(update={"postprocess": rule})
    metrics, score = held_out.score(rule)
    blocks = classifier_blocks(manifest, held_out, metrics, Thumbnails(None), None)
    assert blocks.curves[0].y.title == score.metric
    assert blocks.curves[0].series[0].y[-1] == pytest.approx(score.value)
    assert len(blocks.findings) == (second[:60] >= 0.1).sum()  # all, though 12 are pictured


def detector_parts(colour_model, boxes, confidences, class_ids):
    truth = Annotation([[0, 0, 40, 40], [100, 0, 140, 40], [150, 50, 190, 90]], ["a"] * 3)
    found = Detections(boxes, confidences, class_ids)
    held_out = BoxPredictions(subset_of([truth]), ["a", "b"], [found])
    metrics = held_out.metrics(BoxPostprocess().with_threshold(0.455))
    manifest = fewlabel.load(colour_model).manifest
    return metrics, detector_blocks(manifest, held_out, metrics, Thumbnails(None), None)


def test_the_chart_gives_the_tables_precision_at_the_threshold(colour_model):
    boxes = [[0, 0, 40, 40], [50, 50, 70, 70], [100, 0, 140, 40]]
    metrics, blocks = detector_parts(colour_model, boxes, [0.9, 0.4, 0.3], [0, 0, 0])
    recall, precision, _ = blocks.curves[1].series
    assert np.interp(0.455, precision.x, precision.y) == metrics.classes[0].precision == 1
    assert np.interp(0.455, recall.x, recall.y) == metrics.classes[0].recall == 1 / 3


def test_each_false_box_has_its_cause(colour_model):
    causes = {
        "doubled": [1, 1, 41, 41],
        "loose": [90, 0, 160, 60],
        "wrong class": [150, 50, 190, 90],
        "no labeled object": [50, 60, 70, 80],
    }
    boxes = [[0, 0, 40, 40], *causes.values()]
    _, blocks = detector_parts(colour_model, boxes, [0.9, 0.8, 0.7, 0.6, 0.5], [0, 0, 0, 1, 0])
    assert {r.detail: list(r.box) for r in blocks.findings if r.kind == "false box"} == causes
    assert sum(row.kind == "missed box" for row in blocks.findings) == 2


def test_a_run_on_a_part_of_the_images_says_so_and_advises_what_it_accepts(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "fewlabel.tasks.classify.methods.probe.LinearProbe.most_images", lambda *_: 12
    )
    fewlabel.train(write_classes(tmp_path / "data", 10), tmp_path / "model", **QUICK)
    report = (tmp_path / "model/report.html").read_text()
    assert "from 12 of 30 labeled images" in report and "only a part of the labeled" in report
    assert "With the default method and <code>--unlabeled" in report
