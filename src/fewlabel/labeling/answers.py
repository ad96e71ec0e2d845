"""The CSV file of a person's answers."""

import io
import os
from pathlib import Path

from fewlabel.atomic_write import replacing
from fewlabel.data.files import relative_name
from fewlabel.data.tables.sheet import Sheet, read_sheet, unescape_formulas, write_sheet
from fewlabel.data.text_files import EncodingError, located
from fewlabel.errors import FewlabelError
from fewlabel.labeling.layouts import LAYOUTS, Layout
from fewlabel.labeling.records import Answer, Answers


class AnswerFile:
    """Reads and writes the file whole. Columns that the user has added are kept."""

    def __init__(self, path: Path, view: str | None = None) -> None:
        """Open a file, which may not exist yet. Without a `view`, its columns tell which it has."""
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise FewlabelError(f"cannot write the labels to {path}. Give a name ending in .csv.")
        self.path = path.resolve()
        self.view = view or "classes"
        self._content, self._added = b"", dict[str, str]()  # the headings of the user's columns
        if not view and self._bytes():
            sheet = self._sheet()
            fitting = (name for name, layout in LAYOUTS.items() if _columns(sheet, layout))
            self.view = next(fitting, self.view)
        self.layout = LAYOUTS[self.view]

    def name_of(self, image: Path) -> str | None:
        """Return the image's path from the file's folder, or None if a CSV cannot hold it."""
        name = relative_name(image, self.path.parent)
        if any(c in "\r\n\\" or "\ud800" <= c <= "\udfff" for c in name):
            return None
        return f"./{name}" if name[0].isspace() else name

    @property
    def is_blank(self) -> bool:
        return not self._bytes()

    def read_if_changed(self) -> Answers | None:
        """Read the file, unless it is as last seen. One that is gone or blank has not changed."""
        if (content := self._bytes()) in (b"", self._content):
            return None
        sheet = self._sheet()
        if not (ours := _columns(sheet, self.layout)):
            raise FewlabelError(
                f"{self.path} does not have the columns {', '.join(self.layout.columns)}. "
                "Choose another name, and give this file with --labeled or --correct."
            )
        width = max([len(sheet.header), *(len(cells) for _, cells in sheet.rows)])
        added: dict[str, str] = {}
        places = [place for place in range(width) if place not in ours]
        for place in places:
            heading = sheet.header[place] if place < len(sheet.header) else ""
            added[heading if heading not in added else f"{heading} {place}"] = heading
        answers: Answers = {}
        for line, cells in sheet.rows:
            cells = cells + [""] * (width - len(cells))
            name, *own = (cells[place] for place in ours)
            notes = {key: cells[i] for key, i in zip(added, places, strict=True) if cells[i]}
            with located(f"{self.path}, line {line}"):
                answers[name] = self.layout.with_row(answers.get(name), (own, notes))
        self._content, self._added = content, added
        return answers

    def as_stored(self, answer: Answer) -> Answer:
        """Return an answer as it would be read back."""
        stored = None
        for row in self.layout.rows(answer):
            stored = self.layout.with_row(stored, row)
        return stored or Answer(None)

    def write(self, answers: Answers) -> None:
        """Replace the file, and return once it is on the disk."""
        rows = [(name, *row) for name, one in answers.items() for row in self.layout.rows(one)]
        added = self._added | {k: k for *_, notes in rows for k in notes if k not in self._added}
        body = ([name, *cells, *(notes.get(k, "") for k in added)] for name, cells, notes in rows)
        write_sheet(file := io.BytesIO(), [[*self.layout.columns, *added.values()], *body])
        if self.path.exists():  # renaming alone would get past a file that is marked read-only
            self.path.open("ab").close()
        write_durably(self.path, file.getvalue())
        self._content = file.getvalue()

    def _bytes(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _sheet(self) -> Sheet:
        try:
            return unescape_formulas(read_sheet(self.path))
        except EncodingError:  # --encoding is for DATA: this file is written back, as UTF-8
            raise FewlabelError(
                f"the encoding of {self.path} is not UTF-8. Save it as 'CSV UTF-8'."
            ) from None


def write_durably(path: Path, content: bytes) -> None:
    """Replace a file in a way that outlasts a power cut."""
    with replacing(path) as draft:
        draft.write_bytes(content)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _columns(sheet: Sheet, layout: Layout) -> list[int] | None:
    found = [column for name in layout.columns if (column := sheet.column(name)) is not None]
    return found if len(found) == len(layout.columns) else None
