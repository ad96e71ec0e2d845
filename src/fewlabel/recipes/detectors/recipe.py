"""From data and options to a scored detector with its threshold."""

from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.recipes.detectors.extension import extend_detector
from fewlabel.recipes.detectors.fitted import Fitted, method_for
from fewlabel.recipes.detectors.run import DetectorRun
from fewlabel.recipes.detectors.with_pool import learn_from_pool
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.store.engines import graph_for


def train_detector(intake: Intake, options: Options, folder: Path, deadline: float) -> Outcome:
    if options.method == "rcnn" and (intake.unlabeled or options.extend):
        flag = "--extend" if options.extend else "--unlabeled"
        raise FewlabelError(f"--method rcnn learns from labels only. Leave it or {flag} out.")
    if options.rounds and options.extend:
        raise FewlabelError("--rounds has no effect with --extend. Leave it out.")
    run = DetectorRun(intake, options, folder, deadline)
    outcome = extend_detector(run) if options.extend else _from_labels(run)
    if not options.budget:  # torch is loaded now; the first prediction would have to import it
        graph_for(outcome.model.network)
    return outcome


def _from_labels(run: DetectorRun) -> Outcome:
    fitted = Fitted(method_for(run.job))
    log.info(str(fitted.plan))
    if run.intake.unlabeled:
        return learn_from_pool(run, fitted)
    judged = run.judge(fitted)
    return run.outcome(fitted, judged, run.test(fitted) or judged)
