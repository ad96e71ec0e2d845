import re
from dataclasses import replace

import numpy as np
import pytest
from made_up import COLOURS, QUICK, picture, python, write_classes
from painted import SMALL, write_scenes
from PIL import Image

import fewlabel
from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.images import decode as images
from fewlabel.data.survey import survey
from fewlabel.pipeline.records import Extension
from fewlabel.pipeline.subset import Subset
from fewlabel.report.evaluation_page import evaluation_page
from fewlabel.report.next_step import extension_step, model_step
from fewlabel.runtime.manifest import Score
from fewlabel.tasks.classify.held_out import ClassPredictions
from fewlabel.tasks.detect.held_out import BoxPredictions
from fewlabel.tasks.detect.postprocess import BoxPostprocess

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>{{ 7 }}',
    "\u202e" + "고" * 900,
]


def page_of(model, held_out, path):
    metrics = held_out.metrics(model.manifest.postprocess)
    evaluation_page(model, held_out, metrics, held_out.check_labels(metrics), {}).write(path)
    return path


def test_a_probe_shows_its_score_its_mistake_and_the_wrong_label(opened, tmp_path):
    train = write_classes(tmp_path / "data/train", 12)
    test = write_classes(tmp_path / "data/test", 12, first_seed=100)
    picture(COLOURS["red"], 50).save(train / "blue/wrong.png")
    picture(COLOURS["green"], 51).save(test / "red/odd.png")
    (test / "red/empty.png").touch()
    score = fewlabel.train(tmp_path / "data", tmp_path / "model", **QUICK).score
    page = opened(tmp_path / "model-private/report.html")
    verdict = page.inner_text(".verdict")
    assert f"{36 / 37:.1%}" in verdict and score.source in verdict
    assert "{:.1%} to {:.1%}".format(*score.interval) in verdict
    assert "Look at 1 probably wrong label" in verdict
    assert page.locator(".matrix td[class]").all_inner_texts() == ["12", "12", "1", "12"]
    mistake = page.inner_text(".gallery:has(h3:text('surest wrong')) figcaption")
    suspect = page.inner_text(".gallery:has(h3:text('Doubtful labels')) figcaption")
    assert "Taken for green" in mistake and "test/red/odd.png" in mistake
    assert "Likely red" in suspect and "train/blue/wrong.png" in suspect
    assert page.get_by_role("img", name="Score against number of labels").is_visible()
    assert "empty file" in page.inner_text("main") and "no loss curve" in page.inner_text("main")


def test_a_fine_tune_and_its_student_show_loss_and_augmentation(opened, colours, tmp_path):
    fewlabel.train(colours, tmp_path / "tuned", **QUICK | {"method": "finetune"}, epochs=3)
    small = {"student": "test_resnet", "pretrained": False, "size": 32, "epochs": 2}
    fewlabel.distill(tmp_path / "tuned", colours, tmp_path / "student", **small)
    for name in ("tuned", "student"):
        page = opened(tmp_path / f"{name}-private/report.html")
        assert page.get_by_role("img", name="Training loss").is_visible()
        assert page.locator(".gallery:has-text('augmentation') img").count() == 6
    assert "times as fast" in page.inner_text(".verdict")


def test_too_few_labels_give_no_figures(opened, tmp_path):
    data = {
        name: [picture(COLOURS[name], 0), picture(COLOURS[name], 1)] for name in ("red", "blue")
    }
    fewlabel.train(data, tmp_path / "model", **QUICK)
    text = opened(tmp_path / "model-private/report.html").inner_text("body")
    assert "Too few labels to score" in text and "%" not in text


def test_hostile_names_stay_text(opened, tmp_path):
    data = {
        name: [picture(colour, seed) for seed in range(10)] + [picture(COLOURS["red"], len(name))]
        for name, colour in zip(HOSTILE, COLOURS.values(), strict=True)
    }
    trained = fewlabel.train(data, tmp_path / "model", **QUICK)
    fewlabel.evaluate(trained.model, data, tmp_path / "scores.html")
    fewlabel.inspect(data, tmp_path / "data.html", check_images=0)
    fewlabel.inspect(trained.model, tmp_path / "model.html")
    for name in (
        "model/report.html",
        "model-private/report.html",
        "scores.html",
        "data.html",
        "model.html",
    ):
        text = opened(tmp_path / name).inner_text("body")
        assert HOSTILE[0] in text and HOSTILE[1] in text and "\u202e" not in text
    assert "trained on 33 of these" in (tmp_path / "scores.html").read_text()


def test_a_thousand_classes_fit(opened, colour_model, tmp_path):
    random, classes = np.random.default_rng(0), [f"{'<&>' * 99} {i}" for i in range(1000)]
    noise = random.integers(256, size=(40, 300, 300, 3), dtype=np.uint8)
    few = survey(Dataset(test=[Sample(pixels, "", None) for pixels in noise])).dataset.test
    ids = np.arange(2000) % 1000
    samples = [replace(few[n % 40], name=f"{n}", target=classes[i]) for n, i in enumerate(ids)]
    chances = random.dirichlet(np.full(1000, 0.01), 2000)
    held_out = ClassPredictions(Subset(samples, np.arange(2000)), classes, chances)
    page = opened(page_of(fewlabel.load(colour_model).model, held_out, tmp_path / "r.html"))
    assert page.locator(".table:has-text('Each class') tr:has(td)").count() == 1000
    assert page.locator(".matrix").count() == 0


def test_a_detector_marks_right_missed_and_false_boxes_in_their_places(
    opened, colour_model, tmp_path
):
    truth = Annotation([[0, 0, 50, 25], [100, 50, 200, 100], [0, 60, 20, 80]], ["a", "a", "b"])
    samples = [Sample(picture((99,) * 3, i, (200, 100)), f"{i}", None) for i in range(5)]
    samples = [replace(s, target=truth) for s in survey(Dataset(test=samples)).dataset.test]
    found = Detections(
        [[0, 0, 50, 25], [150, 0, 200, 25], [0, 60, 20, 80]], [0.9, 0.9, 0.1], [0, 1, 1]
    )
    held_out = BoxPredictions(Subset(samples, np.arange(5)), ["a", "b", "unused"], [found] * 5)
    postprocess = BoxPostprocess().with_threshold(0.5)
    model = fewlabel.load(colour_model).model.with_manifest(task="detect", postprocess=postprocess)
    page = opened(page_of(model, held_out, tmp_path / "r.html"))
    figure = page.locator(".large figure").first
    assert "2 missed, 1 false, 1 right" in figure.inner_text()
    whole = figure.locator("img").bounding_box()
    for kind, expected in {"right": (0, 0), "missed": (0.5, 0.5), "false": (0.75, 0)}.items():
        mark = figure.locator(f"i.{kind}").first.bounding_box()
        place = [
            (mark[a] - whole[a]) / whole[side] for a, side in (("x", "width"), ("y", "height"))
        ]
        assert place == pytest.approx(expected, abs=0.01)
    assert page.get_by_role("img", name="Precision against recall").is_visible()
    assert "5 objects without a box" in page.inner_text(".next")


def test_a_trained_detector_has_a_report(opened, tmp_path):
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for seed in range(10):
        image = picture((99,) * 3, seed, (96, 64))
        image.paste(Image.new("RGB", (24, 24), "red"), (6 * seed, 20))
        image.save(tmp_path / f"{seed}.png")
        rows.append(f"{seed}.png,square,{6 * seed},20,{6 * seed + 24},44")
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    small = {"backbone": "test_resnet", "pretrained": False, "size": 96, "epochs": 0.1}
    fewlabel.train(tmp_path, tmp_path / "model", **small)
    page = opened(tmp_path / "model-private/report.html")
    assert "from 10 labeled images with 10 boxes" in page.inner_text("h1")
    assert page.locator(".gallery:has-text('augmentation') i").count() >= 1


def test_a_detectors_student_and_extension_show_what_they_learned_from(opened, tmp_path):
    red = write_scenes(tmp_path / "red", range(8), ["red"], mixed=True)
    lime = write_scenes(tmp_path / "lime", range(20, 28), ["lime"], mixed=True)
    pool = write_scenes(tmp_path / "pool", range(40, 48), (), mixed=True)
    test = write_scenes(tmp_path / "test", range(60, 72), mixed=True)
    old = fewlabel.train(red, **SMALL, epochs=1).model

    new = fewlabel.train(lime, tmp_path / "new", extend=old, test=test, colour=False, epochs=0.1)
    page = opened(tmp_path / "new-private/report.html")
    examples = new.extension.classes[0].examples
    assert examples and f"red\t{examples}\t12\t" in page.inner_text("table:has-text('AP50')")
    assert "Of its 1 class that could be scored" in page.inner_text("body")

    student = {"student": "test_resnet", "pretrained": False, "size": 96, "epochs": 0.1}
    fewlabel.distill(old, pool, tmp_path / "student", test=test, **student)
    page = opened(tmp_path / "student-private/report.html")
    text = page.inner_text("body").lower()
    assert "count bias" in text and "training boxes" not in text
    assert page.locator(".gallery:has-text('augmentation') i").count() >= 1


def test_old_classes_at_risk_come_before_any_other_step():
    extension = Extension(metric="AP50", source="", classes=(), unprotected=("red",))
    assert "images of 'red'" in extension_step(extension)
    assert extension_step(extension.model_copy(update={"unprotected": ()})) is None


def test_an_imported_model_has_a_report(shared, tmp_path):
    folder = next((shared / "darknet/reference/real").glob("*/model.cfg")).parent
    fewlabel.import_darknet(folder / "model.cfg", folder / "model.weights", tmp_path / "model")
    assert "Not scored" in (tmp_path / "model/report.html").read_text()


def test_a_report_replaces_nothing_without_leave(colour_model, colours, tmp_path):
    fewlabel.inspect(colour_model, report := tmp_path / "r.html")
    before = report.read_text()
    for output, cause in ((report, "`overwrite=True`"), (tmp_path / "r.json", ".html")):
        with pytest.raises(fewlabel.FewlabelError, match=re.escape(cause)):
            fewlabel.evaluate(colour_model, colours, output)
    assert report.read_text() == before
    with_report = fewlabel.evaluate(colour_model, colours, report, overwrite=True)
    assert with_report == fewlabel.evaluate(colour_model, colours)
    assert "100.0%" in report.read_text()


def test_evaluate_decodes_a_known_image_once(colour_model, tmp_path, monkeypatch):
    data, decoded, decode = write_classes(tmp_path, 2, first_seed=900), [], images._from_file
    monkeypatch.setattr(images, "_from_file", lambda *given: decoded.append(1) or decode(*given))
    fewlabel.evaluate(colour_model, data)  # this one also surveys them, to find copies
    decoded.clear()
    assert fewlabel.evaluate(colour_model, data).images == len(decoded) == 6


def test_a_failed_report_does_not_cost_the_model(colours, tmp_path, monkeypatch):
    monkeypatch.setattr("fewlabel.api.training_job.training_page", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fewlabel.train(colours, tmp_path / "model", **QUICK)
    assert fewlabel.load(tmp_path / "model").classes == tuple(COLOURS)


def test_a_report_needs_no_torch():
    python("import sys\nsys.modules['torch'] = None\nimport fewlabel.report.training_page")


@pytest.mark.parametrize(
    ("value", "reach", "worst", "words"),
    [
        (0.95, 0.02, 0.5, "more of 'cat'"),
        (0.9, 0.09, 0.9, "Score it on more"),
        (0.97, 0.01, 0.9, "Try"),
    ],
)
def test_the_next_step_follows_the_evidence(value, reach, worst, words):
    figures = {"value": value, "interval": (value - reach, value + reach), "worst_recall": worst}
    score = Score(metric="accuracy", images=99, source="", worst_class="cat", **figures)
    assert words in model_step(score, None)
