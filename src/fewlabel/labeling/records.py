"""A person's answers, and the changes to them that can be undone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from fewlabel.active_learning.online_model import Marks


@dataclass(frozen=True)
class Answer:
    """What a person says of one image."""

    marks: Marks | None  # None if the image was skipped
    guess: str = ""  # the classes that the page showed
    notes: dict[str, str] = field(default_factory=dict)  # cells of columns that the user has added

    @property
    def labels(self) -> list[str]:
        return [mark.label for mark in self.marks or ()]


Answers: TypeAlias = dict[str, Answer]  # by the image's path, in the order of the file


@dataclass(frozen=True)
class Change:
    """One image's answer before and after. None is no answer."""

    name: str
    before: Answer | None
    after: Answer | None
    place: int  # of its row

    def inverse(self) -> "Change":
        return Change(self.name, self.after, self.before, self.place)


@dataclass(frozen=True)
class Step:
    """All that one action changed."""

    summary: str
    changes: list[Change]
    keys_before: dict[str, str]  # the classes, each with its key
    keys_after: dict[str, str]

    def inverse(self) -> "Step":
        changes = [change.inverse() for change in self.changes]
        return Step(self.summary, changes, self.keys_after, self.keys_before)


def changes_between(old: Answers, new: Answers) -> list[Change]:
    """List the differences, whatever the order of the rows."""
    places = {name: place for rows in (old, new) for place, name in enumerate(rows)}
    differing = (name for name in places if old.get(name) != new.get(name))
    return [Change(name, old.get(name), new.get(name), places[name]) for name in differing]


def applied(answers: Answers, changes: Iterable[Change]) -> Answers:
    """Return the answers with the changes, but leave marks that have changed since."""
    result, added = dict(answers), []
    for change in changes:
        now = answers.get(change.name)
        if (now and [now.marks]) != (change.before and [change.before.marks]):
            continue
        if change.after is None:
            del result[change.name]
        elif now is None:
            added.append((change.place, change.name, change.after))
        else:
            result[change.name] = replace(change.after, notes=now.notes)
    rows = list(result.items())
    for place, name, answer in sorted(added, key=lambda row: row[0]):
        rows.insert(place, (name, answer))
    return dict(rows)


def labels_in(answers: Mapping[str, Answer]) -> dict[str, None]:
    """Return the classes that are in use, in the order of their first use."""
    return dict.fromkeys(label for answer in answers.values() for label in answer.labels)
