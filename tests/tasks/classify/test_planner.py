import math

import numpy as np
import pytest

from fewlabel import FewlabelError
from fewlabel.data.dataset import ImageInfo, Sample
from fewlabel.pipeline.config import Options
from fewlabel.pipeline.splits import Splits
from fewlabel.pipeline.subset import Subset
from fewlabel.tasks.classify import planner


@pytest.fixture(autouse=True)
def reference_machine(monkeypatch, tmp_path):
    monkeypatch.setattr(planner, "machine_speed", lambda *_: 1.0)
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))


def plan(counts, side=300, **settings):
    classes, info = [str(c) for c in range(len(counts))], ImageInfo("", side, side, False)
    samples = [
        s
        for c, n in zip(classes, counts, strict=True)
        for s in [Sample(None, "", c, None, info)] * n
    ]
    train = Subset(samples, np.arange(len(samples)))
    options = Options.checked(**settings)
    intake = Splits(
        "classify", classes, train, train[:0], train[:0], None, [], [], {}, None, [], []
    )
    return planner.Planner(intake, options, None, "cpu", options.budget or math.inf).plan()


def steps(made):
    return [(stage.method, stage.backbone, stage.size) for stage in made.stages]


def test_few_images_get_the_strongest_probe_and_nothing_more():
    assert steps(plan([10] * 10)) == [("probe", planner.PAIR, 224)]


def test_more_images_get_lighter_backbones_and_bounded_memory():
    huge = plan([1000] * 1000)
    assert steps(huge) == [("probe", planner.CONVNEXT, 128)]
    assert huge.images * 768 * 4 <= 2**30


def test_large_photos_and_many_labels_get_second_tries():
    methods = [(method, size) for method, _, size in steps(plan([500, 12], side=1500))]
    assert methods == [("probe", 224), ("probe", 448), ("finetune", 224)]


@pytest.mark.parametrize("budget", ["40s", "2m", "10m"])
@pytest.mark.parametrize("method", ["auto", "probe", "finetune"])
def test_a_plan_fits_its_budget(budget, method):
    made = plan([300] * 6, budget=budget, method=method)
    assert sum(stage.seconds for stage in made.stages) <= Options(budget=budget).budget


def test_options_override_the_recipe():
    (stage,) = plan([50, 50], lr=0.5, backbone_lr=0.25, epochs=3, batch_size=10, size=80).stages
    schedule = stage.schedule
    assert (stage.method, stage.size, schedule.steps) == ("finetune", 80, 30)
    assert (schedule.lr, schedule.backbone_lr, schedule.batch_size) == (0.5, 0.25, 10)


def test_only_a_pretrained_backbone_is_held_back():
    pretrained, fresh = (
        plan([50, 50], method="finetune", pretrained=flag).stages[0].schedule
        for flag in (True, False)
    )
    assert pretrained.backbone_lr <= pretrained.lr / 10
    assert (fresh.backbone_lr, fresh.frozen_statistics) == (fresh.lr, False)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("2m", 120), ("1h 30min", 5400), (7, 7)])
def test_budgets(text, seconds):
    assert Options.checked(budget=text).budget == seconds


@pytest.mark.parametrize(
    "settings",
    [
        {"budget": "soon"},
        {"size": 10**6},
        {"lr": -1},
        {"epochs": 0},
        {"epochs": 2, "method": "probe"},
    ],
)
def test_a_bad_option_is_named(settings):
    with pytest.raises(FewlabelError, match=f"--{next(iter(settings))}"):
        Options.checked(**settings)
