"""A CSV file of images and labels, with optional columns for the split and the group."""

from dataclasses import dataclass
from pathlib import Path

from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split
from fewlabel.data.files import is_image_name, relative_name
from fewlabel.data.locator import Locator
from fewlabel.data.read_options import ReadOptions
from fewlabel.data.sheet import (
    FILE_COLUMNS,
    GUESS_COLUMN,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    Sheet,
    live,
)
from fewlabel.data.split_names import split_mentioned, split_named
from fewlabel.errors import FewlabelError

_BOX_COLUMNS = ("xmin", "x1", "bbox_x", "x_center")


class NotLabels(FewlabelError):
    """A CSV file about something else, which may lie in a data folder without harm."""


@dataclass(frozen=True)
class _Columns:
    file: int
    label: int
    split: int | None
    group: int | None


def read_table(
    sheet: Sheet, locator: Locator, root: Path, options: ReadOptions, split: Split | None = None
) -> Dataset:
    """Samples are named relative to `root`. `split` is that of rows which give none."""
    columns = _choose_columns(live(sheet), locator, options.group)
    rows: dict[Path, tuple[int, Sample, Split | None]] = {}
    for line, cells in sheet.rows:
        if not cells[columns.file]:
            continue
        try:
            path, sample, stated = _read_row(cells, sheet, columns, locator, root, split)
            first_line, first, first_stated = rows.setdefault(path, (line, sample, stated))
            if first.label is None:
                rows[path] = (line, sample, stated)
            elif sample.label is not None and (first.label, first_stated) != (sample.label, stated):
                raise FewlabelError(
                    f"{sample.name} has another label or split on line {first_line}. Keep one row."
                )
        except FewlabelError as error:
            raise FewlabelError(f"{sheet.path}, line {line}: {error}") from None

    # Without a word on splits, rows follow their images into train/ and test/.
    by_folder = columns.split is None and split is None
    by_folder = by_folder and any(_top_folder(sample) == "train" for _, sample, _ in rows.values())
    found: dict[Split, list[Sample]] = {name: [] for name in SPLITS}
    for _, sample, stated in rows.values():
        role = (_top_folder(sample) if by_folder else stated) or "train"
        if sample.label is None or role == "unlabeled":
            found["unlabeled"].append(Sample(sample.source, sample.name, None, sample.group))
        else:
            found[role].append(sample)
    dataset = Dataset(label_files=[sheet.path])
    label_name = sheet.header[columns.label] or f"column {columns.label + 1}"
    for role, samples in found.items():
        dataset.add(f"{sheet.path} ({label_name})", role, samples)
    return dataset


def _read_row(
    cells: list[str],
    sheet: Sheet,
    columns: _Columns,
    locator: Locator,
    root: Path,
    split: Split | None,
) -> tuple[Path, Sample, Split | None]:
    check_row(cells, sheet, columns.file, columns.label)
    if columns.split is not None:
        split = stated_split(cells[columns.split]) or split
    written = cells[columns.file]
    # A missing image stays in, so that the survey names it among the unreadable.
    path, *others = locator.find(written, split) or [locator.base / written]
    if others:
        raise FewlabelError(f"'{written}' could be {path} or {others[0]}. Write more of its path.")
    group = None if columns.group is None else cells[columns.group] or None
    return path, Sample(path, relative_name(path, root), cells[columns.label] or None, group), split


def check_row(cells: list[str], sheet: Sheet, file: int, label: int) -> None:
    if any(cells[len(sheet.header) :]):
        raise FewlabelError("more cells than the header has. Quote a value that holds a comma.")
    if "\n" in cells[file] + cells[label]:
        raise FewlabelError("a file name or label runs over several lines. Close its quote.")


def stated_split(cell: str) -> Split | None:
    split = split_mentioned(cell)
    if cell and split is None:
        raise FewlabelError(f"the split '{cell}' is none of train, val, test and unlabeled.")
    return split


def is_prediction(sheet: Sheet) -> bool:
    """Whether `predict` wrote it, and no person has added a column of labels."""
    guesses = sheet.column("predicted_label") is not None and sheet.column(*LABEL_COLUMNS) is None
    return guesses or _holds_counts(sheet)


def holds_guesses(sheet: Sheet) -> bool:
    """Whether it has a model's labels, and not one of a person's."""
    label = sheet.column(*LABEL_COLUMNS)
    return sheet.column(GUESS_COLUMN) is not None and (label is None or not sheet.top(label))


def refuse_guesses(sheet: Sheet) -> None:
    if holds_guesses(sheet):
        raise NotLabels(
            f"{sheet.path} holds no labels: {GUESS_COLUMN} is a model's guess. "
            "Write those that a person has checked in a column named 'label'."
        )


def _holds_counts(sheet: Sheet) -> bool:
    return sheet.header[:1] + sheet.header[-2:] == ["path", "total", "error"]


def _top_folder(sample: Sample) -> Split | None:
    return split_named(sample.name.partition("/")[0]) if "/" in sample.name else None


def _choose_columns(sheet: Sheet, locator: Locator, group_name: str | None) -> _Columns:
    if not sheet.rows:
        raise NotLabels(f"{sheet.path} has no rows. It needs a row for each image and its label.")
    label = sheet.column(*LABEL_COLUMNS)
    refuse_guesses(sheet)
    if _holds_counts(sheet):
        raise NotLabels(f"{sheet.path} holds a model's counts, not labels.")
    if is_prediction(sheet):
        raise NotLabels(
            f"{sheet.path} holds predictions. To use them, rename predicted_label to label."
        )
    file = file_column(sheet, locator, label)
    if sheet.column(*_BOX_COLUMNS) is not None:
        raise FewlabelError(
            f"{sheet.path} holds only part of each box. Name its columns xmin, ymin, xmax and "
            "ymax, or x, y, width and height."
        )
    split, group = sheet.column(*SPLIT_COLUMNS), sheet.column(group_name or "group")
    if label is None:
        taken = (file, split, group)
        rest = [i for i in range(len(sheet.header)) if i not in taken and sheet.top(i)]
        rest = [i for i in rest if sheet.header[i]] or rest  # pandas writes a nameless index
        if not rest:
            raise NotLabels(f"{sheet.path} has no labels. Add a column named 'label'.")
        if len(rest) > 1:
            names = ", ".join(sheet.header[i] or f"column {i + 1}" for i in rest[:8])
            raise FewlabelError(
                f"{sheet.path}: the labels could be in any of {names}. Name one column 'label'."
            )
        label = rest[0]
    return _Columns(file, label, split, None if group == label else group)


def file_column(sheet: Sheet, locator: Locator, label: int | None) -> int:
    """The column that names existing images: by their suffix, else by its header, else by most."""
    columns = [i for i in range(len(sheet.header)) if i != label]
    columns = [i for i in columns if any(map(is_image_name, sheet.top(i)))] or columns
    hits = {i: sum(bool(locator.find(cell)) for cell in set(sheet.top(i))) for i in columns}
    if not any(hits.values()):
        example = next((f", such as '{sheet.top(i)[0]}'," for i in columns if sheet.top(i)), "")
        raise NotLabels(
            f"no cell of {sheet.path}{example} names an image under {locator.base}. "
            "It needs a column of paths, relative to its own folder, and a column of labels."
        )
    named = [i for name in FILE_COLUMNS if (i := sheet.column(name)) is not None and hits.get(i)]
    return named[0] if named else max(hits, key=hits.__getitem__)
