"""Generated scenes for the detection demo: shapes on a plain ground, by day and through haze."""

import json
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

SHAPES = ("ring", "square")
SIDE = 96
CELL = SIDE // 2


def write_scenes(folder: Path, count: int, seed: int, *, hazy: bool = False) -> None:
    """`count` images, and their boxes as COCO JSON."""
    random = np.random.default_rng((seed, hazy))
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images: list[dict[str, object]] = []
    boxes: list[dict[str, object]] = []
    for number in range(1, count + 1):
        image, objects = _scene(random)
        (_through_haze(image, random) if hazy else image).save(folder / "images" / f"{number:03}.png")
        images.append({"id": number, "file_name": f"images/{number:03}.png", "width": SIDE, "height": SIDE})
        for shape, bbox in objects:
            boxes.append({"id": len(boxes) + 1, "image_id": number, "category_id": shape + 1, "bbox": bbox})
    categories = [{"id": number, "name": name} for number, name in enumerate(SHAPES, start=1)]
    content = {"images": images, "annotations": boxes, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content))


def _scene(random: Generator) -> tuple[Image.Image, list[tuple[int, list[int]]]]:
    image = Image.new("RGB", (SIDE, SIDE), tuple(random.integers(20, 70, 3).tolist()))
    pen, objects = ImageDraw.Draw(image), []
    for cell in np.flatnonzero(random.random(4) < 0.65).tolist():
        side, shape = int(random.integers(20, 36)), int(random.integers(len(SHAPES)))
        x, y = (np.array(divmod(cell, 2)) * CELL + random.integers(0, CELL - side, 2)).tolist()
        corners, colour = (x, y, x + side - 1, y + side - 1), tuple(random.integers(150, 256, 3).tolist())
        if SHAPES[shape] == "ring":
            pen.ellipse(corners, outline=colour, width=4)
        else:
            pen.rectangle(corners, fill=colour)
        objects.append((shape, [x, y, side, side]))
    return image, objects


def _through_haze(image: Image.Image, random: Generator) -> Image.Image:
    clear = np.asarray(image.filter(ImageFilter.GaussianBlur(0.7)), dtype=float)
    passed = random.uniform(0.3, 0.45)
    hazy = passed * clear + (1 - passed) * np.array([200, 205, 215]) + random.normal(0, 2, clear.shape)
    return Image.fromarray(hazy.clip(0, 255).astype(np.uint8))
