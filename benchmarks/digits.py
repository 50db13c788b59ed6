"""SHOT's digit recipe, all layers trained: adapt on the site's training split, score its test split."""

import bz2
import gzip
from pathlib import Path

import harness
import numpy as np
from PIL import Image

import adaptctl


def read_mnist(digits: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    prefix = digits / "MNIST/raw" / {"train": "train", "test": "t10k"}[split]
    images = gzip.decompress(Path(f"{prefix}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress(Path(f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(
        labels, np.uint8, offset=8
    )


def read_usps(digits: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    text = bz2.decompress((digits / {"train": "usps.bz2", "test": "usps.t.bz2"}[split]).read_bytes()).decode()
    table = np.array([[cell.split(":")[-1] for cell in line.split()] for line in text.splitlines()], float)
    return ((table[:, 1:] + 1) * 127.5).astype(np.uint8).reshape(-1, 16, 16), table[:, 0].astype(int) - 1


def class_folders(digits: Path, work: Path, name: str, split: str) -> Path:
    folder = work / "digits" / f"{name}-{split}"
    if not (folder / "done").exists():
        images, labels = {"mnist": read_mnist, "usps": read_usps}[name](digits, split)
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            (folder / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / str(label) / f"{index}.png")
        (folder / "done").touch()
    return folder


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--tasks", nargs="+", default=["usps-mnist", "mnist-usps"])
    arguments = harness.start(options)
    digits, work = arguments.data / "digits", arguments.work
    harness.row("Task", "Seed", "Source", "SHOT", "Verdict")
    for seed in arguments.seeds:
        for task in arguments.tasks:
            source, site = task.split("-")
            model, adapted = work / f"{source}-{seed}", work / f"{task}-{seed}"
            adaptctl.train(
                class_folders(digits, work, source, "train"), model, profile="digits", seed=seed, force=True
            )
            images = class_folders(digits, work, site, "train")
            result = adaptctl.adapt(model, images, adapted, method="shot", guard=False, seed=seed, force=True)
            accuracies = []
            for folder in (model, adapted):
                file = adaptctl.export_onnx(folder, folder.with_suffix(".onnx"), force=True).file
                accuracies.append(adaptctl.validate(file, class_folders(digits, work, site, "test")).accuracy)
            harness.row(task, seed, *(f"{100 * accuracy:.1f}" for accuracy in accuracies), result.verdict)


if __name__ == "__main__":
    main()
