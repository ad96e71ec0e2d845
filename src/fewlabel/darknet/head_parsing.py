"""From a `[yolo]` or `[region]` section to a detection head."""

from fewlabel.darknet import limits
from fewlabel.darknet.cfg_sections import Section
from fewlabel.darknet.layers import Head, Shape

_GREEDY_EXPONENT = 0.6


def parse_head(section: Section, previous: int, shapes: dict[int, Shape]) -> Head:
    shape, is_region = shapes[previous], section.name == "region"
    classes, anchors = section.integer("classes", 20), _anchors(section)
    if is_region and section.integer("coords", 4) != 4:
        raise section.error("is not supported: a box has 4 coordinates", "coords")
    filters = len(anchors) * (classes + 5)
    if shape.channels != filters:
        raise section.error(
            f"with {len(anchors)} anchors and {classes} classes needs filters={filters} "
            f"in the layer before it, not {shape.channels}"
        )
    return Head(
        (previous,),
        shape,
        classes=classes,
        anchors=anchors,
        is_region=is_region,
        class_softmax=is_region and section.flag("softmax"),
        scale_xy=1.0 if is_region else section.real("scale_x_y", 1),
        new_coords=not is_region and section.flag("new_coords"),
        distance_exponent=None if is_region else _distance_exponent(section),
    )


def _anchors(section: Section) -> tuple[tuple[float, float], ...]:
    count = section.integer("num", 1, most=limits.LIST_LENGTH)
    sides = section.reals("anchors")
    mask = (section.name == "yolo" and section.integers("mask")) or range(count)
    # The stock cspx-p7 cfg selects anchors that are listed but lie beyond `num`. Darknet then
    # reads past its array; the listed ones are what is meant.
    count = max(count, len(sides) // 2)
    sides = (sides + [0.5] * 2 * count)[: 2 * count]
    if min(sides) < 0:
        raise section.error("must not be negative", "anchors")
    if min(mask) < 0 or max(mask) >= count:
        raise section.error(f"must choose among anchors 0 to {count - 1}", "mask")
    return tuple((sides[2 * index], sides[2 * index + 1]) for index in mask)


def _distance_exponent(section: Section) -> float | None:
    beta = section.real("beta_nms", _GREEDY_EXPONENT)
    exponents = {"default": None, "greedynms": _GREEDY_EXPONENT, "diounms": beta}
    exponent = exponents[section.choice("nms_kind", "default", exponents)]
    if exponent is not None and exponent < 0:
        raise section.error("must not be negative", "beta_nms")
    return exponent
