"""Small generated image sets, and settings that train on them in a second or two."""

import csv
import os

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("bar", "cross", "ring")
TINY = {"train.epochs": 20, "train.batch_size": 32, "train.augment.pad": 2, "adapt.epochs": 8}
# A frozen, randomly initialised timm transformer: the default profile's path, with no download.
TINY_FROZEN = {
    "backbone": "test_vit",
    "weights": "random",
    "size": 32,
    "train.min_steps": 100,
    "adapt.min_steps": 0,
}


def draw_scene(name, random, shifted=False):
    image = Image.new("L", (32, 32))
    pen = ImageDraw.Draw(image)
    x, y = 16 + random.integers(-2, 3, 2)
    reach = random.integers(8, 12)
    if name == "ring":
        pen.ellipse((x - reach, y - reach, x + reach, y + reach), outline=255, width=3)
    else:
        pen.line((x, y - reach, x, y + reach), fill=255, width=3)
    if name == "cross":
        pen.line((x - reach, y, x + reach, y), fill=255, width=3)
    for left, top in random.integers(0, 28, (3, 2)):  # clutter, so that no two images are one scene
        pen.rectangle((left, top, left + 3, top + 3), fill=200)
    values = np.asarray(image.rotate(random.uniform(-15, 15), Image.Resampling.BILINEAR), float)
    if shifted:
        values = 0.4 * values + 150
    return Image.fromarray((values + random.normal(0, 6, values.shape)).clip(0, 255).astype(np.uint8))


def write_scenes(folder, per_class, seed=0, shifted=False, classes=CLASSES):
    random = np.random.default_rng(seed)
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index in range(per_class):
            draw_scene(name, random, shifted).save(folder / name / f"{index}.png")
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_rows(file):
    with file.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def settings_as_options(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def exit_on_two(shared, job):
    """Here, so that a worker need not import torch to find it."""
    return os._exit(1) if job == 2 else shared * job
