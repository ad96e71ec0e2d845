import numpy as np
import pytest

from fewlabel import FewlabelError
from fewlabel.backbones.hub_tensors import HubFile
from fewlabel.data.dataset import ImageInfo, Sample
from fewlabel.data.read_options import ReadOptions
from fewlabel.errors import DownloadError
from fewlabel.pipeline.budget import Budget
from fewlabel.pipeline.config import (
    AugmentationConfig,
    BackboneConfig,
    Config,
    OptimizerConfig,
    RunConfig,
)
from fewlabel.pipeline.costs import CONVNEXT, DINO, PAIR, TEXT_PAIR
from fewlabel.pipeline.splits import Splits
from fewlabel.pipeline.subset import Subset
from fewlabel.tasks import get_task
from fewlabel.tasks.classify import planner
from fewlabel.tasks.classify.methods.probe import LinearProbe
from fewlabel.tasks.classify.run import ClassifierRun


@pytest.fixture(autouse=True)
def reference_machine(monkeypatch, tmp_path):
    monkeypatch.setattr("fewlabel.pipeline.run.machine_speed", lambda *_: 1.0)
    # A plan needs no holdout, which is slow to draw from a million images.
    monkeypatch.setattr("fewlabel.tasks.classify.run.classifier_validator", lambda *_: None)
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    monkeypatch.setattr(HubFile, "local_copy", lambda _: None)
    monkeypatch.setattr(HubFile, "check_reachable", lambda _: None)


def config_of(**settings):
    groups = [
        group.checked(**{name: settings[name] for name in settings.keys() & group.model_fields})
        for group in (BackboneConfig, OptimizerConfig, AugmentationConfig, RunConfig)
    ]
    config = Config(ReadOptions(), *groups, {})
    config.check(get_task("classify"), None)
    return config


def run_on(counts, side=300, **settings):
    classes, info = [str(c) for c in range(len(counts))], ImageInfo("", side, side, False)
    samples = [
        s
        for c, n in zip(classes, counts, strict=True)
        for s in [Sample(None, "", c, None, info)] * n
    ]
    train = Subset(samples, np.arange(len(samples)))
    config, seen = config_of(device="cpu", **settings), np.zeros(len(train), bool)
    splits = Splits(
        "classify", classes, train, train[:0], train[:0], None, [], [], {}, seen, [], []
    )
    return ClassifierRun.create(splits, config, Budget.of(config.run.budget), None)


def plan(counts, **settings):
    return planner.plan_classifier(run_on(counts, **settings))


def steps(made):
    return [(stage.method, stage.backbone, stage.size) for stage in made.stages]


def test_few_images_get_the_strongest_probe_and_nothing_more():
    assert steps(plan([10] * 10)) == [("probe", TEXT_PAIR, 224)]


def test_without_a_network_the_plan_does_without_siglip_and_says_so(monkeypatch, notes):
    def refuse(_):
        raise DownloadError("the network failed.", "Connect.")

    monkeypatch.setattr(HubFile, "check_reachable", refuse)
    assert steps(plan([10] * 10)) == [("probe", PAIR, 224)]
    assert notes == ["Training without SigLIP and the class names: the network failed."]


def test_the_size_of_the_download_is_said_with_the_plan(notes):
    plan([10] * 10)  # of numbered classes, which need no text tower
    assert notes == ["The first run downloads SigLIP 2: 372 MB for images."]


def test_more_images_get_lighter_backbones_and_bounded_memory():
    huge = run_on([1000] * 1000)
    assert steps(planner.plan_classifier(huge)) == [("probe", CONVNEXT, 128)]
    assert LinearProbe(huge).most_images(768) * 768 * 4 <= 2**30


@pytest.mark.parametrize(
    ("counts", "settings", "chosen"),
    [
        ([60] * 10, {}, (CONVNEXT, 160)),
        ([60] * 10, {"side": 150}, (DINO, 154)),
        ([60] * 10, {"size": 224}, (DINO, 224)),
        ([500, 12], {}, (DINO, 224)),
    ],
)
def test_a_probe_alone_takes_convnext_on_photos_with_no_rare_class(counts, settings, chosen):
    assert steps(plan(counts, method="probe", **settings)) == [("probe", *chosen)]


def test_the_estimate_counts_the_decoding_of_large_photos():
    small, large = (plan([100] * 4, method="probe", side=s).stages[0] for s in (300, 3500))
    assert large.seconds > small.seconds + 10


def test_large_photos_and_many_labels_get_second_tries():
    methods = [(method, size) for method, _, size in steps(plan([500, 12], side=1500))]
    assert methods == [("probe", 224), ("probe", 448), ("finetune", 224)]


@pytest.mark.parametrize("budget", ["40s", "2m", "10m"])
@pytest.mark.parametrize("method", ["auto", "probe", "finetune"])
def test_a_plan_fits_its_budget(budget, method):
    made = plan([300] * 6, budget=budget, method=method)
    assert sum(stage.seconds for stage in made.stages) <= RunConfig.checked(budget=budget).budget


def test_options_override_the_defaults():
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
    assert RunConfig.checked(budget=text).budget == seconds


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
    with pytest.raises(FewlabelError, match=f"`{next(iter(settings))}`"):
        config_of(**settings)
