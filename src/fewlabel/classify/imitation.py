"""Learning a teacher's answers from pixels: the `Task` of distillation and of Noisy Student."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from fewlabel.training.augment import Augmentation
from fewlabel.training.pictures import Pictures
from fewlabel.training.task import Learner


@dataclass(frozen=True)
class Imitation:
    pictures: Pictures
    logits: np.ndarray  # the teacher's, (N, classes)
    ids: np.ndarray  # the true classes; -1 where there is no label
    epoch: np.ndarray
    augmentation: Augmentation
    temperature: float = 1
    teacher_weight: float = 1
    label_weight: float = 1

    def example(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        picture = self.pictures[index]
        pixels = self.augmentation.apply(picture, picture.size, random)
        return pixels, self.logits[index], self.ids[index]

    def loss(self, learner: Learner, *batch: Tensor) -> Tensor:
        pixels, teacher, ids = batch
        logits, heat = learner(pixels).float(), self.temperature
        divergence = functional.kl_div(
            (logits / heat).log_softmax(1), (teacher / heat).softmax(1), reduction="batchmean"
        )
        surprise = functional.cross_entropy(logits, ids, ignore_index=-1, reduction="none").mean()
        return self.teacher_weight * heat**2 * divergence + self.label_weight * surprise
