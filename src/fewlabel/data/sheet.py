"""A CSV file as a spreadsheet saves it, read into a header and rows."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fewlabel.data.files import is_image_name
from fewlabel.data.text import read_text
from fewlabel.errors import FewlabelError
from fewlabel.outputs import inert

TABLE_SUFFIXES = (".csv", ".tsv")

# Header names as `column_key` spells them, likeliest first.
FILE_COLUMNS = (
    *("path", "filepath", "imagepath", "filename", "file", "imagename", "imagefile", "image"),
    *("img", "fname", "imageid", "imgid", "id", "name"),
)
LABEL_COLUMNS = ("label", "labels", "labelname", "classname", "class", "category", "target")
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
GUESS_COLUMN = "model_label"

_TOP = 50  # rows that are enough to tell the layout


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str]  # blanks, if the file has none
    rows: list[tuple[int, list[str]]]  # the line number, and at least as many cells as the header

    def column(self, *names: str) -> int | None:
        """The column of the first of these names that the header has."""
        keys = [column_key(cell) for cell in self.header]
        return next((keys.index(key) for key in map(column_key, names) if key in keys), None)

    def top(self, column: int) -> list[str]:
        """A column's first filled cells."""
        return list(islice((cells[column] for _, cells in self.rows if cells[column]), _TOP))


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name


def inert_cell(text: str) -> str:
    """Inert text. What already looks inert gets another quote, so that reading is exact."""
    bare = text.lstrip("'")
    return text if inert(bare) == bare else f"'{text}"


def live(sheet: Sheet) -> Sheet:
    """Undo `inert_cell`, in place."""
    for _, cells in sheet.rows:
        cells[:] = [c[1:] if c[:1] == "'" and inert_cell(c[1:]) == c else c for c in cells]
    return sheet


def read_sheet(path: Path, *, peek: bool = False) -> Sheet:
    """Blank rows, titles above the header and repeats of the header are left out.

    A `peek` gives only the first rows, and no warning.
    """
    text = read_text(path, quiet=peek)
    try:
        delimiter = max(",;\t|", key=lambda mark: _merit(_rows(text, mark, _TOP)))
        rows = _rows(text, delimiter, _TOP if peek else None)
    except csv.Error as error:
        raise FewlabelError(f"{path} is not a valid CSV file: {error}") from error
    start = _first_data_row([cells for _, cells in rows[:_TOP]])
    header = rows[start - 1][1] if start else []
    rows = [row for row in rows[start:] if row[1] != header]
    header = header or [""] * max((len(cells) for _, cells in rows[:_TOP]), default=0)
    for _, cells in rows:
        cells += [""] * (len(header) - len(cells))
    return Sheet(path, header, rows)


def _rows(text: str, delimiter: str, limit: int | None = None) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    filled = ([cell.strip() for cell in cells] for cells in reader if "".join(cells).strip())
    return [(reader.line_num, cells) for cells in islice(filled, limit)]


def _merit(rows: list[tuple[int, list[str]]]) -> int:
    """The right delimiter divides the most rows, and sets known names and file names free."""
    return sum(
        1 + _is_header(cells) + any(map(is_image_name, cells)) for _, cells in rows if cells[1:]
    )


def _is_header(cells: list[str]) -> bool:
    known = any(column_key(cell) in FILE_COLUMNS + LABEL_COLUMNS for cell in cells)
    return known and not any(map(is_image_name, cells))


def _first_data_row(rows: list[list[str]]) -> int:
    first_file = next((i for i, cells in enumerate(rows) if any(map(is_image_name, cells))), None)
    above = list(enumerate(rows[:first_file]))
    wide = [(i, cells) for i, cells in above if sum(map(bool, cells)) > 1]
    for i, cells in wide or above:
        if _is_header(cells):
            return i + 1
    if first_file is not None:
        return wide[-1][0] + 1 if wide else 0
    # Ids without a suffix, under unknown names: a header is the row without a digit.
    return wide[0][0] + 1 if wide and not re.search(r"\d", "".join(wide[0][1])) else 0
