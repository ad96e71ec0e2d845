import math

import numpy as np
import pytest
import torch
from yolo_cfg import small_cfg

from fewlabel.boxes.overlap import iou
from fewlabel.darknet.builtin_cfgs import builtin_cfg
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.retargeting import (
    anchor_slots,
    check_trainable,
    retargeted_cfg,
    transfer_weights,
)
from fewlabel.darknet.spec import parse_cfg
from fewlabel.errors import FewlabelError
from fewlabel.tasks.detect.augmented_views import IGNORED, OBJECT
from fewlabel.tasks.detect.methods.yolo.anchors import fit_anchors
from fewlabel.tasks.detect.methods.yolo.loss import BOX_WEIGHT, GOOD_FIT, assign, yolo_loss

HEADS = [{}, {"scale_x_y": 1.2}, {"scale_x_y": 2, "new_coords": 1}]


def test_anchors_find_the_groups_of_sizes_even_a_rare_one():
    groups = np.array([[10, 20], [60, 40], [200, 220]])
    sides = np.repeat(groups, [30, 3000, 60], axis=0)
    sides = sides * np.random.default_rng(0).lognormal(0, 0.05, sides.shape)
    assert fit_anchors(sides, 3, 1.1) == pytest.approx(groups, rel=0.06)
    assert (fit_anchors(sides[::-1], 6, 1.3) == fit_anchors(sides, 6, 1.3)).all()


@pytest.mark.parametrize("count", [1, 500])
def test_boxes_of_one_size_give_distinct_anchors_around_it(count):
    anchors = fit_anchors(np.tile([50, 100], (count, 1)), 9, 1.3)
    assert (np.diff(anchors.prod(1)) > 0).all()
    assert anchors[4] == pytest.approx([50, 100], rel=0.05)


def test_fitted_anchors_follow_the_masks():
    spec = parse_cfg(builtin_cfg("yolov3-tiny"))  # the heads share anchor 3, and none has 0
    assert len(anchor_slots(spec)) == 5
    editor = retargeted_cfg(spec, 80, [[n, n] for n in range(1, 6)], (416, 416))
    coarse, fine = parse_cfg(editor.text).heads.values()
    assert (fine.anchors, coarse.anchors) == (((1, 1), (2, 2), (3, 3)), ((3, 3), (4, 4), (5, 5)))
    assert [change.count("anchors=10,14") for change in editor.changes] == [2, 2]


def test_kept_classes_give_the_same_boxes_and_scores_with_other_anchors():
    source = DarknetNetwork(parse_cfg(small_cfg(3))).eval()
    anchors = [[5, 9], [20, 11], [33, 30], [40, 61]]
    target = DarknetNetwork(parse_cfg(retargeted_cfg(source.spec, 4, anchors, (64, 64)).text))
    transfer_weights(source, len(source.layers), target.eval(), [2, None, None, 0])
    images = torch.rand(2, 3, 64, 64)
    (boxes, scores), (new_boxes, new_scores) = (n.decode(n(images)) for n in (source, target))
    torch.testing.assert_close(new_boxes, boxes)
    torch.testing.assert_close(new_scores[..., [0, 3]], scores[..., [2, 0]])


def test_heads_that_cannot_be_trained_are_refused_by_line():
    region = small_cfg(1).replace("[yolo]", "[region]").replace("num=4", "num=2")
    region = region.replace(", 24,24, 40,40", "")
    with pytest.raises(FewlabelError, match=r"line \d+: \[region\] is a YOLOv2 head"):
        check_trainable(parse_cfg(region))
    with pytest.raises(FewlabelError, match="needs activation=logistic"):
        check_trainable(parse_cfg(small_cfg(1, new_coords=1).replace("logistic", "linear")))


def random_targets(seed):
    random = np.random.default_rng(seed)
    centres, sides = random.uniform(12, 52, (3, 12, 2)), random.uniform(4, 40, (3, 12, 2))
    corners = np.concatenate([centres - sides / 2, centres + sides / 2], 2).clip(0, 64)
    states = random.choice(3, (3, 12, 1), p=[0.2, 0.7, 0.1])
    targets = np.concatenate([corners, random.integers(2, size=(3, 12, 1)), states, 0 * states], 2)
    targets[2] = 0  # a background image
    return torch.tensor(targets * (states > 0), dtype=torch.float32)


def naive_places(spec):
    return [
        (head, number, anchor, row, column)
        for head in spec.heads.values()
        for number, anchor in enumerate(head.anchors)
        for row in range(head.shape.height)
        for column in range(head.shape.width)
    ]


def naive_owners(spec, rows):
    """For each place that learns, the row of its object."""
    claims = {}
    for row, (x1, y1, x2, y2, _, state, _) in enumerate(rows.tolist()):
        fits = {
            place: iou(np.array([0, 0, x2 - x1, y2 - y1]), np.array([0, 0, *anchor]))
            for place, (head, _, anchor, y, x) in enumerate(naive_places(spec))
            if x == (x1 + x2) / 128 * head.shape.width // 1
            and y == (y1 + y2) / 128 * head.shape.height // 1
        }
        for place, fit in fits.items():
            best = fit == max(fits.values())
            if state == OBJECT and (best or fit > GOOD_FIT):
                claims.setdefault(place, []).append((best, fit, row))
    return {place: max(rivals)[2] for place, rivals in claims.items()}


@pytest.mark.parametrize("seed", range(5))
def test_assignment_equals_a_naive_one(seed):
    spec, targets = parse_cfg(small_cfg(2)), random_targets(seed)
    expected = {
        (image, row, place)
        for image, rows in enumerate(targets)
        for place, row in naive_owners(spec, rows).items()
    }
    assert set(zip(*(part.tolist() for part in assign(spec, targets)), strict=True)) == expected


def area(box):
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def surprise(probability, goal):
    return -goal * math.log(probability) - (1 - goal) * math.log(1 - probability)


@pytest.mark.parametrize("options", HEADS)
def test_the_loss_equals_a_naive_one(options):
    torch.manual_seed(0)
    net, targets = DarknetNetwork(parse_cfg(small_cfg(2, **options))), random_targets(0)
    with torch.no_grad():
        raw = net(torch.rand(3, 3, 64, 64))
    maps = dict(zip(net.spec.heads.values(), raw, strict=True))
    total, learners, spared = 0, 0, 0
    for image, boxes in enumerate(net.decode(raw)[0].numpy() * 64):
        rows, owners = targets[image].numpy(), naive_owners(net.spec, targets[image])
        for place, (head, number, _, y, x) in enumerate(naive_places(net.spec)):
            outputs, box = maps[head][image, 7 * number + 4 : 7 * number + 7, y, x], boxes[place]
            objectness, *classes = (outputs if head.new_coords else outputs.sigmoid()).tolist()
            shared = [
                area([*np.maximum(box, r[:4])[:2], *np.minimum(box, r[:4])[2:]]) for r in rows
            ]
            if place in owners:
                *goal, class_id = rows[owners[place], :5]
                hull = area([*np.minimum(box, goal)[:2], *np.maximum(box, goal)[2:]])
                union = area(box) + area(goal) - shared[owners[place]]
                giou = shared[owners[place]] / union - (hull - union) / hull
                total += BOX_WEIGHT * (1 - giou) + surprise(objectness, max(0, giou))
                total += sum(surprise(p, int(c == class_id)) for c, p in enumerate(classes))
                learners += 1
            elif any(
                iou(box, r[:4]) > 0.6 or (r[5] == IGNORED and part > area(box) / 2)
                for r, part in zip(rows, shared, strict=True)
            ):
                spared += 1
            else:
                total += surprise(objectness, 0)
    assert spared
    assert yolo_loss(net, raw, targets).item() == pytest.approx(total / learners, rel=1e-4)
