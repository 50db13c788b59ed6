"""The small grey-image trunk of SHOT's digit recipe."""

from collections import OrderedDict

from torch import nn

LENET = "lenet"


def lenet() -> nn.Sequential:
    """[n, 1, 28, 28] -> [n, 800]."""
    return nn.Sequential(
        OrderedDict(
            first=nn.Sequential(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
            # Dropping whole channels commutes with pooling, and costs a quarter as much after it.
            second=nn.Sequential(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Dropout2d(0.5), nn.ReLU()),
            flatten=nn.Flatten(),
        )
    )
