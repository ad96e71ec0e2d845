"""What `train` and `distill` return."""

from dataclasses import dataclass
from pathlib import Path

from fewlabel.api.models import Predictor
from fewlabel.classify.metrics import ClassifierMetrics
from fewlabel.data.survey import Unreadable
from fewlabel.detect.metrics import DetectorMetrics
from fewlabel.report.caution_text import promise_lines
from fewlabel.report.scores import counts_text, score_text
from fewlabel.report.teaching_text import distillation_text, extension_text, pool_text
from fewlabel.report.text import shown, skipped_text
from fewlabel.runtime.manifest import Score
from fewlabel.teaching.records import Distillation, Extension, PoolUse


@dataclass(frozen=True)
class Trained:
    model: Predictor
    score: Score
    metrics: ClassifierMetrics | DetectorMetrics | None  # behind the score
    unreadable: list[Unreadable]
    leaked: list[str]  # images left out for their copy or group in the test data
    seconds: float
    pool: PoolUse | None = None
    distillation: Distillation | None = None
    extension: Extension | None = None

    def summary(self, folder: Path) -> str:
        unscored_student = self.distillation and self.score.value is None
        lines = [] if unscored_student else [score_text(self.score)]
        if isinstance(self.metrics, DetectorMetrics) and self.score.value is not None:
            lines.append(counts_text(self.metrics))
        lines += promise_lines(self.model.manifest)
        if self.pool:
            lines.append(pool_text(self.pool))
        if self.extension:
            lines.append(extension_text(self.extension))
        if self.distillation:
            lines.append(distillation_text(self.distillation))
        lines += [skipped_text(len(self.unreadable))] * bool(self.unreadable)
        return "\n".join([*lines, f"Saved {shown(folder)} after {self.seconds:.0f} s."])
