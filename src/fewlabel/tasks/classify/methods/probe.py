"""A linear probe: a head on the features of a frozen backbone."""

from dataclasses import dataclass

import numpy as np

from fewlabel.backbones.loading import BackboneRequest, is_cached
from fewlabel.backbones.siglip import announce_download
from fewlabel.distributed.collectives import from_rank_zero
from fewlabel.errors import DownloadError
from fewlabel.pipeline.budget import Budget, now
from fewlabel.pipeline.costs import CONVNEXT, DINO, MOBILENET, PAIR, TEXT_PAIR, Cost, fit_seconds
from fewlabel.pipeline.method import Method
from fewlabel.pipeline.plan import Stage
from fewlabel.probing.feature_weighting import feature_blocks
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.probing.probe import fit_probe
from fewlabel.probing.prompts import has_words
from fewlabel.probing.tower_choice import choose_towers, columns_of, names_within, with_towers
from fewlabel.progress import log
from fewlabel.runtime.network import Network
from fewlabel.tasks.classify.candidate import ClassifierCandidate
from fewlabel.tasks.classify.run import ClassifierRun
from fewlabel.text import listed

FEATURE_BYTES = 1 << 30
_LIGHTER = ((PAIR, 154), (CONVNEXT, 128), (MOBILENET, 160), (MOBILENET, 96))
_EMBEDDING_SECONDS = 200  # of the reference machine, for the training images of a default run
_TORCH_IMPORT_SECONDS = 5
_FROZEN = "The backbone stays frozen."


@dataclass(frozen=True)
class LinearProbe(Method):
    """The method that fits a head on frozen features."""

    run: ClassifierRun

    def plan(self) -> Stage:
        """Choose the strongest backbone that the time allows, and that can be had."""
        if self.run.config.run.method in ("probe", "self-train") or self.run.chosen_backbone:
            return self._plan_one_backbone()
        why = "It compares the images with the class names as well."
        stage = self.first_affordable([(TEXT_PAIR, 224), (TEXT_PAIR, 160), *_LIGHTER], why)
        if stage.backbone == TEXT_PAIR and not is_cached(BackboneRequest(TEXT_PAIR, stage.size)):
            try:
                announce_download(with_text=has_words(self.run.classes, self.run.options.classes))
            except DownloadError as error:
                log.warning(f"Training without SigLIP and the class names: {error.cause}")
                why = "Two backbones make fewer errors than one."
                return self.first_affordable([(PAIR, 224), *_LIGHTER], why)
        return stage

    def _plan_one_backbone(self) -> Stage:
        run, side = self.run, self.run.typical_side
        if own := run.chosen_backbone:
            return self.stage(own.architecture.name, own.preprocessing.width, _FROZEN)
        # Images of about 100 to 200 px gain little from enlarging. Smaller ones gain much.
        native = max(154, 14 * round(side / 14)) if 96 <= side < 224 else 224
        return self.first_affordable([(DINO, native), (DINO, 154), *_LIGHTER[1:]], _FROZEN)

    def first_affordable(self, ladder: list[tuple[str, int]], why: str) -> Stage:
        """Plan the first of these backbones and sizes that the time allows, or else the last."""
        run = self.run
        for backbone, size in ladder:
            stage = self.stage(backbone, run.config.backbone.size or size, why)
            if run.budget.is_limited:
                if stage.seconds <= 0.85 * run.budget.seconds_left:
                    break
                why = "A lighter backbone suits the budget."
            elif self.usual_seconds(backbone, size) <= _EMBEDDING_SECONDS or backbone == CONVNEXT:
                break
            else:
                why = "A lighter backbone suits so many images."
        return stage

    def stage(self, backbone: str, size: int, why: str) -> Stage:
        run, cost = self.run, self.run.cost(backbone, size)
        count, scored = self._most_images(run.feature_width(backbone)), len(run.splits.scored)
        fitting = fit_seconds(count, run.feature_width(backbone), len(run.classes))
        seconds = (count + scored) * cost.embed / run.speed + fitting * (1 if scored else 4)
        if run.chosen_backbone:
            seconds += cost.compile
        elif is_cached(BackboneRequest(backbone, size)):
            seconds += 1 + cost.parameters * 3e-8
        else:
            seconds += cost.compile + _TORCH_IMPORT_SECONDS
        return Stage(method="probe", backbone=backbone, size=size, why=why, seconds=seconds)

    def usual_seconds(self, backbone: str, size: int) -> float:
        """Estimate the embedding of the training images on the machine that defaults suit."""
        run = self.run
        return len(run.splits.train) * run.cost(backbone, size).embed / run.typical_speed

    def fit(self, stage: Stage) -> ClassifierCandidate:
        return self.fit_rows(stage, self.run.network(stage), np.arange(len(self.run.labels)))

    def fit_rows(
        self, stage: Stage, network: Network, rows: np.ndarray, share: float = 1
    ) -> ClassifierCandidate:
        """Learn these training images in `share` of the time left, or fewer if it must."""
        run, labels, wanted = self.run, self.run.labels, len(rows)
        if wanted > (most := self._most_images(network.width)) or run.budget.is_limited:
            rows = rows[interleaved(labels.ids[rows], run.seed)][:most]
        embedder = run.embedder(network)
        scored, left = len(run.splits.scored), run.budget.seconds_left
        fitting = fit_seconds(len(rows), network.width, labels.classes) * (1.5 if scored else 6)
        share *= max(0.7, len(rows) / (len(rows) + scored))
        budget = Budget.of(share * max(left - fitting, left / 2))
        features = embedder.embed(run.splits.train[rows].samples, budget, 2 * labels.classes)
        if len(features) < wanted:
            log.warning(
                f"The probe learns from {len(features):,} of the {wanted:,} images, taken evenly "
                "from the classes, to stay within its time and memory."
            )
        # In the data's own order, the result does not depend on whether there was a budget.
        order = np.argsort(rows[: len(features)])
        rows, features = rows[order], features[order]
        names = self._name_vectors(network)
        # A smaller network must be compiled again, which a short budget cannot pay for.
        if not run.chosen_backbone and run.budget.seconds_left > 4 * Cost.of(network).compile:
            network, features, names = _without_idle_towers(
                network, features, names, labels[rows], run.seed
            )
        started, blocks = now(), feature_blocks(network.towers)
        probe = fit_probe(features, labels[rows], blocks, run.options.head, run.seed, names)
        return ClassifierCandidate(
            run,
            stage,
            embedder if network is embedder.network else run.embedder(network),
            probe.head,
            rows,
            features=features,
            weighting=probe.weighting,
            names=names,
            fit_seconds=now() - started,
            out_of_fold=probe.out_of_fold,
        )

    def _name_vectors(self, network: Network) -> np.ndarray | None:
        try:
            return self.run.name_vectors(network)
        except DownloadError as error:
            log.warning(f"Training without the class names: {error.cause}")
            return None

    def _most_images(self, width: int) -> int:
        values = width + len(self.run.classes)  # features and scores
        return min(len(self.run.splits.train), FEATURE_BYTES // (4 * values))


def _without_idle_towers(
    network: Network, features: np.ndarray, names: np.ndarray | None, labels: Labels, seed: int
) -> tuple[Network, np.ndarray, np.ndarray | None]:
    """Drop the backbones that add nothing, with their columns of the features and the names."""
    towers = network.towers
    kept = from_rank_zero(choose_towers)(features, labels, towers, seed, names)
    if not (idle := [tower.name for index, tower in enumerate(towers) if index not in kept]):
        return network, features, names
    log.info(f"Leaving out {listed(idle)}, which adds nothing on these images.")
    columns = columns_of(towers, kept)
    return with_towers(network, kept), features[:, columns], names_within(names, columns)
