"""The one teacher-student mechanism.

Pseudo-labeling, Noisy Student, distillation and extending a model differ only in their `Course`.
"""

from collections import deque
from collections.abc import Iterator
from typing import Protocol, TypeVar

M = TypeVar("M")
T = TypeVar("T")


class Course(Protocol[M, T]):
    """How a teacher's answers become a `Task`, and who learns it."""

    def targets(self, teacher: M) -> T | None:
        """What the teacher says of the pool, or None where it has nothing to teach."""

    def student(self, targets: T, number: int) -> M:
        """A model trained on those targets and on any labels, in the round of this number."""


def teach(course: Course[M, T], teacher: M, rounds: int = 1) -> Iterator[tuple[M, T]]:
    """Each round's student, who teaches the next, with the targets that it learned."""
    for number in range(rounds):
        if (targets := course.targets(teacher)) is None:
            return
        teacher = course.student(targets, number)
        yield teacher, targets


def last_round(course: Course[M, T], teacher: M, rounds: int = 1) -> tuple[M, T | None]:
    """The last student and its targets, or the teacher itself where it had nothing to teach."""
    results: deque[tuple[M, T | None]] = deque([(teacher, None)], maxlen=1)
    results.extend(teach(course, teacher, rounds))
    return results[0]
