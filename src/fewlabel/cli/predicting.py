"""The command that uses a model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fewlabel
from fewlabel.cli.parameters import Device, Json, Model, Overwrite, Precision
from fewlabel.errors import FewlabelError

commands = typer.Typer()


@commands.command()
def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Images, or folders of them.", metavar="INPUT...")],
    as_json: Json = False,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A .csv, .json or .jsonl, or a folder.")
    ] = None,
    format: Annotated[
        str | None,
        Option(help="Where the suffix does not tell: pictures, jsonl, csv, coco, and so on."),
    ] = None,
    threshold: Annotated[float | None, Option(help="The least confidence to report.")] = None,
    precision: Precision = None,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Label images with a model."""
    from fewlabel.cli.printing import PredictionPrinter
    from fewlabel.data.files import find_images

    predictor = fewlabel.load(model, precision=precision, device=device)
    if not (paths := list(find_images(inputs))):
        raise FewlabelError(f"there are no images in {', '.join(map(str, inputs))}.")
    printer = PredictionPrinter(len(paths), as_json, must_finish=output is not None)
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
        for _ in printer.watch(predictor.answers(paths, threshold)):
            pass
    raise typer.Exit(printer.finish())
