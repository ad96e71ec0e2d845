import pickle
import socket

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from made_up import COLOURS, SmallNet, picture, python

from fewlabel import FewlabelError
from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.engines import open_engine
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.backbones.skip_init import SkipWeightInit
from fewlabel.backbones.torch_engine import TorchEngine
from fewlabel.backbones.trunk import build_trunk
from fewlabel.cache import cache_folder
from fewlabel.data.images.preprocess import prepare
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey
from fewlabel.pipeline.budget import Budget
from fewlabel.runtime import sessions
from fewlabel.runtime.engine import lowest_cosine

PICTURES = [picture(colour, 0) for colour in COLOURS.values()]


def features(network, engine=None):
    engine = engine or open_engine(network, "float32")
    results = engine.run(PICTURES, lambda image: prepare(image, network.preprocessing))
    return np.stack([outputs.arrays[0] for _, outputs in results])


def tensors(network):
    rule = network.preprocessing
    pixels = np.stack([prepare(image, rule).pixels for image in PICTURES]) / 255
    return torch.tensor((pixels - rule.mean) / rule.std).float().permute(0, 3, 1, 2)


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    torch.manual_seed(1)
    model = timm.create_model("test_vit", num_classes=7).eval()
    file = tmp_path_factory.mktemp("weights") / "test_vit.safetensors"
    safetensors.torch.save_file(model.state_dict(), file)
    return model, file


@torch.no_grad()
def test_a_transformers_features_begin_with_timms_class_token(transformer):
    model, file = transformer
    network = load_backbone(BackboneRequest(file))
    tokens = model.forward_features(tensors(network))
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1).numpy()
    assert features(network)[:, : expected.shape[1]] == pytest.approx(expected, abs=1e-4)


def test_a_transformers_size_is_whole_patches(transformer):
    assert load_backbone(BackboneRequest(transformer[1], size=70)).preprocessing.width == 64


@pytest.mark.parametrize("engine", ["auto", "int8", "onnxruntime", "torch"])
def test_every_engine_agrees(transformer, engine, monkeypatch):
    network = load_backbone(BackboneRequest(transformer[1]))
    expected = features(network)
    monkeypatch.setattr(sessions, "has_openvino", lambda: engine != "onnxruntime")
    if engine == "torch":
        chosen = TorchEngine(build_trunk(network), network.preprocessing, "auto", "cpu")
    else:
        chosen = open_engine(network, "float32" if engine == "onnxruntime" else engine)
    assert engine == "auto" or engine in chosen.name
    assert lowest_cosine([features(network, chosen)], [expected]) > 0.999


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_agrees(transformer):
    network = load_backbone(BackboneRequest(transformer[1]))
    on_gpu = features(network, open_engine(network, "auto", "cuda"))
    assert lowest_cosine([on_gpu], [features(network)]) > 0.999


@torch.no_grad()
def test_alexnet_from_a_checkpoint(tmp_path):
    model = torchvision.models.alexnet(num_classes=5).eval()
    state = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "last.pth")
    network = load_backbone(BackboneRequest("alexnet", weights=tmp_path / "last.pth"))
    model.classifier[6] = torch.nn.Identity()
    assert features(network) == pytest.approx(model(tensors(network)).numpy(), abs=1e-5)


@torch.no_grad()
def test_the_users_module_is_cut_before_its_head_and_left_alone():
    module = SmallNet().train()
    network = load_backbone(BackboneRequest(module, size=32))
    assert module.training
    assert isinstance(module.out, torch.nn.Linear)
    expected = torch.nn.functional.avg_pool2d(module.eval().body(tensors(network)), 7).flatten(1)
    assert features(network) == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("module", "width"),
    [(SmallNet(channels=1), 32), (SmallNet().body, 8)],
    ids=["grey", "headless"],
)
def test_other_modules(module, width):
    assert features(load_backbone(BackboneRequest(module, size=32))).shape == (3, width)


def test_a_weights_file_never_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "test_resnet.pth").write_bytes(pickle.dumps(Trap(), protocol=2))
    with pytest.raises(FewlabelError, match="could run code"):
        load_backbone(BackboneRequest(tmp_path / "test_resnet.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["test_resnet", "torchvision:squeezenet1_1"])
def test_weights_of_another_network_are_refused(transformer, name):
    with pytest.raises(FewlabelError, match="cannot load"):
        load_backbone(BackboneRequest(name, weights=transformer[1]))


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(FewlabelError, match="Did you mean resnet18"):
        load_backbone(BackboneRequest("resnet_18"))
    with pytest.raises(FewlabelError, match=r"Did you mean resnet18\.a1_in1k"):
        load_backbone(BackboneRequest("resnet18.a1_in1kk"))


def test_no_network_is_one_clear_error(tmp_path, monkeypatch):
    with socket.socket() as closed:  # bound, so no one else has the port, but not listening
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        said = python(
            "from fewlabel.backbones.loading import *\n"
            "try: load_backbone(BackboneRequest('resnet10t'))\n"
            "except Exception as error: print(error)"
        )
    assert said.startswith("cannot download resnet10t: it is not cached, and the network failed")


@pytest.mark.parametrize("part", ["backbones", "graphs", "features"])
def test_damaged_cache_files_are_made_again(transformer, colours, tmp_path, monkeypatch, part):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    samples = survey(read_dataset([colours])).dataset.test

    def embedded():
        return Embedder(load_backbone(BackboneRequest(transformer[1], size=32))).embed(samples)

    expected = embedded()
    for file in cache_folder(part).iterdir():
        content = bytearray(file.read_bytes())
        content[len(content) // 2 :: 50] = bytes(len(content[len(content) // 2 :: 50]))
        file.write_bytes(content)
    assert np.array_equal(embedded(), expected)


def test_features_follow_content_weights_and_precision(tmp_path):
    (tmp_path / "a").mkdir()

    def embedded(colour="red", seed=0, precision="float32"):
        picture(COLOURS[colour], 0).save(tmp_path / "a/1.bmp")  # always the same size
        network = load_backbone(BackboneRequest("test_vit", 32, pretrained=False, seed=seed))
        return Embedder(network, precision).embed(survey(read_dataset([tmp_path])).dataset.train)

    first = embedded()
    for change in ({"colour": "blue"}, {"seed": 1}, {"precision": "int8"}):
        assert not np.array_equal(embedded(**change), first)
    assert np.array_equal(embedded(), first)


def test_with_no_time_left_a_second_call_gives_the_same_rows(colours):
    embedder = Embedder(load_backbone(BackboneRequest("test_vit", 32, pretrained=False, seed=5)))
    samples = survey(read_dataset([colours])).dataset.train
    assert [len(embedder.embed(samples, Budget(0), at_least=5)) for _ in range(2)] == [5, 5]


@pytest.mark.parametrize("name", ["test_convnext", "test_vit", "levit_128s"])
@torch.no_grad()
def test_a_blank_network_needs_only_its_weights(name):
    drawn = timm.create_model(name).eval()
    with SkipWeightInit():
        blank = timm.create_model(name).eval()
    assert not next(p for p in blank.parameters() if p.ndim == 4).any()
    blank.load_state_dict(drawn.state_dict())
    images = torch.rand(1, *drawn.pretrained_cfg["input_size"])
    assert torch.equal(blank(images), drawn(images))
