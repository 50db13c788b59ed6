"""The baseline: SHOT's ResNet-50 recipe as a plain fp32 PyTorch loop, with nothing from adaptctl.

Usage: plain_shot.py SITE STEPS. Prints images a second in training and in the labelling pass.
The weights are random, which changes no timing.
"""

import sys
import time
from itertools import islice

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

BATCH = 64


def batches(site: str, *views: nn.Module) -> DataLoader:
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    view = transforms.Compose([transforms.Resize((256, 256)), *views, transforms.ToTensor(), normalise])
    return DataLoader(datasets.ImageFolder(site, view), BATCH, shuffle=True)


def main(site: str, steps: int) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = models.resnet50()
    network.fc = nn.Sequential(nn.Linear(2048, 256), nn.BatchNorm1d(256), nn.Linear(256, 31))
    network.to(device)
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9, weight_decay=1e-3, nesterov=True)
    finished = []
    for images, labels in islice(
        batches(site, transforms.RandomCrop(224), transforms.RandomHorizontalFlip()), steps + 1
    ):
        logits = network(images.to(device))
        shares = logits.softmax(dim=1)
        loss = torch.special.entr(shares).sum(dim=1).mean() - torch.special.entr(shares.mean(dim=0)).sum()
        loss = loss + 0.3 * nn.functional.cross_entropy(logits, labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        finished.append(time.perf_counter())  # the first step only warms up
    network.eval()
    started = time.perf_counter()
    with torch.no_grad():
        for images, _ in islice(batches(site, transforms.CenterCrop(224)), steps):
            network(images.to(device)).cpu()
    print(steps * BATCH / (finished[-1] - finished[0]), steps * BATCH / (time.perf_counter() - started))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
