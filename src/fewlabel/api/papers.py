"""The files of a model folder that are for people."""

from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.report.pseudo_labels import pseudo_label_table
from fewlabel.store.folder import PSEUDO_LABELS


def papers_of(outcome: Outcome, intake: Intake, options: Options) -> dict[str, bytes]:
    papers = {}
    if outcome.pseudo_labels:
        papers[PSEUDO_LABELS] = pseudo_label_table(outcome.pseudo_labels, intake.classes)
    return papers
