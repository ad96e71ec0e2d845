import shutil

import pytest
import torch

from fewlabel import FewlabelError, devices
from fewlabel.devices import choose_device

OLD_CARD = RuntimeError("CUDA error: no kernel image is available for execution on the device\nAnd")
OLD_DRIVER = RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")


@pytest.fixture
def machine(monkeypatch):
    """Pretends to have a card for each given error, which a kernel on it raises; None works."""

    def install(*faults, built=True):
        def run(device):
            if fault := faults[torch.device(device).index or 0]:
                raise fault

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(shutil, "which", lambda tool: faults and tool == "nvidia-smi")
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(faults) if built else 0)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "GTX 1080")
        monkeypatch.setattr(devices, "_run_kernels", run)

    devices._working_gpu.cache_clear()
    yield install
    devices._working_gpu.cache_clear()


@pytest.mark.parametrize(
    ("faults", "chosen"), [((), "cpu"), ((None,), "cuda"), ((OLD_CARD, None), "cuda:1")]
)
def test_auto_takes_the_first_card_that_works(machine, notes, faults, chosen):
    machine(*faults)
    assert (choose_device("auto"), notes) == (chosen, [])


@pytest.mark.parametrize(
    ("fault", "built", "why"),
    [
        (OLD_CARD, True, "does not support the GTX 1080"),
        (OLD_DRIVER, True, "driver on your system is too old"),
        (None, False, "built without GPU support"),
    ],
)
def test_an_unusable_card_is_explained_once(machine, notes, fault, built, why):
    machine(fault, built=built)
    assert [choose_device("auto"), choose_device("auto")] == ["cpu", "cpu"]
    assert len(notes) == 1 and why in notes[0]
    with pytest.raises(FewlabelError, match=why):
        choose_device("cuda")


def test_a_mac_uses_mps_only_when_asked(machine, monkeypatch):
    machine()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (choose_device("auto"), choose_device("mps")) == ("cpu", "mps")


def test_the_trial_kernels_are_valid(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    assert devices._gpu_fault("cpu") is None
