"""How a run of `train` or `distill` begins and ends."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.api.artifacts import artifacts_of
from fewlabel.api.models import PathLike, Predictor, as_path, as_predictor
from fewlabel.api.trained import Trained
from fewlabel.cache.entries import cache_root
from fewlabel.cache.upkeep import size_limit, trim
from fewlabel.processes.joining import silence_helper, together
from fewlabel.processes.launch import is_helper
from fewlabel.recipes.backbone_choice import given_backbone
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.recipes.runs import run_folder
from fewlabel.store.folder import check_destination, save_model

_SPARE_SECONDS = 2.5  # of a budget: for starting Python and saving the model

# It is given a folder for checkpoints, and a deadline on the monotonic clock.
Recipe = Callable[[Intake, Options, Path, float], Outcome]


def options_among(arguments: Mapping[str, Any]) -> Options:
    """From the arguments of `train` or `distill`, with the models among them opened."""
    given = {name: value for name, value in arguments.items() if name in Options.model_fields}
    if isinstance(given["backbone"], Predictor):
        given["backbone"] = given["backbone"].model
    if given.get("extend") is not None:
        given["extend"] = as_predictor(given["extend"]).model
    options = Options.checked(**given)
    return options.model_copy(update={"backbone": given_backbone(options)})


@dataclass(frozen=True)
class Run:
    """Made first, so that the clock starts and a bad destination is refused before any work."""

    output: PathLike | None
    overwrite: bool
    inputs: Sequence[Path]  # the files and folders that the run was given
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        silence_helper()
        if self._folder and not is_helper():
            check_destination(self._folder, self.overwrite, self.inputs)

    @property
    def _folder(self) -> Path | None:
        return None if self.output is None else as_path(self.output)

    def carry_out(
        self, recipe: Recipe, intake: Intake, options: Options, inherited: np.ndarray
    ) -> Trained:
        """`inherited` marks the images whose labels reach the model through another one."""
        return together(lambda: self._carry_out(recipe, intake, options, inherited))

    def _carry_out(
        self, recipe: Recipe, intake: Intake, options: Options, inherited: np.ndarray
    ) -> Trained:
        deadline = self.started + (options.budget or math.inf) * 0.97 - _SPARE_SECONDS
        work, limit = run_folder(intake, options, self._folder), size_limit()
        outcome = recipe(intake, options, work.path, deadline)
        model, notes = outcome.model, outcome.records | {"tuned_backbone": bool(len(inherited))}
        learned = np.concatenate([inherited, model.learned, marks_of(intake.train.samples)])
        model = model.with_manifest(training=model.manifest.training | notes)
        model = replace(model, learned=np.unique(learned))
        model = replace(
            model, artifacts=artifacts_of(replace(outcome, model=model), intake, options)
        )
        if self._folder:
            save_model(model, self._folder, self.overwrite, self.inputs)
        work.discard()
        trim(cache_root(), limit, since=time.time() - (time.monotonic() - self.started))
        assert model.manifest.score
        return Trained(
            Predictor(model),
            model.manifest.score,
            outcome.metrics,
            intake.unreadable,
            intake.leaked,
            time.monotonic() - self.started,
            outcome.pool,
            outcome.distillation,
            outcome.extension,
        )
