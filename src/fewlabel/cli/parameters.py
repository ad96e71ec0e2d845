"""Arguments and options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from fewlabel.tasks import TASKS

Model = Annotated[Path, Argument(help="A model folder.", metavar="MODEL")]
NewModel = Annotated[Path, Option("-o", "--output", help="The model folder to write.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an earlier output, if it is unchanged.")
]
Task = Annotated[
    str | None, Option(help=f"The kind of model: {', '.join(TASKS)}. By default, the data decides.")
]
Classes = Annotated[
    str | None,
    Option(
        help="Class names, as cat,dog or in a file with a 'name' or 'name: description' a line."
    ),
]
Group = Annotated[
    str | None,
    Option(
        help="Keep related images, such as one patient's, on one side of every split. Give a "
        "column, a folder level or a file-name pattern. 'none' ignores a column such as patient_id."
    ),
]
Missing = Annotated[
    Literal["unlabeled", "background"],
    Option(help="Whether an image without labels is unlabeled, or shows none of the classes."),
]
LabelColumn = Annotated[
    str | None,
    Option(help="The column of a table that holds the labels. 'folder' takes the folders' names."),
]
LabelPattern = Annotated[
    str | None, Option(help="A regular expression that finds the class in a file's name.")
]
Encoding = Annotated[
    str | None, Option(help="The encoding of text files, such as cp1252. UTF-8 by default.")
]
Every = Annotated[int, Option(help="From a video, take every Nth frame.")]
Precisions = Literal["auto", "float32", "bf16", "int8"]
Precision = Annotated[
    Precisions | None, Option(help="The number format to compute in. By default, the model's own.")
]
Device = Annotated[str, Option(help="Where to compute: auto, cpu, cuda or mps.")]
Seed = Annotated[int, Option(help="The seed of all random choices.")]


def forwarded(parameters: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """Return a command's parameters as its function's keywords, less the command's `own`."""
    return {name: value for name, value in parameters.items() if name not in own}
