"""The class in a table's row, and the signs that an image has several."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from fewlabel.data.layout.label_fields import ONE_LABEL, are_classes, is_metadata, only_class
from fewlabel.data.tables.columns import FLAGS, TRUE, TableColumns
from fewlabel.data.tables.sheet import Sheet
from fewlabel.data.text_files import parse_json
from fewlabel.errors import FewlabelError
from fewlabel.progress import log

_PLURALS = ("tags", "labels", "classes", "categories", "attributes", "attributeids")


def with_one_hot(columns: TableColumns) -> TableColumns:
    """Take columns of 0 and 1 for the classes, unless another column may be the label."""
    sheet = columns.sheet
    free = [*columns.rest, columns.group]
    flags = [i for i in free if i is not None and sheet.header[i] and _is_mostly_flags(sheet, i)]
    if columns.labeled or len(flags) < 2:
        return columns
    rest = [i for i in columns.rest if i not in flags]
    exact = all(sum(cells[i].lower() in TRUE for i in flags) == 1 for _, cells in sheet.rows)
    rivals = any(not is_metadata(sheet.header[i]) and are_classes(sheet.values(i)) for i in rest)
    if not exact and (rivals or all(is_metadata(sheet.header[i]) for i in flags)):
        return columns
    group = None if columns.group in flags else columns.group
    return replace(columns, one_hot=flags, group=group, rest=rest)


def _is_mostly_flags(sheet: Sheet, column: int) -> bool:
    """Allow for a mistyped cell or two, so that the error can name their line."""
    cells = sheet.values(column)
    odd = sum(cell.lower() not in FLAGS for cell in cells)
    return odd <= 2 and 2 * odd < len(cells)


def label_in(columns: TableColumns, cells: list[str]) -> str | None:
    """Return a row's class, or None if it is unlabeled."""
    if columns.label is not None:
        names = _names_in(cells[columns.label], columns)
    elif any(cells[i] for i in columns.one_hot):
        for i in columns.one_hot:
            if cells[i].lower() not in FLAGS:
                raise FewlabelError(f"'{cells[i]}' under {columns.names([i])} is neither 0 nor 1.")
        names = [columns.sheet.header[i] for i in columns.one_hot if cells[i].lower() in TRUE]
        if not names:
            raise FewlabelError(
                f"none of {columns.names(columns.one_hot)} is 1, as in data with any number of "
                f"labels. {ONE_LABEL} Add a column for such images, or leave their cells blank, or "
                "learn one column with --label-column."
            )
        names = [name for name in names if name != "Unlabeled"]  # Roboflow's column for no class
    else:
        return None
    advice = f"{ONE_LABEL} Learn one column with --label-column." if columns.one_hot else ONE_LABEL
    return only_class(names, "the image", advice) if names else None


def _names_in(cell: str, columns: TableColumns) -> list[str]:
    """Unpack a list as JSON, Python or Label Studio writes it. Any other text is one name."""
    if re.match(r'\[?\s*\{\s*"', cell):
        content = parse_json(cell, columns.sheet.path)
        if isinstance(content, dict) and isinstance(content.get("choices"), list):
            return list(map(str, content["choices"]))
        raise FewlabelError(
            "the label is a JSON object, as for boxes or other shapes. Export the labels as JSON."
        )
    item = r"""(?:"([^"]*)"|'([^']*)'|(\d+))"""
    if re.fullmatch(rf"\[\s*({item}\s*(,\s*{item}\s*)*)?\]", cell):
        return ["".join(spellings) for spellings in re.findall(item, cell)]
    return [cell] if cell else []


def refuse_joined_labels(columns: TableColumns, labels: Iterable[str]) -> None:
    """Refuse labels that are other labels joined, as `bolt nut` is beside `bolt` and `nut`."""
    if columns.label is None:
        return
    distinct, sheet = dict.fromkeys(labels), columns.sheet
    plural, tags = sheet.keys[columns.label] in _PLURALS, sheet.keys[columns.label] == "tags"
    for mark in ";|, ":
        parts = {label: {p.strip() for p in label.split(mark)} - {""} for label in distinct}
        uses = Counter(part for found in parts.values() for part in found)
        # Names often hold spaces and commas, so those need every part to be a label of its own.
        enough = any if mark in ";|" else all
        # A level of a hierarchy, as in animal|cat and animal|dog, keeps its place. A tag moves.
        places = {(p.strip(), i) for label in distinct for i, p in enumerate(label.split(mark))}
        moves = sum(part in uses for part, _ in places) > len(uses)
        recurring = tags or ((plural or moves) and mark in ";|")
        joined = [
            label
            for label, found in parts.items()
            if len(found) > 1
            and enough(p in distinct or (recurring and uses[p] > 1) for p in found)
        ]
        if len(joined) == 1 and mark == " " and not plural:  # such as sea, lion and sea lion
            log.warning(f"'{joined[0]}' is read as one class, though its words are classes too.")
        elif joined:
            raise FewlabelError(
                f"{sheet.path}: '{joined[0]}' looks like several labels. {ONE_LABEL} "
                "If it is the name of one class, join its parts with '_'."
            )
