"""The digits profile, unguarded: adapt on the site's training split, score its test split."""

import bz2
import gzip
from pathlib import Path

import harness
import numpy as np
from PIL import Image

import adaptctl
from adaptctl.methods.table import METHODS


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
    options.add_argument("--methods", nargs="+", default=["shot", "adda", "drcn"])
    arguments = harness.start(options)
    digits, work = arguments.data / "digits", arguments.work

    def accuracy(model: Path, site: str) -> str:
        file = adaptctl.export_onnx(model, model.with_suffix(".onnx"), force=True).file
        return f"{100 * adaptctl.validate(file, class_folders(digits, work, site, 'test')).accuracy:.1f}"

    harness.row("Setup", "Seed", "Source", *arguments.methods)
    for seed in arguments.seeds:
        for task in arguments.tasks:
            source, site = task.split("-")
            source_images, images = (class_folders(digits, work, name, "train") for name in (source, site))
            model, adapted, pack = work / f"{source}-{seed}", work / f"{task}-{seed}", work / f"{task}.pack"
            if not model.exists():
                adaptctl.train(source_images, model, profile="digits", seed=seed)
            cells = [accuracy(model, site)]
            for method in arguments.methods:
                given = {"source": source_images} if METHODS[method].source == "images" else {}
                if METHODS[method].source == "features":
                    given = {"features": adaptctl.features(model, source_images, pack, force=True).file}
                result = adaptctl.adapt(
                    model, images, adapted, method=method, guard=False, seed=seed, force=True, **given
                )
                cells.append(f"{accuracy(adapted, site)} ({result.verdict})")
            harness.row(task, seed, *cells)


if __name__ == "__main__":
    main()
