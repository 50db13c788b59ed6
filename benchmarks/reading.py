"""How the time of `prepare` grows with the number of annotated images, in each format.

The images are tiny, so that the annotations' share of the time is as large as it can be. Each camera has 50,
under the same names as all other cameras'.
"""

import json
import random
import shutil
import statistics
import sys
from pathlib import Path

from harness import command, fresh, parser, row, start
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from format_writers import HEIGHT, OF_BOXES, OF_CLASSES, WIDTH, Folder, Scene

CLASSES = ["car", "person", "bus"]
PER_CAMERA = 50


def scenes_of(count: int) -> list[Scene]:
    draw = random.Random(0)

    def box() -> tuple[str, int, int, int, int]:
        return (
            draw.choice(CLASSES),
            draw.randrange(40),
            draw.randrange(30),
            draw.randint(40, 80),
            draw.randint(30, 64),
        )

    return [
        Scene(
            number,
            f"cam{number // PER_CAMERA}",
            f"IMG_{number % PER_CAMERA:04}",
            "held-out" if number // PER_CAMERA % 10 == 0 else "train",
            draw.choice(CLASSES),
            sorted({box() for _ in range(3)}),
        )
        for number in range(count)
    ]


def main() -> None:
    writers, options = {write.__name__: write for write in OF_BOXES | OF_CLASSES}, parser(__doc__)
    options.add_argument("--formats", nargs="+", default=list(writers), choices=writers)
    options.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000])
    options.add_argument("--repeats", type=int, default=1)
    arguments = start(options)
    pool = arguments.work / "reading-images"
    pool.mkdir(exist_ok=True)

    def put_image(file: Path, scene: Scene) -> None:
        if not (own := pool / f"{scene.number}.png").exists():
            Image.new("RGB", (WIDTH, HEIGHT), tuple(scene.number.to_bytes(3))).save(own)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.hardlink_to(own)

    row("Layout", *(f"{size:,} images" for size in arguments.sizes), "Ratio", "Peak memory")
    for name in arguments.formats:
        seconds = []
        for size in arguments.sizes:
            folder = fresh(arguments.work / "reading")
            data = writers[name](Folder(folder / "data", put_image), scenes_of(size)) or folder / "data"
            costs = [
                command("prepare", data, "--out", folder / "set", "--force") for _ in range(arguments.repeats)
            ]
            if len(json.loads((folder / "set/dataset.json").read_text())["samples"]) != size:
                raise RuntimeError(f"{name} lost images")
            seconds.append(statistics.median(cost.seconds for cost in costs))
            shutil.rmtree(folder)
        ratio = seconds[1] / seconds[0]
        row(name, *(f"{one:.1f} s" for one in seconds), f"{ratio:.1f}", f"{costs[0].peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
