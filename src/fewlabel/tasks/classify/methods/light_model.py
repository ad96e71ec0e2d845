"""Training the light model of a cascade: a head on a frozen MobileNet that mimics the model."""

from dataclasses import replace

import numpy as np

from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.backbones.mobilenet import WIDTHS, with_stage_taps
from fewlabel.errors import FewlabelError
from fewlabel.pipeline.costs import MOBILENET, Cost, fit_seconds, known_cost
from fewlabel.pipeline.subset import Subset
from fewlabel.probing.feature_weighting import feature_blocks, fit_weighting
from fewlabel.probing.labels import Labels, interleaved
from fewlabel.probing.mimic import confidence_threshold, fit_mimic
from fewlabel.progress import log
from fewlabel.runtime.head import softmax
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import Network
from fewlabel.tasks.classify.candidate import ClassifierCandidate
from fewlabel.tasks.classify.fit_decision_rule import (
    OodReference,
    exemplar_rows,
    with_decision_rule,
)
from fewlabel.tasks.classify.held_out import ClassPredictions
from fewlabel.tasks.classify.postprocess import DecisionRule, LightModelUse
from fewlabel.tasks.classify.run import ClassifierRun

_SIZE = 224
_FEWEST_IMAGES, _MOST_IMAGES = 200, 3000
_FEWEST_OF_A_CLASS = 4  # with fewer, nothing shows whether the light model would miss the class
_TOLERANCE = 0.007  # of accuracy, as the model itself expects it
_LEAST_SAVING = 2  # the time that the light model must save, as a multiple of its own


def light_model_seconds(run: ClassifierRun, images: int) -> float:
    """Estimate the time that a light model takes on this machine. It is 0 if none is trained."""
    # A threshold for recall is tried on the full model's probabilities, and holds only for them.
    if not _may_cascade(run) or run.options.recall or images < _FEWEST_IMAGES:
        return 0
    cost, learned = known_cost(MOBILENET, _SIZE), min(images, _MOST_IMAGES)
    embedding = (learned + len(run.splits.scored)) * cost.embed
    fitting = 2 * fit_seconds(learned, sum(WIDTHS), len(run.classes))
    return (cost.compile + embedding + fitting) / run.speed


def with_light_model(
    best: ClassifierCandidate, model: Model, scored: ClassPredictions, pool: Subset
) -> tuple[Model, ClassPredictions]:
    """Add a light model if one pays, and return the model with the predictions for its score.

    `model` is made from `best`, which has embedded the `pool`.
    """
    run = best.run
    seconds = light_model_seconds(run, len(best.rows) + len(pool))
    if best.is_tuned or not 0 < seconds < run.budget.seconds_left:
        return model, scored
    images, logits = _examples(best, model, pool)
    counts = np.bincount(logits.argmax(1), minlength=len(run.classes))
    if len(images) < _FEWEST_IMAGES or counts.min() < _FEWEST_OF_A_CLASS:
        return model, scored
    try:
        network = _light_network(model.network)
    except FewlabelError as error:
        log.warning(f"Going on without a light model, so `predict` will be slower: {error}")
        return model, scored

    embedder = Embedder(network, "float32", run.device)
    light, held_out, is_sure = fit_light_model(
        model, network, embedder.embed(images.samples), logits, images.groups, run.seed
    )
    if is_sure.mean() * Cost.of(model.network).embed < _LEAST_SAVING * Cost.of(network).embed:
        return model, scored
    changed = is_sure & (held_out.argmax(1) != logits.argmax(1))
    use = LightModelUse(name=MOBILENET, answered=is_sure.mean(), changed=changed.mean())
    rule = DecisionRule.of(model).model_copy(update={"light_model": use})
    model = model.with_manifest(postprocess=rule).with_light_model(light)

    # Where the score comes from cross-validation, the light model has learned the images.
    answers, takes = _answers(light, embedder.embed(scored.subset.samples))
    row_of = {sample.key: row for row, sample in enumerate(images.samples)}
    for index, sample in enumerate(scored.subset.samples):
        if (row := row_of.get(sample.key)) is not None:
            answers[index], takes[index] = held_out[row], is_sure[row]
    probabilities = np.where(takes[:, None], answers, scored.probabilities)
    return model, replace(scored, probabilities=probabilities)


def fit_light_model(
    model: Model,
    network: Network,
    features: np.ndarray,
    logits: np.ndarray,
    groups: np.ndarray,
    seed: int,
) -> tuple[Model, np.ndarray, np.ndarray]:
    """Return the light model, its held-out probabilities, and a mask of those it is sure of.

    `features` are those of its own `network`, and `logits` are the model's for the same images.
    """
    manifest, answers = model.manifest, Labels(logits.argmax(1), groups, logits.shape[1])
    weighting = fit_weighting(features, answers.ids, feature_blocks(network.towers), seed)
    mimic = fit_mimic(features, logits, groups, weighting)
    light = Model.of(
        manifest.task, manifest.classes, network, DecisionRule(), {}, mimic.head, "float32"
    )
    reference = OodReference(features, answers, weighting)
    light = with_decision_rule(light, reference, mimic.held_out, answers, {}, seed)
    threshold = confidence_threshold(mimic.held_out, softmax(logits), _TOLERANCE)
    threshold = max(threshold, DecisionRule.of(model).min_confidence)
    rule = DecisionRule.of(light).model_copy(update={"min_confidence": threshold})
    is_sure = mimic.held_out.max(1) >= threshold
    if light.exemplars and rule.max_distance is not None:
        related = groups[:, None] == groups[exemplar_rows(answers, seed)]
        is_sure &= light.exemplars.distances(features, related) <= rule.max_distance
    return light.with_manifest(postprocess=rule), mimic.held_out, is_sure


def _may_cascade(run: ClassifierRun) -> bool:
    """Tell whether the user left the method and the backbone to us."""
    options = run.config.backbone
    return run.config.run.method == "auto" and options.backbone is None and options.pretrained


def _examples(best: ClassifierCandidate, model: Model, pool: Subset) -> tuple[Subset, np.ndarray]:
    """Return the images to learn, as even as their classes allow, and the model's logits."""
    assert model.head
    images = pool[: 4 * _MOST_IMAGES]
    features = best.embedder.embed(images.samples)
    if best.features is not None:
        images += best.run.splits.train[best.rows]
        features = np.vstack([features, best.features])
    # What is strange to the model stays strange to the light model, which then passes it on.
    rows = np.flatnonzero(DecisionRule.of(model).is_usual(model, features))
    logits = model.head.logits(features)
    rows = rows[interleaved(logits[rows].argmax(1), best.run.seed)[:_MOST_IMAGES]]
    return images[rows], logits[rows]


def _answers(light: Model, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the light model's probabilities, and a mask of those that it is sure of."""
    assert light.head
    probabilities = light.head.probabilities(features)
    return probabilities, ~DecisionRule.of(light).is_unsure(light, features, probabilities.max(1))


def _light_network(full: Network) -> Network:
    """Load MobileNet, to be fed the same pixels as the full network."""
    network = load_backbone(BackboneRequest(MOBILENET, min(_SIZE, full.preprocessing.width)))
    normalisation = network.preprocessing.model_dump(include={"mean", "std"})
    preprocessing = full.preprocessing.model_copy(update=normalisation)
    return replace(with_stage_taps(network), preprocessing=preprocessing)
