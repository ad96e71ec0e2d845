"""Printing predictions as they come."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

from fewlabel.progress import log, track
from fewlabel.report.prediction_files import json_line
from fewlabel.report.text import prediction_line, skipped_text
from fewlabel.runtime.prediction import Prediction


@dataclass
class Printer:
    total: int
    as_json: bool
    errors: int = 0

    def watch(self, predictions: Iterator[Prediction]) -> Iterator[Prediction]:
        if not sys.stdout.isatty():  # on a terminal, the lines are the progress
            predictions = track(predictions, "Predicting", self.total)
        for prediction in predictions:
            print(json_line(prediction) if self.as_json else prediction_line(prediction))
            self.errors += prediction.error is not None
            yield prediction

    def finish(self) -> int:
        """The exit status."""
        if self.errors:
            log.warning(skipped_text(self.errors))
        return int(self.errors > 0)
