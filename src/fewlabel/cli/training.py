"""The commands that make a model from images."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import fewlabel
from fewlabel.cli.parameters import (
    Classes,
    Device,
    Encoding,
    Every,
    Group,
    LabelColumn,
    LabelPattern,
    Missing,
    Model,
    NewModel,
    Overwrite,
    Precisions,
    Seed,
    Task,
)

commands = typer.Typer()

Unlabeled = Annotated[
    list[Path] | None, Option(help="Unlabeled images to learn from too. May be repeated.")
]
Test = Annotated[Path | None, Option(help="Labeled images to score on.")]
Pretrained = Annotated[bool, Option(help="Start from pretrained weights, or from random ones.")]
Size = Annotated[int | None, Option(help="The side of the network's input, in pixels.")]
Flips = Annotated[bool | None, Option(help="Mirror the images. By default, the data decides.")]
Colour = Annotated[
    bool | None,
    Option(
        "--colour/--no-colour",
        "--color/--no-color",
        help="Vary the colours. By default, the data decides.",
    ),
]
Budget = Annotated[str | None, Option(help="A time limit for the whole run, such as 90s or 2m.")]
Epochs = Annotated[
    float | None, Option(help="Passes over the images. By default, the method decides.")
]
BatchSize = Annotated[int | None, Option(help="Images in each training step; regions for R-CNN.")]
TrainingPrecision = Annotated[
    Precisions, Option(help="The number format to compute in; auto takes the fastest.")
]


@commands.command()
def train(
    data: Annotated[
        list[Path], Argument(help="Class folders, CSV files, or VOC, COCO or YOLO data.")
    ],
    output: NewModel,
    unlabeled: Unlabeled = None,
    every: Every = 1,
    test: Test = None,
    task: Task = None,
    classes: Classes = None,
    method: Annotated[
        str, Option(help="One of the task's methods, such as probe, finetune, self-train or yolo.")
    ] = "auto",
    pool: Annotated[bool, Option(help="Learn from the unlabeled images inside DATA.")] = True,
    rounds: Annotated[
        int | None, Option(help="Rounds of self-training on the unlabeled images.")
    ] = None,
    extend: Annotated[Path | None, Option(help="A model to add DATA's classes to.")] = None,
    recall: Annotated[
        list[str] | None,
        Option(help="The share of a class that a classifier must find, as in defect=0.95."),
    ] = None,
    false_alarms: Annotated[
        str | None,
        Option(help="The share of good images that may be called anomalous; 5% by default."),
    ] = None,
    backbone: Annotated[
        str | None, Option(help="A timm or torchvision name, a weights file or a model folder.")
    ] = None,
    weights: Annotated[Path | None, Option(help="The backbone's weights, from a file.")] = None,
    pretrained: Pretrained = True,
    head: Annotated[
        Literal["linear", "hidden"], Option(help="A linear classifier, or one with a hidden layer.")
    ] = "linear",
    scorer: Annotated[
        Literal["svm", "softmax"] | None,
        Option(help="What scores R-CNN's regions; svm by default."),
    ] = None,
    size: Size = None,
    normalize: Annotated[
        Literal["backbone", "dataset"],
        Option(help="Normalize pixels by the backbone's statistics, or by your images'."),
    ] = "backbone",
    lr: Annotated[float | None, Option(help="The head's learning rate.")] = None,
    backbone_lr: Annotated[float | None, Option(help="The backbone's learning rate.")] = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    optimizer: Annotated[
        Literal["adamw", "sgd"] | None, Option(help="The optimizer; adamw by default.")
    ] = None,
    flips: Flips = None,
    colour: Colour = None,
    budget: Budget = None,
    precision: TrainingPrecision = "auto",
    device: Device = "auto",
    group: Group = None,
    missing_labels: Missing = "unlabeled",
    label_column: LabelColumn = None,
    label_pattern: LabelPattern = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on labeled images, and on any unlabeled ones."""
    print(fewlabel.train(**locals()).summary(output))


@commands.command()
def distill(
    model: Model,
    images: Annotated[list[Path], Argument(help="Images, labeled or not.", metavar="IMAGES...")],
    output: NewModel,
    unlabeled: Unlabeled = None,
    every: Every = 1,
    test: Test = None,
    student: Annotated[
        str | None, Option(help="A timm or torchvision name, or a model folder.")
    ] = None,
    weights: Annotated[
        Path | None, Option(help="The student's first weights, from a file.")
    ] = None,
    pretrained: Pretrained = True,
    size: Size = None,
    temperature: Annotated[
        float | None, Option(help="The softmax temperature of a classifier's loss.")
    ] = None,
    teacher_weight: Annotated[
        float | None, Option(help="The weight of the loss against the teacher's answers.")
    ] = None,
    label_weight: Annotated[
        float | None, Option(help="The weight of the loss against the labels.")
    ] = None,
    lr: Annotated[float | None, Option(help="The learning rate.")] = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    flips: Flips = None,
    colour: Colour = None,
    budget: Budget = None,
    precision: TrainingPrecision = "auto",
    device: Device = "auto",
    group: Group = None,
    missing_labels: Missing = "unlabeled",
    label_column: LabelColumn = None,
    label_pattern: LabelPattern = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Teach a small, fast model what a large one knows."""
    print(fewlabel.distill(**locals()).summary(output))


@commands.command()
def demo(
    output: Annotated[
        Path | None, Option("-o", "--output", help="A new folder to work in.")
    ] = None,
) -> None:
    """Train and predict on handwritten digits, and show the commands."""
    fewlabel.demo(output, lambda line: print(line, flush=True))
