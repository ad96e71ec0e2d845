import shutil

import numpy as np
import pytest
from made_up import COLOURS, QUICK, SmallNet, picture, python, write_classes
from PIL import Image

import fewlabel
from fewlabel.pipeline.plan import Plan, Stage
from fewlabel.training import loop
from fewlabel.training.schedule import Schedule

TUNE = {"method": "finetune", "size": 32, "epochs": 2}


def test_the_score_says_where_it_comes_from(colours, tmp_path):
    def source(data, **settings):
        score = fewlabel.train(data, **settings).score
        assert score.interval[0] < score.value == 1
        return score.scored_on, score.images, score.source

    assert source(colours, **QUICK) == ("test", 15, "this model, on the test images")
    assert source(colours / "train", test=colours / "test", **QUICK)[:2] == ("test", 15)
    folds = ("folds", 24, "probes like this one, by 5-fold cross-validation")
    assert source(colours / "train", **QUICK) == folds
    tuned = source(colours / "train", backbone=SmallNet(), **TUNE)
    assert "the probe that this model started from" in tuned[2]
    many = write_classes(tmp_path, 40)
    held_out = ("holdout", 24, "this model, on held-out images")
    assert source(many, backbone=SmallNet(), **TUNE) == held_out


@pytest.mark.parametrize(
    "settings", [QUICK, TUNE | {"backbone": SmallNet()}], ids=["probe", "finetune"]
)
def test_one_image_a_class_trains_but_gives_no_score(settings):
    trained = fewlabel.train({name: [picture(c, 0)] for name, c in COLOURS.items()}, **settings)
    assert trained.score.value is None
    new = [np.asarray(picture(colour, 1)) for colour in COLOURS.values()]
    assert [p.label for p in trained.model.predict(new)] == list(COLOURS)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_random_weights_learn(colours, optimizer):
    settings = {"backbone": "test_resnet", "pretrained": False, "size": 32, "epochs": 30}
    trained = fewlabel.train(
        colours, **settings, optimizer=optimizer, normalize="dataset", colour=False
    )
    assert trained.model.manifest.training["method"] == "finetune"
    assert (
        trained.model.manifest.preprocessing.mean == fewlabel.inspect(colours, check_images=0).mean
    )
    assert trained.score.value == 1


def test_one_class_or_none_is_a_clear_error(colours, tmp_path):
    with pytest.raises(fewlabel.FewlabelError, match="only one class"):
        fewlabel.train({"red": [colours / "train/red"]}, **QUICK)
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "empty.jpg").touch()
    with pytest.raises(fewlabel.FewlabelError, match=r"empty\.jpg: empty file"):
        fewlabel.train(tmp_path, **QUICK)


def test_copies_of_test_images_and_broken_files_stay_out(colours, tmp_path, notes):
    data = shutil.copytree(colours, tmp_path / "data")
    Image.open(data / "test/red/100.png").save(data / "train/red/leak.jpg", quality=90)
    (data / "train/blue/broken.png").write_bytes((data / "train/blue/0.png").read_bytes()[:99])
    write_classes(data / "test", 1, colours={"grey": (99, 99, 99)})
    trained = fewlabel.train(data, data / "model", **QUICK)
    assert trained.leaked == ["train/red/leak.jpg"]
    assert [file.name for file in trained.unreadable] == ["train/blue/broken.png"]
    assert (trained.model.manifest.training["images"], trained.score.images) == (24, 15)
    assert any("'grey'" in note for note in notes)
    assert fewlabel.evaluate(data / "model", data).unknown_classes == {"grey": 1}


def test_classes_match_by_name_when_one_is_missing(colour_model, colours):
    evaluation = fewlabel.evaluate(colour_model, {"red": [colours / "test/red"]})
    assert evaluation.confusion == [[0, 0, 0], [0, 0, 0], [0, 0, 5]]


def test_deep_images_keep_their_window_and_others_are_refused(tmp_path):
    def scan(level, seed):
        return np.random.default_rng([level, seed]).normal(level, 60, (32, 32)).astype(np.uint16)

    data = {name: [scan(level, s) for s in range(5)] for name, level in (("a", 900), ("b", 3000))}
    fewlabel.train(data, tmp_path / "model", **QUICK)
    low, high, shallow = fewlabel.load(tmp_path / "model").predict(
        [scan(900, 9), scan(3000, 9), picture((9, 9, 9), 0)]
    )
    assert (low.label, high.label) == ("a", "b")
    assert "8-bit" in shallow.error


def test_the_same_command_resumes_and_another_does_not(colours, tmp_path, monkeypatch, notes):
    def train(name, **changes):
        return fewlabel.train(colours, tmp_path / name, backbone=SmallNet(), **TUNE | changes)

    def stop(*_):
        raise KeyboardInterrupt

    train("whole")
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        real = Schedule.rate_factor
        patch.setattr(Schedule, "rate_factor", lambda *a: (stop if a[1] == 2 else real)(*a))
        for name in ("resumed", "changed"):
            with pytest.raises(KeyboardInterrupt):
                train(name)
    train("changed", flips=False)
    assert not any("Resuming" in note for note in notes)
    train("resumed")
    assert "Resuming at step 2 of 3." in notes
    whole, resumed = (tmp_path / name / "model.safetensors" for name in ("whole", "resumed"))
    assert whole.read_bytes() == resumed.read_bytes()


def test_a_diverged_run_saves_nothing(colours, tmp_path):
    with pytest.raises(fewlabel.FewlabelError, match="not finite"):
        fewlabel.train(
            colours, tmp_path / "m", backbone=SmallNet(), lr=1e30, **TUNE | {"epochs": 9}
        )
    assert not (tmp_path / "m").exists()


def test_a_spent_budget_still_gives_a_model_and_says_what_it_cut(tmp_path, notes):
    trained = fewlabel.train(write_classes(tmp_path, 30, first_seed=500), budget=0.001, **QUICK)
    assert trained.model.manifest.training["images"] == 6
    assert any("6 of the 90 images" in note for note in notes)


@pytest.mark.parametrize("lr", [0.03, 0])
def test_auto_keeps_a_fine_tune_only_if_it_wins(tmp_path, monkeypatch, lr):
    """The backbone starts blind, so only training it can help."""
    blind = SmallNet()
    blind.body[1].weight.data.zero_()
    blind.body[1].bias.data.fill_(1)
    probe = Stage(method="probe", backbone="", size=32, why="", seconds=0)
    schedule = Schedule(steps=40, batch_size=16, lr=lr, backbone_lr=lr)
    tune = probe.model_copy(update={"method": "finetune", "schedule": schedule})
    plan = Plan(stages=(probe, tune), device="cpu")
    monkeypatch.setattr("fewlabel.pipeline.run.stored_plan", lambda *_: plan)
    trained = fewlabel.train(write_classes(tmp_path, 40), backbone=blind, size=32)
    assert trained.model.manifest.training["method"] == ("finetune" if lr else "probe")
    assert trained.score.source.endswith("which also chose the method")


def test_the_default_on_real_scenes_and_again_without_torch(hub, shared, tmp_path):
    intel = shared / "datasets/intel"
    few = {f.name: [str(p) for p in sorted(f.iterdir())[:5]] for f in (intel / "train").iterdir()}
    trained = fewlabel.train(few, tmp_path / "model")
    test = {f.name: sorted(f.iterdir())[:10] for f in (intel / "test").iterdir()}
    assert fewlabel.evaluate(trained.model, test).accuracy > 0.8
    imported = python(
        f"import sys, fewlabel\nfewlabel.train({few})\n"
        f"fewlabel.load({str(tmp_path / 'model')!r}).predict({few['sea']})\n"
        "print([name for name in ('torch', 'sklearn') if name in sys.modules])"
    )
    assert imported == "[]\n"


def test_the_demo(hub, tmp_path):
    lines = []
    assert fewlabel.demo(tmp_path, lines.append).score.value > 0.8
    assert "\n$ fewlabel predict model new" in lines


def test_what_a_backbone_has_learned_gives_no_score(colours, tmp_path):
    tuned = fewlabel.train(colours / "train", tmp_path / "m", **QUICK | TUNE)
    assert fewlabel.evaluate(tmp_path / "m", colours / "train").learned == 24
    assert fewlabel.evaluate(tmp_path / "m", colours / "test").learned == 0
    probe = fewlabel.train(colours / "train", method="probe", backbone=tuned.model)
    assert probe.score.value is None
    more = [colours / "train", write_classes(tmp_path / "more", 4, first_seed=300)]
    assert fewlabel.train(more, method="probe", backbone=probe.model).score.images == 12


@pytest.fixture
def wrecked(monkeypatch):
    """A huge learning rate would not do: by chance it may end in a good model."""

    def wrecking(learner, *_, **__):
        for weight in learner.backbone.parameters():
            weight.data.zero_()
        return [1.0]

    monkeypatch.setattr("fewlabel.training.loop.train", wrecking)


def test_a_wrecked_fine_tune_is_not_given_its_probes_score(colours, wrecked):
    trained = fewlabel.train(colours / "train", backbone=SmallNet(), **TUNE)
    assert trained.model.manifest.training["method"] == "finetune"
    assert trained.score.value is None


@pytest.mark.parametrize("data", ["train", "."])
def test_one_with_default_settings_gives_way_to_its_probe(colours, data, wrecked):
    model = fewlabel.train(colours / data, method="finetune", backbone=SmallNet(), size=32).model
    assert model.manifest.training["method"] == "probe"
    assert fewlabel.evaluate(model, colours / "test").accuracy == 1
