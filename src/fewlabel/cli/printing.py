"""Printing predictions as they come."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from fewlabel.progress import log, track
from fewlabel.report.text import prediction_line, skipped_text
from fewlabel.runtime.prediction import Prediction


@dataclass
class PredictionPrinter:
    """Prints predictions as they pass, and counts the unreadable images."""

    total: int
    as_json: bool
    must_finish: bool  # even if the reader goes away, as `| head` does
    errors: int = 0

    def watch(self, predictions: Iterator[Prediction]) -> Iterator[Prediction]:
        if not sys.stdout.isatty():  # on a terminal, the lines are the progress
            predictions = track(predictions, "Predicting", self.total)
        for prediction in predictions:
            line = json.dumps(prediction.as_json()) if self.as_json else prediction_line(prediction)
            try:
                print(line)
            except BrokenPipeError:
                if not self.must_finish:
                    raise
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.errors += prediction.error is not None
            yield prediction

    def finish(self) -> int:
        """Report the unreadable images, and return the exit status."""
        if self.errors:
            log.warning(skipped_text(self.errors))
        return int(self.errors > 0)
