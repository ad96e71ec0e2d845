"""The files of a model folder that are for people."""

from fewlabel.progress import log
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.report.pseudo_labels import pseudo_label_table
from fewlabel.report.training_page import training_page
from fewlabel.store.folder import PSEUDO_LABELS, REPORT


def papers_of(outcome: Outcome, intake: Intake, options: Options) -> dict[str, bytes]:
    papers = {}
    try:
        papers[REPORT] = training_page(outcome, intake, options).html()
    except Exception as error:  # whatever the cause, it is no reason to lose the model
        log.warning(f"The model has no {REPORT}: {type(error).__name__}: {error}")
    if outcome.pseudo_labels:
        papers[PSEUDO_LABELS] = pseudo_label_table(outcome.pseudo_labels, intake.classes)
    return papers
