"""What every method of every task must do. A task's `contract_example.py` gives its data."""

import json
import runpy
from contextlib import chdir
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from torch.optim.optimizer import register_optimizer_step_post_hook

import fewlabel
from fewlabel.api import training_job
from fewlabel.pipeline import budget, model_stats
from fewlabel.tasks import TASKS, get_task
from fewlabel.tasks.base import Imported

EXAMPLES = {
    task: runpy.run_path(str(Path(__file__).parent / task / "contract_example.py"))
    for task in TASKS
}
CASES = [(task, name) for task in TASKS for name in (*get_task(task).methods, *get_task(task).jobs)]


@dataclass(frozen=True)
class Case:
    task: str
    name: str  # of a method, or of a job such as "distill"
    folder: Path

    @property
    def options(self):
        return (EXAMPLES[self.task]["METHODS"] | EXAMPLES[self.task]["JOBS"])[self.name]

    def run(self, output, **changes):
        options = self.options | {"test": "test", "precision": "float32"} | changes
        with chdir(self.folder), pytest.MonkeyPatch.context() as patch:
            patch.setattr(model_stats, "_SECONDS", 0.01)
            if self.name == "distill":
                return fewlabel.distill("base", ["train", self.folder / "pool"], output, **options)
            if self.name == "extend":
                return fewlabel.train("new", output, extend="base", **options)
            return fewlabel.train("train", output, method=self.name, **options)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Give each task's folder, with a `base` model to extend or distill."""
    folders = {}

    def folder_of(task):
        if task not in folders:
            folders[task] = folder = tmp_path_factory.mktemp(task)
            EXAMPLES[task]["write_data"](folder)
            Case(task, "auto", folder).run("base")
        return folders[task]

    return folder_of


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request, data):
    task, name = request.param
    return Case(task, name, data(task))


@pytest.fixture(scope="module")
def trained(case):
    return case.run(case.name)


class Clock:
    """Time passes only in the optimizers' steps."""

    def __init__(self):
        self.steps, self.step_seconds, self.interrupt_at = 0, 0.0, None

    def __call__(self):
        return self.steps * self.step_seconds

    def step(self, *_):
        self.steps += 1
        if self.steps == self.interrupt_at:
            raise KeyboardInterrupt


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(budget, "clock", clock)
    with register_optimizer_step_post_hook(clock.step):
        yield clock


@pytest.mark.parametrize("name", TASKS)
def test_every_imported_method_exists(name):
    task = get_task(name)
    lazy = [method for method, value in vars(type(task)).items() if isinstance(value, Imported)]
    assert lazy
    assert all(callable(getattr(task, method)) for method in lazy)


def test_a_loaded_model_gives_the_answers_of_the_trained_one(case, trained):
    loaded, images = fewlabel.load(case.folder / case.name), case.folder / "test"
    assert loaded.manifest.task == case.task
    assert loaded.manifest.model_dump_json() == trained.model.manifest.model_dump_json()
    rows = [prediction.as_json() for prediction in loaded.predict(images)]
    assert rows == [prediction.as_json() for prediction in trained.model.predict(images)]
    assert all(row.keys() >= {"path", *EXAMPLES[case.task]["JSON_KEYS"]} for row in rows)


def test_predictions_are_written_as_lines_a_table_and_pictures(case, trained, tmp_path):
    images = case.folder / "test"
    expected = [prediction.as_json() for prediction in trained.model.predict(images)]
    for output in ("answers.jsonl", "answers.csv", "pictures"):
        fewlabel.predict_to(trained.model, images, tmp_path / output)
    lines = (tmp_path / "answers.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == json.loads(json.dumps(expected))
    assert len((tmp_path / "answers.csv").read_text().splitlines()) > len(expected)
    assert len(list((tmp_path / "pictures").rglob("*.jpg"))) == len(expected)


def test_evaluate_gives_the_score_of_training(case, trained, tmp_path):
    metrics = fewlabel.evaluate(trained.model, case.folder / "test", tmp_path / "report.html")
    assert json.dumps(asdict(metrics))
    assert (metrics.images, metrics.learned) == (trained.score.images, 0)
    assert trained.score.scored_on == "test"
    if trained.score.value is not None:
        assert f"{trained.score.value:.1%}" in (tmp_path / "report.html").read_text()


def test_the_model_folder_has_a_report_without_the_images(case, trained):
    report = (case.folder / case.name / "report.html").read_text()
    assert get_task(case.task).model_noun in report.lower()
    assert trained.score.value is None or f"{trained.score.value:.1%}" in report
    assert not any(trace in report for trace in ("data:image", ".png", str(case.folder)))


def test_the_onnx_file_runs_and_describes_itself(case, trained, tmp_path):
    if case.name in EXAMPLES[case.task].get("NO_ONNX", ()):
        with pytest.raises(fewlabel.FewlabelError, match="ONNX"):
            fewlabel.export(trained.model, tmp_path / "model.onnx")
        return
    fewlabel.export(trained.model, tmp_path / "model.onnx")  # it checks itself against torch
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    facts = {
        key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()
    }
    assert (facts["task"], tuple(facts["classes"])) == (case.task, trained.model.classes)
    shape = (2, facts["preprocessing"]["height"], facts["preprocessing"]["width"], 3)
    outputs = session.run(None, {session.get_inputs()[0].name: np.full(shape, 99, np.float32)})
    assert all(len(output) == 2 and np.isfinite(output).all() for output in outputs)


def test_an_interrupted_run_resumes_to_the_same_weights(case, trained, clock, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    clock.step_seconds, clock.interrupt_at = 3.0, 5  # long enough for a checkpoint
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training_job, "save_model", interrupt)  # for a method that takes no steps
        case.run(tmp_path / "model")
    clock.step_seconds, clock.interrupt_at = 0.0, None
    resumed, undisturbed = case.run(tmp_path / "model").model.model, trained.model.model
    assert resumed.weights.keys() == undisturbed.weights.keys()
    for name, tensor in undisturbed.weights.items():
        np.testing.assert_array_equal(resumed.weights[name], tensor, err_msg=name)


def test_a_run_ends_within_its_budget(case, clock):
    clock.step_seconds = 2.0
    endless = {"epochs": 10_000} if "epochs" in case.options else {}
    trained = case.run(None, budget=100, **endless)
    assert trained.seconds == clock() <= 100
    assert bool(clock.steps) == bool(endless)
