"""Every command, through the command line and the Python API, on 150 and on 1,500 images a domain.

It uses the `edge` profile, so that the trunk does not hide the rest. Each column starts with an empty cache.
"""

import json
import os
import random
import time
from pathlib import Path

import torch
from harness import command, fresh, link_images, parser, row, start
from torchvision import models

import adaptctl

SIZES = (150, 1500)
FUNCTIONS = {"import": "import_model", "export": "export_onnx"}
# Each is a command, its arguments and its options. Both ways of calling are made from these.
CALLS = [
    ("prepare", ["set/a"], {"out": "prepared"}),
    ("train", ["prepared"], {"out": "source", "profile": "edge"}),
    ("import", ["net.pt"], {"out": "imported", "arch": "resnet18", "classes": "classes.txt"}),
    ("features", ["source", "prepared"], {"out": "source.pack"}),
    ("adapt", ["source", "set/b"], {"out": "site"}),
    ("decide", ["site"], {"accept": True}),
    ("validate", ["site", "set/b"], {}),
    ("export", ["site"], {"out": "site.onnx"}),
    ("predict", ["site.onnx", "set/b"], {"out": "site.csv"}),
    ("rollout", ["source", "set"], {"out": "fleet"}),
    ("federate", ["set/b"], {"source": ["set/a", "set/c"], "out": "federated", "profile": "edge"}),
    (
        "sweep",
        [],
        {
            "datasets": ["set"],
            "algorithms": ["ERM"],
            "draws": 1,
            "trials": 1,
            "out": "sweep",
            "profile": "edge",
        },
    ),
    ("results", ["sweep"], {}),
    ("pick", ["sweep"], {"out": "picked"}),
    ("gate", ["gate.yaml"], {"record": True}),
    ("compare", [], {}),
    ("register", ["site.onnx", "site"], {}),
    ("fetch", ["site"], {"out": "fetched.onnx"}),
    ("doctor", [], {}),
    ("cache", [], {}),
]


def enter(data: Path, folder: Path, size: int) -> None:
    os.chdir(fresh(folder))
    os.environ |= {"ADAPTCTL_CACHE": str(folder / "cache"), "ADAPTCTL_HOME": str(folder / "runs")}
    for name, domain in zip("abc", ("art_painting", "cartoon", "photo"), strict=True):
        link_images(
            random.Random(1).sample(sorted((data / "PACS" / domain).rglob("*.jpg")), size),
            folder / "set" / name,
        )
    torch.save(models.resnet18(num_classes=2).state_dict(), "net.pt")
    Path("classes.txt").write_text("a\nb\n")
    benchmark = {"source": "set/a", "profile": "edge", "metrics": ["accuracy"]}
    Path("gate.yaml").write_text(json.dumps({"baseline_seeds": 3, "benchmarks": {"one": benchmark}}))


def as_words(options: dict[str, object]) -> list[object]:
    pairs = (
        (f"--{key}", one)
        for key, value in options.items()
        for one in (value if isinstance(value, list) else [value])
    )
    return [word for pair in pairs for word in pair if word is not True]


def main() -> None:
    arguments = start(parser(__doc__))
    data, cells = arguments.data.resolve(), {name: [] for name, _, _ in CALLS}
    functions = {
        name: getattr(adaptctl, FUNCTIONS.get(name, name)) for name in cells
    }  # imports are not timed
    for size in SIZES:
        enter(data, arguments.work / f"breadth-command-{size}", size)
        for name, given, options in CALLS:
            cost = command(name, *given, *as_words(options))
            cells[name] += [f"{cost.seconds:.1f}", f"{cost.peak_gigabytes:.2f}"]
        enter(data, arguments.work / f"breadth-api-{size}", size)
        for name, given, options in CALLS:
            started = time.perf_counter()
            functions[name](*given, **options)
            cells[name].append(f"{time.perf_counter() - started:.1f}")
    row("command", *(f"{size}: {title}" for size in SIZES for title in ("command s", "GB", "API s")))
    for name, measured in cells.items():
        row(f"`{name}`", *measured)


if __name__ == "__main__":
    main()
