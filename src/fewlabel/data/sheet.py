"""CSV files: read as a spreadsheet saves them, and written so that one shows them right."""

import codecs
import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO

from fewlabel.data.files import is_image_name
from fewlabel.data.text import read_text
from fewlabel.errors import FewlabelError
from fewlabel.outputs import inert

TABLE_SUFFIXES = (".csv", ".tsv")

# Header names as `_column_key` spells them, likeliest first.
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
        keys = self._keys
        return next((keys.index(key) for key in map(_column_key, names) if key in keys), None)

    def top(self, column: int) -> list[str]:
        """A column's first filled cells."""
        return list(islice((cells[column] for _, cells in self.rows if cells[column]), _TOP))

    @cached_property
    def _keys(self) -> list[str]:
        return [_column_key(cell) for cell in self.header]


def may_hold_labels(name: str) -> bool:
    """By a file's name. Kaggle's sample_submission.csv gives every test image a made-up label."""
    return name.lower().endswith(TABLE_SUFFIXES) and "submission" not in name.lower()


def write_sheet(file: IO[bytes], rows: Iterable[Iterable[object]]) -> None:
    """No cell runs as a formula, and a byte-order mark tells a spreadsheet that this is UTF-8."""
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file, "backslashreplace"))
    writer.writerows([_inert_cell(str(cell)) for cell in row] for row in rows)


def _column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name


def _inert_cell(text: str) -> str:
    """Inert text. What already looks inert gets another quote, so that reading is exact."""
    bare = text.lstrip("'")
    return text if inert(bare) == bare else f"'{text}"


def live(sheet: Sheet) -> Sheet:
    """Take off the quotes that `write_sheet` adds, in place."""
    for cells in (sheet.header, *(cells for _, cells in sheet.rows)):
        cells[:] = [c[1:] if c[:1] == "'" and _inert_cell(c[1:]) == c else c for c in cells]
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
    known = any(_column_key(cell) in FILE_COLUMNS + LABEL_COLUMNS for cell in cells)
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
