"""A step of the `domainbed` profile, with its loading and augmentation, against the same in plain
fp32 PyTorch.
"""

import time
from pathlib import Path

import torch
from harness import fresh, link_images, run_parts
from torch.nn import functional
from torchvision import datasets, models, transforms

import adaptctl
from adaptctl.methods.generalization.erm import Erm

STEPS = 4
BATCH = 8


def plain(domains: list[Path]) -> list[float]:
    augment = transforms.Compose(
        [
            transforms.RandomResizedCrop(224, scale=(0.7, 1)),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.3, 0.3, 0.3, 0.3),
            transforms.RandomGrayscale(),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    sets = [datasets.ImageFolder(domain, augment) for domain in domains]
    network = models.resnet50(num_classes=7).eval()  # which freezes BatchNorm's statistics
    optimizer, starts = torch.optim.Adam(network.parameters(), 5e-5), []
    for _ in range(STEPS):
        starts.append(time.perf_counter())
        pixels, labels = torch.utils.data.default_collate(
            [one[int(at)] for one in sets for at in torch.randint(len(one), (BATCH,))]
        )
        optimizer.zero_grad()
        functional.cross_entropy(network(pixels), labels).backward()
        optimizer.step()
    return [*starts, time.perf_counter()]


def step(data: Path, work: Path, seeds: list[int]) -> None:
    """The first step of each side warms up. The plain side runs first, before adaptctl tunes the
    allocator.
    """
    folder = fresh(work / "faithful")
    domains = [
        link_images(sorted(one.rglob("*.jpg"))[::70], folder / "set" / one.name)
        for one in sorted((data / "PACS").iterdir())
    ]
    theirs, ours = plain(domains[:3]), []

    def timed(self: Erm, step: int, steps: int) -> dict[str, float]:
        ours.append(time.perf_counter())
        if step == STEPS:
            raise KeyboardInterrupt
        return {}

    Erm.end_step = timed
    try:
        adaptctl.train_trial(
            folder / "set", folder / "model", profile="domainbed", settings={"batch_size": BATCH}
        )
    except KeyboardInterrupt:
        slow, fast = ((times[-1] - times[-STEPS]) / (STEPS - 1) for times in (theirs, ours))
        print(f"{3 * BATCH} images a step: plain {slow:.1f} s, adaptctl {fast:.1f} s, {slow / fast:.1f}x")


if __name__ == "__main__":
    run_parts(__doc__, step)
