"""Peak memory and time of `adapt` in a slim install, on 100,000 distinct images: random crops of PACS."""

from pathlib import Path

import harness
import numpy as np
from PIL import Image
from site_kinds import domain

import adaptctl

IMAGES = 100_000
SIDE = 96


def write_crops(data: Path, site: Path) -> None:
    random = np.random.default_rng(0)
    originals = [
        one.path for name in ("art_painting", "cartoon", "sketch") for one in domain(data / "PACS" / name)
    ]
    site.mkdir()
    for number, path in enumerate(originals):
        image = Image.open(path).convert("RGB")
        for index in range(number, IMAGES, len(originals)):
            side = random.uniform(0.4, 0.8) * min(image.size)
            left, top = (random.uniform(0, length - side) for length in image.size)
            image.resize((SIDE, SIDE), box=(left, top, left + side, top + side)).save(site / f"{index}.jpg")


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--every-image", action="store_true", help="also with max_images=100000")
    arguments = harness.start(options)
    site, model, out = (arguments.work / f"large-{name}" for name in ("crops", "source", "site"))
    if not site.exists():
        write_crops(arguments.data, site)
    adaptctl.train(arguments.data / "PACS/photo", model, force=True)
    file = adaptctl.export_onnx(model, model.with_suffix(".onnx"), force=True).file
    slim, adapt = (
        harness.slim_python(arguments.work),
        ("-m", "adaptctl", "adapt", file, site, "--out", out, "--force"),
    )
    runs = {"empty cache": adapt, "again": adapt}
    if arguments.every_image:
        runs["every image"] = (*adapt, "--set", f"max_images={IMAGES}")
    with harness.empty_cache():
        for name, command in runs.items():
            cost = harness.measure(*command, python=slim)
            harness.row(name, f"{cost.seconds:.0f} s", f"{cost.peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
