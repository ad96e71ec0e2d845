"""Distill a small CNN into an MLP on MNIST, beside the same MLP trained alone.

    python examples/distill_mlp.py MNIST    # a folder with train/0 ... train/9, and test/

Every network sees the same 50 labels a digit. Only the student also sees the other images, without
their labels.
"""

import sys
from pathlib import Path

import torch
from torch import nn

import fewlabel


def cnn() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(
        *block(1, 16), *block(16, 32), *block(32, 64), nn.Flatten(), nn.Linear(576, 10)
    )


def mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 256), nn.ReLU(), nn.Linear(256, 10))


def main(mnist: Path) -> None:
    torch.manual_seed(0)
    files = {digit.name: sorted(digit.iterdir()) for digit in sorted((mnist / "train").iterdir())}
    labeled = {digit: paths[:50] for digit, paths in files.items()}
    unlabeled = [path for paths in files.values() for path in paths[50:]]
    # A mirrored digit is no digit.
    common = {"test": mnist / "test", "size": 28, "pretrained": False, "flips": False}

    teacher = fewlabel.train(labeled, backbone=cnn(), epochs=30, **common)
    alone = fewlabel.train(labeled, backbone=mlp(), epochs=120, **common)
    student = fewlabel.distill(
        teacher.model,
        labeled,
        unlabeled=unlabeled,
        student=mlp(),
        epochs=20,
        temperature=4,
        **common,
    )
    for name, trained in (("CNN", teacher), ("MLP alone", alone), ("MLP distilled", student)):
        print(f"{name}: {trained.score.value:.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
