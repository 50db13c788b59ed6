"""Trunks for 28-pixel images, trained from scratch."""

from collections import OrderedDict

from torch import nn

LENET = "lenet"


def lenet() -> nn.Sequential:
    """SHOT's: grey [n, 1, 28, 28] -> [n, 800]."""
    return nn.Sequential(
        OrderedDict(
            first=nn.Sequential(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
            # Dropping whole channels commutes with pooling, and costs a quarter as much after it.
            second=nn.Sequential(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Dropout2d(0.5), nn.ReLU()),
            flatten=nn.Flatten(),
        )
    )


def mnist_cnn() -> nn.Sequential:
    """DomainBed's: [n, 3, 28, 28] -> [n, 128]."""
    blocks = [
        nn.Sequential(nn.Conv2d(before, after, 3, stride, padding=1), nn.ReLU(), nn.GroupNorm(8, after))
        for before, after, stride in ((3, 64, 1), (64, 128, 2), (128, 128, 1), (128, 128, 1))
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def small_cnn() -> nn.Sequential:
    """[n, 3, 28, 28] -> [n, 64], for a fortieth of `mnist_cnn`'s arithmetic."""
    blocks = [
        nn.Sequential(
            nn.Conv2d(before, after, side, stride, padding, bias=False), nn.BatchNorm2d(after), nn.ReLU()
        )
        for before, after, side, stride, padding in (
            (3, 16, 5, 2, 2),
            (16, 32, 3, 2, 1),
            (32, 64, 3, 1, 0),
            (64, 64, 3, 1, 0),
        )
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def small_mlp() -> nn.Sequential:
    """[n, 3, 28, 28] -> [n, 256]: two layers on the halved image, as in IRM's own ColoredMNIST experiment."""
    layers = (nn.Linear(3 * 14 * 14, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())
    return nn.Sequential(nn.Upsample(scale_factor=0.5), nn.Flatten(), *layers)


SMALL_NETWORKS = {LENET: lenet, "mnist_cnn": mnist_cnn, "small_cnn": small_cnn, "small_mlp": small_mlp}
