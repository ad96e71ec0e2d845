"""A folder of ours that is replaced whole, and only while it holds nothing of the user's."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabel.cache import file_digest
from fewlabel.data.files import OUTPUT_MARKER
from fewlabel.errors import FewlabelError

_DISPOSABLE = (OUTPUT_MARKER, ".DS_Store", "Thumbs.db")


def check_folder(folder: Path, overwrite: bool) -> None:
    """The marker lists what we wrote, so that labels corrected since then are not lost."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise FewlabelError(f"{folder} is a file. Give a new folder.")
    try:
        written = json.loads((folder / OUTPUT_MARKER).read_bytes())
    except (OSError, ValueError):
        written = {}
    for name, path in _files(folder):
        if name in written and not overwrite:
            raise FewlabelError(f"{folder} exists. Choose another name, or pass --overwrite.")
        if name not in written or path.is_symlink() or written[name] != file_digest(path):
            raise FewlabelError(f"{path} is not as fewlabel wrote it. Give a new folder.")


@contextmanager
def replacing_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A hidden folder to fill, which takes the place of `folder` once it is complete."""
    check_folder(folder, overwrite)
    folder = folder.resolve()
    draft, old = (folder.with_name(f".{use}-{secrets.token_hex(6)}") for use in ("draft", "old"))
    draft.mkdir(parents=True)
    try:
        yield draft
        digests = {name: file_digest(path) for name, path in _files(draft)}
        (draft / OUTPUT_MARKER).write_text(json.dumps(digests, indent=0))
        check_folder(folder, overwrite)  # the user may have worked in it meanwhile
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in folder.rglob("*"):
        if (path.is_symlink() or not path.is_dir()) and path.name not in _DISPOSABLE:
            yield path.relative_to(folder).as_posix(), path
