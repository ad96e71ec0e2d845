"""The CSV file of a person's answers. Each change is on the disk before it is reported."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

from fewlabel.atomic_write import replacing
from fewlabel.data.files import relative_name
from fewlabel.data.tables.sheet import (
    MODEL_LABEL_COLUMN,
    read_sheet,
    unescape_formulas,
    write_sheet,
)
from fewlabel.data.text_files import EncodingError
from fewlabel.errors import FewlabelError

_HEADER = ["path", "label", MODEL_LABEL_COLUMN]


@dataclass(frozen=True)
class Answer:
    """A person's label for one image."""

    label: str  # "" if the image was skipped
    guess: str  # what the page showed; "" if nothing


class AnswerFile:
    """The answers in the order given. Edits that were made to the file meanwhile are kept."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise FewlabelError(f"cannot write the labels to {path}. Give a name ending in .csv.")
        self.path = path.resolve()
        self.rows: dict[str, Answer] = {}  # by `name_of`
        self._header, self._content = _HEADER, b""
        self._notes: dict[str, list[str]] = {}  # the cells of columns that the user has added
        self.refresh()
        if not self._content:  # a place that cannot be written is better found now
            self._save({})

    def name_of(self, image: Path) -> str | None:
        """Return the image's path from the file's folder, or None if a CSV cannot hold it."""
        name = relative_name(image, self.path.parent)
        if any(c in "\r\n\\" or "\ud800" <= c <= "\udfff" for c in name):
            return None
        return f"./{name}" if name[0].isspace() else name

    def refresh(self) -> None:
        """Read the file again if it has changed."""
        content = self.path.read_bytes() if self.path.exists() else self._content
        if content == self._content:
            return
        try:
            sheet = unescape_formulas(read_sheet(self.path))
        except EncodingError:  # --encoding is for DATA: this file is written back, as UTF-8
            raise FewlabelError(
                f"the encoding of {self.path} is not UTF-8. Save it as 'CSV UTF-8'."
            ) from None
        ours = [column for name in _HEADER if (column := sheet.column(name)) is not None]
        if len(ours) < len(_HEADER):
            raise FewlabelError(
                f"{self.path} does not have the columns {', '.join(_HEADER)}. "
                "Choose another name, and give this file with --labeled."
            )
        header, *rows = (
            [*(cells[i] for i in ours), *(cell for i, cell in enumerate(cells) if i not in ours)]
            for cells in (sheet.header, *(cells for _, cells in sheet.rows))
        )
        firsts: dict[str, list[str]] = {}
        for (line, _), row in zip(sheet.rows, rows, strict=True):
            if firsts.setdefault(row[0], row) != row:  # the next answer would erase one of them
                raise FewlabelError(
                    f"{self.path}, line {line}: the path '{row[0]}' has another row. Keep one."
                )
        self.rows = {name: Answer(label, guess) for name, label, guess, *_ in rows}
        self._header, self._notes = header, {row[0]: row[len(ours) :] for row in rows}
        self._content = content

    def put(self, name: str, answer: Answer | None) -> None:
        """Save an image's answer, or remove its row for None."""
        self.refresh()
        rows = {other: given for other, given in self.rows.items() if other != name}
        self._save(rows | ({name: answer} if answer else {}))

    def _save(self, rows: dict[str, Answer]) -> None:
        cells = ((name, a.label, a.guess, *self._notes.get(name, ())) for name, a in rows.items())
        write_sheet(file := io.BytesIO(), [self._header, *cells])
        content = file.getvalue()
        with replacing(self.path) as draft:
            draft.write_bytes(content)
        if os.name == "posix":  # the renaming must outlast a power cut too
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        self.rows, self._content = rows, content
