"""The cells of Excel and OpenDocument workbooks, as text."""

from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from fewlabel.errors import FewlabelError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, by its name."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            merged = path.suffix.lower() != ".ods"  # whose merged cells calamine cannot tell
            return {
                name: _rows(book.get_sheet_by_name(name, load_merged_cells=merged))
                for name in shown
            }
    except (CalamineError, OSError) as error:
        raise FewlabelError(
            f"cannot read the workbook {path}: {error}. Save it again, or as CSV."
        ) from error


def _rows(sheet: CalamineSheet) -> list[list[str]]:
    rows = [list(map(_text, cells)) for cells in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged down over several rows gives its value to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(cell: object) -> str:
    """Spell a cell as a spreadsheet shows it: whole numbers are stored as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
