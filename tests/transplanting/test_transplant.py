import copy

import pytest
import timm
import torch
from nested_darknet53 import NestedDarknet53
from torch import nn
from torch.nn import functional

from fewlabel.darknet.builtin_cfgs import builtin_cfg
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.errors import FewlabelError
from fewlabel.transplanting.comparison import TransplantError
from fewlabel.transplanting.transplant import transplant

EXAMPLE = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def with_statistics(model):
    torch.manual_seed(0)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.running_mean.uniform_(-0.2, 0.2)
            module.running_var.uniform_(0.5, 1.5)
            module.bias.detach().uniform_(-0.2, 0.2)
    return model


def same_state(model, state):
    return all(torch.equal(value, state[key]) for key, value in model.state_dict().items())


@pytest.fixture(scope="module")
def darknet53():
    return with_statistics(DarknetNetwork(parse_cfg(builtin_cfg("darknet53")))).eval()


@pytest.fixture
def source():
    """Convolves, then pools."""
    return with_statistics(
        nn.Sequential(
            *(nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.LeakyReLU(0.1)),
            *(nn.Conv2d(4, 5, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        )
    )


class Small(nn.Module):
    """Pools, then applies a Linear."""

    def __init__(self, classes=5, eps=1e-5, activation=None, stride=1, channels=4, bias=False):
        super().__init__()
        self.fc = nn.Linear(channels, classes)
        self.bn = nn.BatchNorm2d(channels, eps=eps)
        self.conv = nn.Conv2d(3, channels, 3, stride, 1, bias=bias)
        self.activation = activation or (lambda x: functional.leaky_relu_(x, 0.1))

    def forward(self, x):
        return self.fc(self.activation(self.bn(self.conv(x))).mean((2, 3)))


def test_darknet53_goes_into_nested_blocks(darknet53):
    target = NestedDarknet53()
    comparison = transplant(darknet53, target, EXAMPLE)
    assert len(comparison.layers) == 2 * 52 + 1
    assert comparison.worst_error < 1e-5
    assert "stages.4.blocks.3.expand.1" in str(comparison)
    other = torch.rand(1, 3, 64, 32)
    torch.testing.assert_close(target.eval()(other), darknet53(other), atol=1e-4, rtol=1e-4)


def test_timm_darknet53_needs_darknets_slope(darknet53):
    target = timm.create_model("darknet53")
    with pytest.raises(TransplantError, match=r"stem\.conv1\.bn.*slope 0\.1 .*slope 0\.01"):
        transplant(darknet53, target, EXAMPLE)
    for module in target.modules():
        if isinstance(module, nn.LeakyReLU):
            module.negative_slope = 0.1
    assert transplant(darknet53, target, EXAMPLE).matches


def test_a_convolution_before_pooling_equals_a_linear_after_it(source):
    target = Small()
    transplant(source, target, EXAMPLE)
    torch.testing.assert_close(target.eval()(EXAMPLE), source.eval()(EXAMPLE))
    assert transplant(with_statistics(Small()), source, EXAMPLE).matches


def test_modes_statistics_and_hooks_are_left_as_they_were(source):
    target = Small()
    target.conv.eval()
    before = copy.deepcopy(source.state_dict())
    transplant(source, target, EXAMPLE)
    assert same_state(source, before)
    assert torch.equal(target.bn.running_var, source[1].running_var)
    assert source[1].training and target.bn.training and not target.conv.training
    assert not target.conv._forward_hooks and not target.conv._forward_pre_hooks


@pytest.mark.parametrize(
    ("options", "layer", "why"),
    [
        ({"eps": 1e-6}, "bn", "epsilon is 1e-05 in the source and 1e-06"),
        ({"activation": functional.leaky_relu}, "bn", "slope 0.01"),
        ({"activation": torch.relu_}, "bn", "the target relu"),
        ({"stride": 2}, "conv", "stride"),
        ({"channels": 6}, "conv", r"\(6, 3, 3, 3\)"),
        ({"classes": 2}, "fc", "new_head=True"),
    ],
)
def test_a_mismatch_is_named_and_changes_nothing(source, options, layer, why):
    target = Small(**options)
    before = copy.deepcopy(target.state_dict())
    with pytest.raises(TransplantError, match=why) as caught:
        transplant(source, target, EXAMPLE)
    assert caught.value.comparison.first_difference.target == layer
    assert "DIFFERS" in str(caught.value.comparison)
    assert same_state(target, before)


def test_an_activation_before_pooling_is_not_a_linear(source):
    source.insert(4, nn.ReLU())
    with pytest.raises(TransplantError, match="source applies relu"):
        transplant(source, Small(), EXAMPLE)


def test_a_target_that_never_pools_is_refused(source):
    with pytest.raises(TransplantError, match="between it and the end"):
        transplant(source, copy.deepcopy(source[:4]), EXAMPLE)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_new_head_keeps_its_values(source, classes):
    target = Small(classes)
    head = target.fc.weight.clone()
    comparison = transplant(source, target, EXAMPLE, new_head=True)
    assert torch.equal(target.fc.weight, head)
    assert torch.equal(target.conv.weight, source[0].weight)
    assert "new head" in comparison.layers[-1].note


def test_a_new_head_may_be_deeper_added_or_absent(source):
    deeper = Small()
    deeper.fc = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    assert transplant(source, deeper, EXAMPLE, new_head=True).matches
    added = Small()
    transplant(source[:3], added, EXAMPLE, new_head=True)
    assert torch.equal(added.conv.weight, source[0].weight)
    assert transplant(source, copy.deepcopy(source[:3]), EXAMPLE, new_head=True).matches


@pytest.mark.parametrize("options", [{"activation": torch.relu}, {"channels": 6}])
def test_a_new_head_excuses_nothing_before_it(source, options):
    with pytest.raises(TransplantError):
        transplant(source, Small(2, **options), EXAMPLE, new_head=True)


def test_every_head_of_a_detector_may_be_new():
    old, new = (DarknetNetwork(parse_cfg(builtin_cfg("yolov3-tiny", n))) for n in (80, 3))
    comparison = transplant(old, new, EXAMPLE, new_head=True)
    heads = [layer.target for layer in comparison.layers if "new head" in layer.note]
    assert heads == ["layers.15.conv", "layers.22.conv"]


def test_a_spare_bias_becomes_zero_and_a_missing_one_is_refused(source):
    target = Small(bias=True)
    assert "zero" in transplant(source, target, EXAMPLE).layers[0].note
    assert not target.conv.bias.any()
    with pytest.raises(TransplantError, match="lacks a bias"):
        transplant(Small(bias=True), source, EXAMPLE)


def test_layers_that_get_no_values_are_named(source):
    target = Small()
    target.spare = nn.Linear(2, 2)
    with pytest.raises(TransplantError, match=r"spare.*never ran"):
        transplant(source, target, EXAMPLE)
    with pytest.raises(TransplantError, match="source has no layer left"):
        transplant(source, nn.Sequential(Small(), nn.Linear(5, 5)), EXAMPLE)


def test_an_example_that_does_not_fit_is_a_clear_error(source):
    with pytest.raises(FewlabelError, match=r"source fails on an example of \(1, 1, 8, 8\)"):
        transplant(source, Small(), torch.rand(1, 1, 8, 8))
    assert source.training
