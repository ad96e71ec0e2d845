"""Writing files so that none is ever half-written, or replaced without leave."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabel.errors import FewlabelError

DRAFT = ".draft-"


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
    draft = path.with_name(f"{_draft_prefix(path)}{os.urandom(6).hex()}{path.suffix}")
    try:
        with writing(path, draft):
            yield draft
            if durable:
                flush(draft)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(output: Path, draft: Path) -> Iterator[None]:
    """An error names `output`, where it would name no file or a hidden one."""
    try:
        yield
    except OSError as error:
        if error.errno and Path(error.filename or draft).is_relative_to(draft):
            error.filename = str(output)
        raise


def drafts_of(path: Path) -> list[Path]:
    """Those being written, and those of writers that were killed."""
    return list(path.parent.glob(f"{_draft_prefix(path)}*"))


def _draft_prefix(path: Path) -> str:
    return f"{DRAFT}{zlib.crc32(os.fsencode(path.name)):08x}-"


def flush(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def inert(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text and does not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
