"""Adding, renaming, merging and deleting classes, each as one step that can be undone."""

from dataclasses import replace

from fewlabel.errors import FewlabelError
from fewlabel.labeling.class_names import checked_name, same_form, with_keys
from fewlabel.labeling.records import Answer
from fewlabel.labeling.store import AnswerStore


def class_named(store: AnswerStore, typed: str) -> str:
    """Return the class that a typed name means, which may be a new one."""
    if (name := same_form(typed)) in store.keys:
        return name
    return checked_name(typed, store.file.layout.forbidden)


def add_class(store: AnswerStore, typed: str) -> None:
    name = class_named(store, typed)
    store.put(f"adding {name}", {}, with_keys(store.keys, [name]))


def rename_class(store: AnswerStore, old: str, typed: str) -> None:
    """Rename a class, which keeps its key. The name of another class merges the two."""
    new, changed = class_named(store, typed), {}
    for name, answer in _answers_with(store, old).items():
        marks = tuple(replace(m, label=new) if m.label == old else m for m in answer.marks or ())
        changed[name] = replace(answer, marks=marks)
    if new in store.keys and new != old:
        keys = {name: key for name, key in store.keys.items() if name != old}
        store.put(f"merging {old} into {new}", changed, keys)
    else:
        keys = {new if name == old else name: key for name, key in store.keys.items()}
        store.put(f"renaming {old} to {new}", changed, keys)


def delete_class(store: AnswerStore, old: str) -> None:
    """Delete a class. An image that had no other is asked about again."""
    changed: dict[str, Answer | None] = {}
    for name, answer in _answers_with(store, old).items():
        rest = tuple(mark for mark in answer.marks or () if mark.label != old)
        changed[name] = replace(answer, marks=rest) if rest else None
    keys = {name: key for name, key in store.keys.items() if name != old}
    store.put(f"deleting {old}", changed, keys)


def _answers_with(store: AnswerStore, label: str) -> dict[str, Answer]:
    if label not in store.keys:
        raise FewlabelError(f"There is no class {label}.")
    return {name: answer for name, answer in store.answers.items() if label in answer.labels}
