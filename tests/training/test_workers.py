"""Batches from forked processes, as a GPU gets them."""

import multiprocessing
import shutil
import sys

import numpy as np
import pytest
import torch

from fewlabel import FewlabelError
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey
from fewlabel.probing.labels import Labels
from fewlabel.tasks.classify.objectives import CrossEntropy
from fewlabel.training import workers
from fewlabel.training.augment import Augmentation
from fewlabel.training.batches import batches
from fewlabel.training.images import TrainingImages
from fewlabel.training.schedule import Schedule

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere nothing is forked")
SCHEDULE = Schedule(steps=12, batch_size=6, lr=0, backbone_lr=0)
ANOTHER_DEVICE = "cpu:0"  # by its name alone


@pytest.fixture
def task(colours, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(workers, "FEWEST", 2)
    shutil.copytree(colours / "train", tmp_path / "data")
    samples = survey(read_dataset([tmp_path / "data"])).dataset.train
    rows = np.arange(len(samples))
    pictures = TrainingImages(samples, Preprocessing(width=24, height=16))
    return CrossEntropy(pictures, Labels(rows % 3, rows, 3), Augmentation())


def test_they_equal_those_of_a_thread_and_leave_their_pictures_behind(task, tmp_path):
    stream = batches(task, SCHEDULE, 2, ANOTHER_DEVICE, may_fork=True)
    forked = [next(stream)]
    assert len(multiprocessing.active_children()) == 2
    forked += stream
    assert not multiprocessing.active_children()
    shutil.rmtree(tmp_path / "data")
    torch.testing.assert_close(forked, list(batches(task, SCHEDULE, 2, "cpu")), rtol=0, atol=0)


def test_an_image_that_is_gone_is_named(task, tmp_path):
    task.pictures[int(np.random.default_rng([0, 0, 0]).permutation(task.epoch)[0])]
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(FewlabelError, match=r"\.png changed during the run"):
        list(batches(task, SCHEDULE, 0, ANOTHER_DEVICE, may_fork=True))


def test_too_little_shared_memory_leaves_the_work_to_threads(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 64)
    free = shutil.disk_usage("/dev/shm").free
    assert [workers.worker_count(free // part) for part in (14, 22, 1000)] == [0, 5, 16]
