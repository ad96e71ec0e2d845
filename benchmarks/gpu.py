"""Fine-tuning in images a second, against a plain mixed-precision DataLoader loop.

Both train one network on the same JPEGs, with crops, flips and colour changes. The clock runs
from the end of the first epoch. With `--device meta` there is no network, and no need of a card:
the rates are those at which the batches come.
"""

import argparse
import tempfile
import time
from itertools import chain
from pathlib import Path

import numpy as np
import timm
import torch
from measuring import row
from scale_data import write_pictures
from torchvision import datasets, transforms

import fewlabel
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey
from fewlabel.devices import autocast, needs_loss_scaling
from fewlabel.parallel import cores
from fewlabel.probing.labels import Labels
from fewlabel.tasks.classify.objectives import CrossEntropy
from fewlabel.training import workers
from fewlabel.training.augment import Augmentation
from fewlabel.training.batches import batches
from fewlabel.training.images import TrainingImages
from fewlabel.training.schedule import Schedule

CLASSES = 10


class Clock:
    """It waits for the card only at its two readings."""

    def __init__(self, given):
        self._given, self._steps, self._readings = given, 0, []
        self._first = given.images // given.batch_size
        self._last = self._first * given.epochs - 1

    def tick(self):
        if self._steps in (self._first, self._last):
            if self._given.device.startswith("cuda"):
                torch.cuda.synchronize()
            self._readings.append(time.perf_counter())
        self._steps += 1

    @property
    def rate(self):
        start, end = self._readings
        return (self._last - self._first) * self._given.batch_size / (end - start)


def plain_loader(folder, given):
    steps = [
        transforms.RandomResizedCrop(given.size, scale=(0.5, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.25, 0.25, 0.25)]),
        transforms.ToTensor(),
        transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
    return torch.utils.data.DataLoader(
        datasets.ImageFolder(folder, transforms.Compose(steps)),
        given.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=cores(),
        persistent_workers=True,
        pin_memory=given.device.startswith("cuda"),
    )


def plain(folder, given):
    loader = plain_loader(folder, given)
    network = timm.create_model(given.backbone, num_classes=CLASSES).to(given.device)
    optimizer, clock = torch.optim.AdamW(network.parameters()), Clock(given)
    scaler = torch.GradScaler(enabled=needs_loss_scaling(given.device))
    for _ in range(given.epochs):
        for batch in loader:
            clock.tick()
            images, labels = (part.to(given.device, non_blocking=True) for part in batch)
            with autocast(given.device, True):
                loss = torch.nn.functional.cross_entropy(network(images), labels)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    return clock.rate


def ours(folder, test, given):
    clock, loss = Clock(given), CrossEntropy.loss
    CrossEntropy.loss = lambda *arguments: clock.tick() or loss(*arguments)
    names = ("backbone", "size", "batch_size", "epochs", "device")
    options = {name: getattr(given, name) for name in names}
    fewlabel.train(folder, test=test, method="finetune", pretrained=False, **options)
    return clock.rate


def supply(folder, given):
    """Of the DataLoader, and of fewlabel in processes and on threads."""
    samples = survey(read_dataset([folder])).dataset.train
    labels = Labels(np.zeros(len(samples), int), np.arange(len(samples)), 1)
    steps = given.epochs * (given.images // given.batch_size)
    schedule = Schedule(steps=steps, batch_size=given.batch_size, lr=0, backbone_lr=0)

    workers.FEWEST = 2

    def own(may_fork):
        pictures = TrainingImages(samples, Preprocessing(width=given.size, height=given.size))
        task = CrossEntropy(pictures, labels, Augmentation())
        return batches(task, schedule, 0, given.device, may_fork=may_fork)

    for stream in (chain(*[plain_loader(folder, given)] * given.epochs), own(True), own(False)):
        clock = Clock(given)
        for _ in stream:
            clock.tick()
        yield clock.rate


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--device", default="cuda")
    options.add_argument("--backbone", default="resnet18")
    for name, default in {"size": 224, "batch-size": 64, "images": 5120, "epochs": 4}.items():
        options.add_argument(f"--{name}", type=int, default=default)
    given = options.parse_args()
    if given.device.startswith("cuda") and not torch.cuda.is_available():
        raise SystemExit("There is no CUDA card here.")
    with tempfile.TemporaryDirectory() as scratch:
        folder, test = (
            write_pictures(Path(scratch) / name, seeds, CLASSES, (500, 375))
            for name, seeds in (("a", range(20, 20 + given.images)), ("b", range(20)))
        )
        if given.device == "meta":
            rates = list(supply(folder, given))
        else:
            rates = [plain(folder, given), ours(folder, test, given)]
    row("Fine-tuning", "Images a second", "Ratio")
    for name, rate in zip(("DataLoader loop", "fewlabel", "On threads"), rates, strict=False):
        row(name, rate, rate / rates[0])


if __name__ == "__main__":
    main()
