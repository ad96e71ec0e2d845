"""Rounds of teacher and student.

Pseudo-labeling, Noisy Student, distillation and extending a model differ only in their strategy.
"""

from typing import Protocol, TypeVar

import numpy as np

M = TypeVar("M")
T = TypeVar("T")


class SelfTrainingStrategy(Protocol[M, T]):
    """How a teacher's answers become targets, and how a student learns them."""

    def targets(self, teacher: M) -> T | None:
        """Return what the teacher says of the pool, or None where it has nothing to teach."""

    def student(self, targets: T, number: int) -> M:
        """Train a model on those targets and on any labels, in the round of this number."""


def self_train(
    strategy: SelfTrainingStrategy[M, T], teacher: M, rounds: int = 1
) -> tuple[M, T | None]:
    """Return the last student and its targets, or the teacher itself if it taught nothing."""
    learned = None
    for number in range(rounds):
        if (targets := strategy.targets(teacher)) is None:
            break
        teacher, learned = strategy.student(targets, number), targets
    return teacher, learned


def class_thresholds(
    confidences: np.ndarray, class_ids: np.ndarray, classes: int, highest: float, floor: float
) -> np.ndarray:
    """Return the confidence from which each class gets pseudo-labels.

    The class that the teacher is surest of gets `highest`, and the others less in proportion. One
    threshold for all would teach only the easy classes, which then swallow the hard ones. Answers
    under `floor` are never taught, and say nothing of their class.
    """
    typical = np.ones(classes)
    counted = confidences >= floor
    present = np.unique(class_ids[counted])
    for class_id in present:
        typical[class_id] = np.quantile(confidences[counted & (class_ids == class_id)], 0.75)
    return np.clip(highest * typical / typical[present].max(initial=floor), floor, highest)
