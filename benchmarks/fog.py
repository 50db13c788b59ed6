"""Synthetic fog over a COCO set, by Koschmieder's law, with a made-up depth that grows towards the top."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter


def write_foggy(annotations: Path, images: Path, out: Path) -> None:
    content = json.loads(annotations.read_text())
    (out / "images").mkdir(parents=True, exist_ok=True)
    for entry in content["images"]:
        random = np.random.default_rng(entry["id"])
        image = Image.open(images / entry["file_name"]).convert("RGB")
        patches = Image.fromarray(random.uniform(0.7, 1.3, (4, 4)).astype(np.float32)).resize(image.size)
        depth = np.linspace(1.3, 0.7, image.height)[:, None] * np.asarray(patches)
        passed = np.exp(-random.uniform(1.5, 2.5) * depth)[..., None]
        scattered = np.asarray(image.filter(ImageFilter.GaussianBlur(1.2)))
        airlight = random.uniform(170, 225) + np.array([-4, 0, 6])
        foggy = passed * scattered + (1 - passed) * airlight + random.normal(0, 2, scattered.shape)
        Image.fromarray(foggy.clip(0, 255).astype(np.uint8)).save(
            out / "images" / entry["file_name"], quality=85
        )
    (out / "annotations.json").write_text(json.dumps(content))
