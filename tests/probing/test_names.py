import unicodedata

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fewlabel.backbones.siglip import SIGLIP
from fewlabel.neighbours import unit
from fewlabel.pipeline.self_training import self_train
from fewlabel.probing.feature_weighting import FeatureBlock, fit_weighting
from fewlabel.probing.labels import Labels
from fewlabel.probing.name_prior import fit_name_prior
from fewlabel.probing.name_vectors import name_vectors
from fewlabel.probing.probe import fit_probe
from fewlabel.probing.prompts import prompts_for, readable_name
from fewlabel.probing.ridge import fit_ridge
from fewlabel.probing.tower_choice import choose_towers
from fewlabel.runtime.manifest import Tower
from fewlabel.tasks.classify.methods.pseudo_labeling import LeaveOneOutLabeling, PseudoLabeling

WIDTH, CLASSES = 200, 6
BLOCKS = [FeatureBlock(WIDTH)]
CENTRES = np.random.default_rng(0).normal(0, 0.4, (CLASSES + 2, WIDTH))
# Each name points roughly at its class.
NAMES = unit(CENTRES + np.random.default_rng(1).normal(0, 0.5, CENTRES.shape)).astype(np.float32)
NAMES = NAMES[:CLASSES]


def draw(counts, seed):
    ids = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(ids), WIDTH))
    return (CENTRES[ids] + noise).astype(np.float32), ids


def labeled(k, seed=2):
    features, ids = draw([k] * CLASSES, seed)
    return features, Labels(ids, np.arange(len(ids)), CLASSES)


def errors(head):
    features, ids = draw([300] * CLASSES, seed=3)
    return (head.logits(features).argmax(1) != ids).mean()


def probe(k, names=None):
    return fit_probe(*labeled(k), BLOCKS, "linear", 0, names).head


def self_trained(pool, k=2, names=None, strategy=LeaveOneOutLabeling, kind="linear"):
    steps = strategy(*labeled(k), pool, BLOCKS, kind, 0, names)
    return self_train(steps, probe(k, names) if k else steps.zero_shot())


def tower(name, width, cost=0):
    return Tower(source="timm", name=name, size=(8, 8), widths=(width,), multiply_adds=cost)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("angular_leaf_spot", "angular leaf spot"),
        ("AnnualCrop", "annual crop"),
        ("USBCable", "usb cable"),
        ("T-Shirt", "t-shirt"),
        ("001.Black_footed_Albatross", "black footed albatross"),
        ("n02085620-Chihuahua", "chihuahua"),
        ("Tomato___Late_blight", "tomato late blight"),
        ("Boeing 747", "boeing 747"),
        ("3-wheeler", "3-wheeler"),
        ("1.5 litre bottle", "1.5 litre bottle"),
        ("개", "개"),
        (unicodedata.normalize("NFD", "고양이"), "고양이"),  # as macOS stores a folder's name
        *[(n, "") for n in ("0", "B", "classB", "class_12", "Class1", "XK-2041-B", "클래스1", "")],
    ],
)
def test_names_become_words(name, words):
    assert readable_name(name) == words


def test_a_description_stands_in_for_a_number():
    assert prompts_for("7") == []
    assert prompts_for("7", " a dented\ncan. ") == ["a dented can", "a photo of a dented can."]


def test_names_lie_among_siglips_features_and_numbers_need_no_text_tower():
    def embed(texts):
        return np.array([["cat" in text, "dog" in text] for text in texts], np.float32)

    towers = [tower("other", 1), tower(SIGLIP, 3)]
    vectors = name_vectors(["cat", "3", "dog"], towers, embed=embed)
    assert vectors.tolist() == [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0]]
    assert name_vectors(["0", "classB", "cat"], towers, embed=None) is None
    assert name_vectors(["cat", "dog"], towers[:1], embed=None) is None


@pytest.mark.parametrize("k", [5, 50])  # fewer images than features, and more
def test_ridge_learns_what_the_prior_gets_wrong(k):
    features, labels = labeled(k)
    features = unit(features)
    prior = features @ NAMES.T
    ours = fit_ridge(features, labels.ids, CLASSES, 0.3, labels.folds(0), prior)
    with_ones = np.c_[features, np.ones(len(labels))]
    theirs = Ridge(0.3, fit_intercept=False).fit(with_ones, np.eye(CLASSES)[labels.ids] - prior)
    assert np.c_[ours.weight, ours.bias] == pytest.approx(theirs.coef_, abs=1e-3)


@pytest.mark.parametrize("k", [1, 2])
def test_true_names_halve_the_errors(k):
    assert errors(probe(k, NAMES)) < errors(probe(k)) / 2


@pytest.mark.parametrize("shift", [1, 2, 3])
def test_wrong_names_cost_nothing(shift):
    assert errors(probe(4, np.roll(NAMES, shift, axis=0))) <= errors(probe(4)) + 0.005


def test_only_the_misleading_names_lose_their_weight():
    features, labels = labeled(10)
    weighting = fit_weighting(features, labels.ids, BLOCKS, 0)
    weight, _ = fit_name_prior(NAMES[[1, 0, 2, 3, 4, 5]], features, labels, weighting, 0)
    lengths = np.linalg.norm(weight, axis=1)
    assert lengths[:2].max() < 0.2 * lengths[2:].min()


@pytest.mark.parametrize(
    ("strategy", "kind"),
    [(LeaveOneOutLabeling, "linear"), (LeaveOneOutLabeling, "hidden"), (PseudoLabeling, "linear")],
)
def test_a_pool_halves_the_errors(strategy, kind):
    head, _ = self_trained(draw([100] * CLASSES, seed=4)[0], strategy=strategy, kind=kind)
    assert errors(head) < errors(probe(2)) / 2


def test_a_long_tail_is_not_forced_even():
    pool, ids = draw([400, 200, 100, 60, 30, 20], seed=4)
    head, targets = self_trained(pool)
    assert errors(head) < errors(probe(2))
    assert (targets.probabilities.argmax(1) == ids).mean() > 0.95


def test_images_of_no_class_are_not_taught():
    pool, ids = draw([60] * CLASSES + [150] * 2, seed=4)
    foreign = ids >= CLASSES
    pool[foreign] += 3 * CENTRES[ids[foreign]]
    head, targets = self_trained(pool)
    assert errors(head) < errors(probe(2))
    assert targets.taught[foreign].mean() < 0.02 < 0.9 < targets.taught[~foreign].mean()


def test_a_wholly_foreign_pool_teaches_nothing_even_where_it_lies_near():
    assert self_trained(draw([0] * CLASSES + [150] * 2, seed=4)[0], k=6)[1] is None


@pytest.mark.parametrize("k", [0, 2])
@pytest.mark.parametrize("count", [1, 3])
def test_a_tiny_pool_of_one_image_repeated_gives_finite_answers(k, count):
    head, _ = self_trained(draw([1], seed=4)[0].repeat(count, axis=0), k, NAMES)
    assert errors(head) < (errors(probe(2, NAMES)) + 0.1 if k else 0.3)


def test_names_and_a_pool_need_no_labels():
    head, _ = self_trained(draw([200, 150, 100, 60, 40, 30], seed=4)[0], k=0, names=NAMES)
    features, ids = draw([300] * CLASSES, seed=3)
    assert errors(head) < ((features @ NAMES.T).argmax(1) != ids).mean() / 2


def test_a_tower_is_dropped_only_where_it_adds_nothing():
    features, labels = labeled(30)
    noise = np.random.default_rng(5).normal(size=(len(labels), 50)).astype(np.float32)
    towers = [tower("useful", WIDTH, cost=9), tower("noise", 50, cost=1)]
    assert choose_towers(np.c_[features, noise], labels, towers, 0) == [0]
    halves = [tower("left", 50), tower("right", 50)]
    assert choose_towers(features[:, :100], labels, halves, 0) == [0, 1]
    copies = [tower("dear", WIDTH, cost=9), tower("cheap", WIDTH, cost=1)]
    assert choose_towers(np.c_[features, features], labels, copies, 0) == [1]
    assert choose_towers(np.c_[features, features][::10], labels[::10], copies, 0) == [0, 1]
