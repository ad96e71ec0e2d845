"""Finding the class among the named fields that a labeling tool keeps for an image or a region."""

from collections.abc import Iterable, Mapping, Sequence

from fewlabel.errors import FewlabelError

Fields = Mapping[str, Sequence[str]]  # the values that are ticked or typed in each field

_USUAL_FIELDS = ("label", "labels", "class", "class_name", "category", "choice", "name", "type")


def values_of(given: object) -> list[str]:
    """Return a field's filled values: one text, a list, or the ticked keys of a mapping."""
    if isinstance(given, dict):
        given = [name for name, ticked in given.items() if ticked]
    listed = given if isinstance(given, list) else [given]
    texts = (str(value).strip() for value in listed if isinstance(value, str | int | float))
    return list(dict.fromkeys(filter(None, texts)))


def class_field(records: Iterable[Fields], wanted: str | None) -> str | None:
    """Return the field that holds the class: the one wanted, the only one, or one of a usual name.

    None means that no field is filled.
    """
    filled = {name.casefold(): name for fields in records for name in fields if fields[name]}
    if wanted and wanted.casefold() in filled:
        return filled[wanted.casefold()]
    if len(filled) < 2:
        return next(iter(filled.values()), None)
    usual = [filled[name] for name in _USUAL_FIELDS if name in filled]
    if len(usual) == 1 and not wanted:
        return usual[0]
    raise FewlabelError(
        f"the class could be in any of the fields {', '.join(filled.values())}. "
        "Name one with --label-column."
    )


def only_class(values: Sequence[str], owner: str) -> str:
    """Return the one class of `owner`, which is an image or a shape."""
    if len(values) > 1:
        raise FewlabelError(
            f"{owner} has several labels: {', '.join(values)}. A model learns one, so keep one."
        )
    if not values:
        raise FewlabelError(f"{owner} has no label. Give it one.")
    return values[0]
