"""Reading a `.names` file: one class a line."""

from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.progress import log


def read_names(path: str | Path, classes: int) -> list[str]:
    """The first `classes` names. Repeated names stay distinct classes."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FewlabelError(f"Cannot read the names {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FewlabelError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise FewlabelError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    lines = [line.strip() for line in text.rstrip().split("\n")]
    names = [line for line in lines if line]
    if len(names) < classes:
        raise FewlabelError(
            f"{path} has {len(names)} names, but the model has {classes} classes. "
            "Give one name a line, in the order of training."
        )
    if len(names) > classes:
        if "" in lines[:classes]:  # Darknet counts it as a class, and here it may be one
            raise FewlabelError(
                f"{path} line {lines.index('') + 1} is blank. Name that class, or remove the line."
            )
        log.info(f"Using the first {classes:,} of the {len(names):,} names in {path}.")
    return names[:classes]
