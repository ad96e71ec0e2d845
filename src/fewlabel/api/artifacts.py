"""Making the files that are saved with a model for people to read."""

from fewlabel.progress import log
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.report.pseudo_labels import pseudo_label_table
from fewlabel.report.training_page import training_page
from fewlabel.runtime.model import Artifacts
from fewlabel.store.private_folder import PSEUDO_LABELS, REPORT


def artifacts_of(outcome: Outcome, intake: Intake, options: Options) -> Artifacts:
    """Return the report with and without the user's images, and the pseudo-labels."""
    report, private = None, {}
    try:
        page = training_page(outcome, intake, options)
        report, private[REPORT] = page.without_images().html(), page.html()
    except Exception as error:  # whatever the cause, it is no reason to lose the model
        log.warning(f"The model has no {REPORT}: {type(error).__name__}: {error}")
    if outcome.pseudo_labels:
        private[PSEUDO_LABELS] = pseudo_label_table(outcome.pseudo_labels, intake.classes)
    return Artifacts(report, private)
