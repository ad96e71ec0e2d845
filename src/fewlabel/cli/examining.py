"""The commands that look at a model or at data."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fewlabel
from fewlabel.cli.parameters import (
    Device,
    Group,
    Json,
    Missing,
    Model,
    Precision,
)

commands = typer.Typer()


@commands.command()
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


@commands.command()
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
