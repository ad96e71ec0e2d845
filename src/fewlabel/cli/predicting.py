"""The command that uses a model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fewlabel
from fewlabel.cli.parameters import Device, Every, Json, Model, Overwrite, Precision
from fewlabel.errors import FewlabelError

commands = typer.Typer()


@commands.command()
def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Images, videos, or folders.", metavar="INPUT...")],
    as_json: Json = False,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A .csv, .json, .jsonl or .mp4, or a folder.")
    ] = None,
    format: Annotated[
        str | None,
        Option(help="What -o writes, if its suffix does not say: sorted, crops, masks, coco, etc."),
    ] = None,
    threshold: Annotated[float | None, Option(help="The least confidence to report.")] = None,
    every: Every = 1,
    classes: Annotated[
        str | None, Option(help="The classes that a detector reports, as cat,dog.")
    ] = None,
    iou: Annotated[
        float | None, Option(help="The overlap at which a detector's box removes a weaker one.")
    ] = None,
    across_classes: Annotated[
        bool, Option("--across-classes", help="Let a box remove those of other classes too.")
    ] = False,
    precision: Precision = None,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Label images or videos with a model."""
    from fewlabel.api.inputs import files_of, is_video, with_frames
    from fewlabel.cli.printing import PredictionPrinter
    from fewlabel.data.video.frames import check_every, count_frames

    check_every(every)
    predictor = fewlabel.load(model, precision=precision, device=device)
    wanted = None if classes is None else _class_names(classes, predictor.classes)
    predictor = predictor.adjusted(wanted, iou, across_classes)
    if not (paths := files_of(inputs, predictor.answers_masks)):
        raise FewlabelError(f"there are no images in {', '.join(map(str, inputs))}.")
    total = sum(count_frames(path, every) if is_video(path) else 1 for path in paths)
    printer = PredictionPrinter(total, as_json, must_finish=output is not None)
    if output:
        fewlabel.predict_to(
            predictor,
            paths,
            output,
            format=format,
            threshold=threshold,
            every=every,
            overwrite=overwrite,
            watch=printer.watch,
        )
    elif format:
        raise FewlabelError("--format needs -o.")
    else:
        for _ in printer.watch(predictor.answers(with_frames(paths, every), threshold)):
            pass
    raise typer.Exit(printer.finish())


def _class_names(text: str, known: tuple[str, ...]) -> list[str]:
    """Split at commas, unless the whole text is a class's name."""
    return [text] if text in known else [name.strip() for name in text.split(",")]
