"""R-CNN: proposals, a fine-tuned backbone, and linear models on its features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fewlabel.backbones.assemble import network_of
from fewlabel.backbones.request import load_backbone
from fewlabel.backbones.trunk import build_trunk
from fewlabel.classify.finetune import TrainableHead, fresh_head
from fewlabel.data.dataset import Sample
from fewlabel.detect.objects import objects_of
from fewlabel.detect.rcnn.features import embed_regions
from fewlabel.detect.rcnn.finetune import RegionClassification
from fewlabel.detect.rcnn.heads import fit_head
from fewlabel.detect.rcnn.scenes import Scenes
from fewlabel.errors import FewlabelError
from fewlabel.parallel import thread_map
from fewlabel.progress import track
from fewlabel.recipes.backbone_choice import backbone_request
from fewlabel.recipes.costs import RESNET
from fewlabel.recipes.detectors.job import Job, Method
from fewlabel.recipes.detectors.rcnn_plan import Workload, plan_rcnn
from fewlabel.recipes.plan import Stage
from fewlabel.runtime.head import Head
from fewlabel.runtime.manifest import Manifest, Regions, Suppression, Towers
from fewlabel.runtime.model import Model
from fewlabel.runtime.network import Network
from fewlabel.runtime.regions import Warper
from fewlabel.runtime.selective_search import opencv
from fewlabel.store.engines import engine_for
from fewlabel.training.task import Learner

_SMALL_WARP, _WARP = 32, 64  # px; some backbones, such as AlexNet, do not run at the small one
_CONTEXT = 0.2
_OVERLAP = 0.4


class Rcnn(Method):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        opencv()
        options = job.options
        if options.batch_size and options.batch_size < 4:
            raise FewlabelError("R-CNN needs a --batch-size of 4 or more: a quarter is positive.")
        self._samples = _in_order_of_use(job.train, options.seed)
        if not any(sample.labels for sample in self._samples):
            raise FewlabelError("the training images have no boxes but difficult ones and crowds.")
        request = backbone_request(options, job.train, job.window)
        small = request.backbone in (None, RESNET) and job.device == "cpu"
        size = options.size or (_SMALL_WARP if small else _WARP)
        backbone = RESNET if request.backbone is None else request.backbone
        self._start = load_backbone(replace(request, backbone=backbone, size=size), job.window)

    def plan(self) -> Stage:
        return plan_rcnn(self.job, self._samples, self._start)

    def fit(self, stage: Stage) -> Iterator[Model]:
        job, options = self.job, self.job.options
        work = Workload.of(stage)
        regions = Regions(
            proposals=work.proposals,
            side=work.side,
            context=_CONTEXT,
            scorer=options.scorer or "svm",
        )
        learned, spare = self._samples[: work.images], _in_order_of_use(job.spare, options.seed)
        scenes = Scenes(learned + spare, job.classes, Warper(self._start.preprocessing, regions))
        searches = thread_map(scenes.proposals, range(len(learned)))
        for _ in track(searches, "Proposing regions", len(learned)):
            pass
        network, tuned = self._finetune(stage, scenes, len(learned))

        engine = engine_for(network, options.prediction_precision, job.device)
        # The held-out images join the linear models, which are quick to fit again.
        images = range(len(scenes.samples))
        if len(images) > work.embedded:
            images = images[: min(work.embedded, len(learned))]
        features, examples = embed_regions(
            scenes, engine, images, work.each, options.seed, job.deadline - work.after_embedding
        )
        assert isinstance(network.architecture, Towers)
        manifest = Manifest(
            task="detect",
            classes=tuple(job.classes),
            architecture=network.architecture,
            preprocessing=network.preprocessing,
            suppression=Suppression(threshold=0.5, overlap=_OVERLAP),
            regions=regions,
        )
        softmax = tuned if regions.scorer == "softmax" else None
        for count in sorted({int((examples.images < len(learned)).sum()), len(features)}):
            head = fit_head(features[:count], examples[np.arange(count)], softmax, options.seed)
            yield Model(manifest, network, head)

    def _finetune(self, stage: Stage, scenes: Scenes, images: int) -> tuple[Network, Head]:
        job, options, work = self.job, self.job.options, Workload.of(stage)
        trunk = build_trunk(self._start).requires_grad_()
        outputs = len(job.classes) + 1 + 4
        head = TrainableHead(fresh_head([self._start.width, outputs], options.seed))
        assert stage.schedule
        batch_size, deadline = stage.schedule.batch_size, job.deadline - work.after_training
        task = RegionClassification(
            scenes, np.arange(images), batch_size, job.augmentation.choose()
        )
        schedule = stage.schedule.model_copy(update={"batch_size": 1})  # an example is a batch
        self._train(Learner(trunk, head), task, schedule, self._start.key, deadline)
        return network_of(trunk, self._start), head.plain()


def _in_order_of_use(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Shuffled, with an image of each class in front. Those with only ignored boxes are out."""
    seen: set[str] = set()
    first, rest = [], []
    for index in np.random.default_rng(seed).permutation(len(samples)):
        if not seen.issuperset(labels := objects_of(samples[index]).labels):
            first.append(samples[index])
            seen.update(labels)
        elif labels or not samples[index].labels:
            rest.append(samples[index])
    return first + rest
