"""Writing files so that none is ever half-written, or replaced without leave."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabel.errors import FewlabelError


def refuse_existing(*paths: Path, overwrite: bool) -> None:
    for path in paths:
        if path.is_dir():
            raise FewlabelError(f"{path} is a folder. Choose another name.")
        if path.exists() and not overwrite:
            raise FewlabelError(f"{path} exists. Choose another name, or pass --overwrite.")


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        if durable:
            flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def inert(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text and does not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
