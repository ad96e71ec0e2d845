"""The peer: DINOv2's class token in timm, then logistic regression. Give TRAIN and TEST."""

import sys

import timm
import torch
from sklearn.linear_model import LogisticRegression
from torchvision.datasets import ImageFolder

BACKBONE = "vit_small_patch14_dinov2.lvd142m"


def load_backbone():
    model = timm.create_model(BACKBONE, pretrained=True, img_size=224, num_classes=0).eval()
    settings = timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model)
    return model, timm.data.create_transform(**settings)


@torch.inference_mode()
def embed(model, dataset):
    batches = torch.utils.data.DataLoader(dataset, batch_size=8)
    return torch.cat([model(images) for images, _ in batches]).numpy()


if __name__ == "__main__":
    model, transform = load_backbone()
    train, test = (ImageFolder(folder, transform) for folder in sys.argv[1:])
    head = LogisticRegression().fit(embed(model, train), train.targets)
    print(100 * head.score(embed(model, test), test.targets))
