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
    Task,
)

commands = typer.Typer()

Unlabeled = Annotated[list[Path] | None, Option(help="A folder of images to learn from too.")]
Test = Annotated[Path | None, Option(help="Labeled images to score on.")]
Pretrained = Annotated[bool, Option(help="Start from trained weights.")]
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
Budget = Annotated[str | None, Option(help="A bound on the whole run, such as 90s or 2m.")]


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
        int | None, Option(help="Of teaching, in which a student takes over.")
    ] = None,
    extend: Annotated[Path | None, Option(help="A model to add DATA's classes to.")] = None,
    recall: Annotated[
        list[str] | None, Option(help="The share of a class to catch, as in defect=0.95.")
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
        Literal["linear", "hidden"], Option(help="With or without a hidden layer.")
    ] = "linear",
    scorer: Annotated[
        Literal["svm", "softmax"] | None, Option(help="R-CNN's; svm by default.")
    ] = None,
    size: Size = None,
    normalize: Annotated[
        Literal["backbone", "dataset"], Option(help="Whose mean and deviation.")
    ] = "backbone",
    lr: Annotated[float | None, Option(help="The head's learning rate.")] = None,
    backbone_lr: Annotated[float | None, Option(help="The backbone's learning rate.")] = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    optimizer: Annotated[Literal["adamw", "sgd"] | None, Option()] = None,
    flips: Flips = None,
    colour: Colour = None,
    budget: Budget = None,
    precision: Annotated[Precisions, Option()] = "auto",
    device: Device = "auto",
    group: Group = None,
    missing_labels: Missing = "unlabeled",
    label_column: LabelColumn = None,
    label_pattern: LabelPattern = None,
    encoding: Encoding = None,
    seed: int = 0,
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
        float | None, Option(help="T, which softens a classifier's answers.")
    ] = None,
    teacher_weight: Annotated[float | None, Option(help="Of the loss against the teacher.")] = None,
    label_weight: Annotated[float | None, Option(help="Of the loss against the labels.")] = None,
    lr: Annotated[float | None, Option(help="The learning rate.")] = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    flips: Flips = None,
    colour: Colour = None,
    budget: Budget = None,
    precision: Annotated[Precisions, Option()] = "auto",
    device: Device = "auto",
    group: Group = None,
    missing_labels: Missing = "unlabeled",
    label_column: LabelColumn = None,
    label_pattern: LabelPattern = None,
    encoding: Encoding = None,
    seed: int = 0,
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
