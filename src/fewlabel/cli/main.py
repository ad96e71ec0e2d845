"""The `fewlabel` command. Each function imports what it uses, so that `--help` is quick."""

import io
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import fewlabel
from fewlabel.errors import FewlabelError

app = typer.Typer(
    help="Few labels in, a small fast vision model out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[Path, Argument(help="A model folder.", metavar="MODEL")]
NewModel = Annotated[Path, Option("-o", "--output", help="The model folder to write.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Group = Annotated[
    str | None,
    Option(help="What ties images together: a CSV column, a folder level or a file-name pattern."),
]
Missing = Annotated[
    Literal["unlabeled", "background"], Option(help="What an image with no file of boxes is.")
]
Precisions = Literal["auto", "float32", "bf16", "int8"]
Precision = Annotated[Precisions | None, Option(help="By default, the model's own.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]


@app.command()
def train(
    data: Annotated[
        list[Path], Argument(help="Class folders, CSV files, or VOC, COCO or YOLO data.")
    ],
    output: NewModel,
    test: Annotated[Path | None, Option(help="Labeled images to score on.")] = None,
    method: Annotated[Literal["auto", "probe", "finetune", "yolo", "rcnn"], Option()] = "auto",
    backbone: Annotated[
        str | None, Option(help="A timm or torchvision name, a weights file or a model folder.")
    ] = None,
    weights: Annotated[Path | None, Option(help="The backbone's weights, from a file.")] = None,
    pretrained: Annotated[bool, Option(help="Start from trained weights.")] = True,
    head: Annotated[
        Literal["linear", "hidden"], Option(help="With or without a hidden layer.")
    ] = "linear",
    scorer: Annotated[
        Literal["svm", "softmax"] | None, Option(help="R-CNN's; svm by default.")
    ] = None,
    size: Annotated[int | None, Option(help="The side of the network's input, in pixels.")] = None,
    normalize: Annotated[
        Literal["backbone", "dataset"], Option(help="Whose mean and deviation.")
    ] = "backbone",
    lr: Annotated[float | None, Option(help="The head's learning rate.")] = None,
    backbone_lr: Annotated[float | None, Option(help="The backbone's learning rate.")] = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    optimizer: Annotated[Literal["adamw", "sgd"] | None, Option()] = None,
    flips: Annotated[bool, Option(help="Mirror images while fine-tuning.")] = True,
    colour: Annotated[
        bool,
        Option(
            "--colour/--no-colour", "--color/--no-color", help="Vary colours while fine-tuning."
        ),
    ] = True,
    budget: Annotated[
        str | None, Option(help="A bound on the whole run, such as 90s or 2m.")
    ] = None,
    precision: Annotated[Precisions, Option()] = "auto",
    device: Device = "auto",
    group: Group = None,
    missing_labels: Missing = "unlabeled",
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on labeled images."""
    arguments = dict(locals())
    trained = fewlabel.train(**arguments)
    print(trained.summary(output))


@app.command()
def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Images, or folders of them.", metavar="INPUT...")],
    as_json: Json = False,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A .csv, .json or .jsonl, or a folder.")
    ] = None,
    format: Annotated[
        Literal["pictures", "jsonl", "csv", "counts", "coco", "voc", "yolo"] | None,
        Option(help="Of the output, where its suffix does not tell."),
    ] = None,
    threshold: Annotated[float | None, Option(help="The least confidence to report.")] = None,
    precision: Precision = None,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Label images with a model."""
    from fewlabel.cli.printing import Printer
    from fewlabel.data.files import find_images

    predictor = fewlabel.load(model, precision=precision, device=device)
    if not (paths := list(find_images(inputs))):
        raise FewlabelError(f"there are no images in {', '.join(map(str, inputs))}.")
    printer = Printer(len(paths), as_json, must_finish=output is not None)
    if output:
        fewlabel.predict_to(
            predictor,
            paths,
            output,
            format=format,
            threshold=threshold,
            overwrite=overwrite,
            watch=printer.watch,
        )
    elif format:
        raise FewlabelError("--format needs -o.")
    else:
        for _ in printer.watch(predictor.stream(paths, threshold=threshold)):
            pass
    raise typer.Exit(printer.finish())


@app.command()
def evaluate(
    model: Model,
    data: Annotated[list[Path], Argument(help="Labeled images. A test split is used if present.")],
    as_json: Json = False,
    threshold: Annotated[float | None, Option(help="A detector's, for its counts.")] = None,
    group: Group = None,
    missing_labels: Missing = "unlabeled",
    precision: Precision = None,
    device: Device = "cpu",
) -> None:
    """Score a model on labeled images."""
    from fewlabel.cli.summaries import evaluation_text

    predictor = fewlabel.load(model, precision=precision, device=device)
    evaluation = fewlabel.evaluate(
        predictor, data, threshold=threshold, group=group, missing_labels=missing_labels
    )
    print(json.dumps(asdict(evaluation)) if as_json else evaluation_text(evaluation))


@app.command("import")
def import_darknet(
    cfg: Annotated[Path, Argument(help="A .cfg file, or darknet53, yolov3 or yolov3-tiny.")],
    weights: Path,
    output: NewModel,
    names: Annotated[Path | None, Option(help="The classes, one a line.")] = None,
    letterbox: Annotated[
        bool | None, Option("--letterbox/--stretch", help="Override the cfg's way of resizing.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a Darknet model into a model folder."""
    fit: Literal["letterbox", "stretch"] | None
    fit = None if letterbox is None else "letterbox" if letterbox else "stretch"
    model = fewlabel.import_darknet(cfg, weights, output, names=names, fit=fit, overwrite=overwrite)
    rule, count = model.manifest.preprocessing, len(model.classes)
    kind = {"classify": "classifier", "detect": "detector"}.get(model.manifest.task)
    what = f"a {kind} of {count:,} class{'es' * (count != 1)}" if kind else "a backbone"
    print(f"Saved {output}: {what}, {rule.width}x{rule.height}, {rule.fit.replace('_', ' ')}.")


@app.command()
def export(
    model: Model,
    output: Annotated[Path, Option("-o", "--output", help="An .onnx, .pth or .weights file.")],
    suppress: Annotated[
        bool, Option("--suppress", help="Put a detector's suppression into the ONNX file.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as a file for other programs."""
    exported = fewlabel.export(model, output, suppress=suppress, overwrite=overwrite)
    print(*exported.notes, f"Saved {', '.join(map(str, exported.files))}.", sep="\n")


@app.command()
def inspect(
    subject: Annotated[list[Path], Argument(help="Data, or a model folder.", metavar="DATA|MODEL")],
    as_json: Json = False,
    group: Group = None,
    missing_labels: Missing = "unlabeled",
) -> None:
    """Show what a dataset or a model holds."""
    from fewlabel.api.inspection import DataSummary
    from fewlabel.cli.summaries import data_text, model_text

    summary = fewlabel.inspect(
        subject[0] if len(subject) == 1 else subject, group=group, missing_labels=missing_labels
    )
    if as_json:
        print(json.dumps(asdict(summary), default=lambda record: record.model_dump()))
    else:
        print(data_text(summary) if isinstance(summary, DataSummary) else model_text(summary))


@app.command()
def demo(
    output: Annotated[
        Path | None, Option("-o", "--output", help="A new folder to work in.")
    ] = None,
) -> None:
    """Train and predict on handwritten digits, and show the commands."""
    fewlabel.demo(output, lambda line: print(line, flush=True))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (FewlabelError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
