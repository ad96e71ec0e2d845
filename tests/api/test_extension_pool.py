from dataclasses import replace

import pytest
from made_up import COLOURS, picture, write_classes

import fewlabel

YELLOW = {"yellow": (220, 210, 40)}
POOL = [picture(colour, seed) for colour in (COLOURS | YELLOW).values() for seed in range(50, 56)]


def test_an_extension_is_compared_with_one_from_the_labels_alone(colour_model, tmp_path):
    data = write_classes(tmp_path, 8, colours=YELLOW)
    assert fewlabel.train(data, extend=colour_model).pool is None
    trained = fewlabel.train(data, extend=colour_model, unlabeled=POOL)
    pool = trained.pool
    assert (pool.offered, pool.used, pool.kept, pool.with_pool.images) == (24, 24, True, 32)
    assert pool.comparison.gain == pytest.approx(0, abs=0.1) and pool.labels_only.value > 0.9
    assert "from the labels only" in trained.summary(tmp_path)


def test_a_pool_that_alone_shows_the_old_classes_has_no_rival(colour_model, tmp_path):
    old = fewlabel.Predictor(replace(fewlabel.load(colour_model).model, exemplars=None))
    trained = fewlabel.train(write_classes(tmp_path, 8, colours=YELLOW), extend=old, unlabeled=POOL)
    assert "no model without them could be scored" in trained.summary(tmp_path)
