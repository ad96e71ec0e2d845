"""Darknet-53 as people write it by hand: nested residual blocks and a final Linear."""

from torch import nn


def unit(inputs, outputs, size, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(0.1, inplace=True),
    )


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        # Declared out of order: only the order of execution may count.
        self.expand = unit(channels // 2, channels, 3)
        self.squeeze = unit(channels, channels // 2, 1)

    def forward(self, x):
        return x + self.expand(self.squeeze(x))


class Stage(nn.Module):
    def __init__(self, channels, blocks):
        super().__init__()
        self.down = unit(channels // 2, channels, 3, stride=2)
        self.blocks = nn.Sequential(*(Residual(channels) for _ in range(blocks)))

    def forward(self, x):
        return self.blocks(self.down(x))


class NestedDarknet53(nn.Module):
    def __init__(self, classes=1000):
        super().__init__()
        self.stem = unit(3, 32, 3)
        sizes = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))
        self.stages = nn.Sequential(*(Stage(*size) for size in sizes))
        self.fc = nn.Linear(1024, classes)

    def forward(self, images):
        return self.fc(self.stages(self.stem(images)).mean((2, 3)))
