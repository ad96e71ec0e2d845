"""Embedding, a whole probe, a retrain and prediction, each beside the script in the same run."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import FEWLABEL, forget_images, parser, row, timed
from protocol import labeled, link_classes
from script_peer import BACKBONE

from fewlabel.backbones.engines import open_engine
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.data.images.preprocess import prepare

ADDED = 50


def embedding(files):
    """From files to features, at 224 px, against timm in float32 on ready tensors."""
    import torch
    from script_peer import load_backbone as load_peer

    network = load_backbone(BackboneRequest(BACKBONE, 224))
    rule = network.preprocessing
    pixels = np.stack([prepare(file, rule).pixels for file in files]) / 255
    tensors = torch.tensor((pixels - rule.mean) / rule.std).float().permute(0, 3, 1, 2).contiguous()
    peer, _ = load_peer()
    with torch.inference_mode():
        peer(tensors[:8])
        start = time.perf_counter()
        expected = torch.cat([peer(batch) for batch in tensors.split(8)]).numpy()
        peer_rate = len(files) / (time.perf_counter() - start)
    row("Embedding", "Images a second", "Ratio", "Lowest cosine")
    row("timm float32", peer_rate, 1.0, 1)
    for precision in ("auto", "float32", "int8"):
        engine = open_engine(network, precision)
        list(engine.run(files[:8], lambda file: prepare(file, rule)))
        start = time.perf_counter()
        results = list(engine.run(files, lambda file: prepare(file, rule)))
        rate = len(files) / (time.perf_counter() - start)
        tokens = np.stack([outputs.arrays[0][: expected.shape[1]] for _, outputs in results])
        cosine = torch.cosine_similarity(torch.tensor(tokens), torch.tensor(expected)).min()
        row(f"{precision}: {engine.name}", rate, f"{rate / peer_rate:.2f}", f"{cosine:.4f}")


def probe(folder, scratch):
    everything = labeled(folder / "train", None, 0)
    first = next(iter(everything))
    train = link_classes(everything | {first: everything[first][ADDED:]}, scratch / "train")
    test, cache, model = folder / "test", scratch / "cache", scratch / "model"
    command = (*FEWLABEL, "train", "--method", "probe", "-o", model, "--overwrite")
    timed(*command, link_classes(labeled(folder / "train", 2, 0), scratch / "few"), cache=cache)

    def ours(data):
        seconds, _ = timed(*command, data, "--test", test, cache=cache)
        return seconds, 100 * json.loads((model / "model.json").read_bytes())["score"]["value"]

    forget_images(cache)
    whole = ours(folder / "train")
    forget_images(cache)
    ours(train)
    again = ours(link_classes({first: everything[first][:ADDED]}, train))
    peer = Path(__file__).with_name("script_peer.py")
    peer_seconds, printed = timed(FEWLABEL[0], peer, train, test)
    row("Whole process", "Seconds", "Ratio", "Accuracy")
    row("script", peer_seconds, 1.0, float(printed))
    for name, (seconds, accuracy) in (("probe", whole), (f"{ADDED} images added", again)):
        row(name, seconds, peer_seconds / seconds, accuracy)
    for name, images in (("one image", everything[first][0]), ("the test split", test)):
        row(f"predict {name}", timed(*FEWLABEL, "predict", model, images, cache=cache)[0], "", "")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--set", default="intel")
    arguments.add_argument("--only", choices=["embedding", "probe"])
    given = arguments.parse_args()
    folder = given.data / "datasets" / given.set
    if given.only != "probe":
        embedding([file for files in labeled(folder / "train", 20, 0).values() for file in files])
    if given.only != "embedding":
        with tempfile.TemporaryDirectory() as scratch:
            probe(folder, Path(scratch))


if __name__ == "__main__":
    main()
