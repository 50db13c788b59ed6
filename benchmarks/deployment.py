"""`predict` and `rollout`, as whole processes, each beside its plain baseline. `files` must run first."""

import csv
import json
import os
import random
import statistics
from pathlib import Path

import numpy as np
from harness import command, fresh, link_images, measure, row, run_parts
from PIL import Image

import adaptctl
from adaptctl.data.demo_digits import write_demo_images
from adaptctl.data.images import load_pixels

PLAIN = Path(__file__).with_name("plain_predict.py")
DISTINCT = 100


def files(data: Path, work: Path, seeds: list[int]) -> None:
    """Amazon adapted to webcam with two profiles, and detection.py's TDD model, in fp32 and int8."""
    folder, site = fresh(work / "deployed"), data / "office31/webcam"
    models = {"detector": (work / "detection/aerial-tdd-0", data / "aerial/thermal-test")}
    for profile in ("default", "edge"):
        source = adaptctl.train(data / "office31/amazon", folder / f"{profile}-source", profile=profile).model
        models[profile] = adaptctl.adapt(source, site, folder / profile).model, site
    row("model", "fp32", "int8", "agreement", "MB", "int8 MB")
    for name, (model, labelled) in models.items():
        full = adaptctl.export_onnx(model, folder / f"{name}.onnx")
        try:
            small = adaptctl.export_onnx(model, folder / f"{name}-int8.onnx", int8=True)
        except adaptctl.CheckFailed as error:
            row(name, error)
            continue
        scores = (
            next(iter(adaptctl.validate(one, labelled).headline().values())) for one in (model, small.file)
        )
        row(
            name,
            *(f"{one:.1%}" for one in (*scores, small.agreement)),
            *(round(one.bytes / 1e6) for one in (full, small)),
        )


def photographs(images: list[Path], folder: Path, count: int) -> Path:
    """Enlarged to 12 MP, with a sensor's grain, which is what makes a JPEG slow. Each occurs
    several times.
    """
    originals, grain = (
        folder.with_name(f"{folder.name}-originals"),
        np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)),
    )
    made = [originals / image.parent.name / f"{number}.jpg" for number, image in enumerate(images)]
    for image, file in zip(images, made, strict=True):
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            large = np.asarray(
                Image.open(image).convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC)
            )
            Image.fromarray((large + grain.astype(np.int16)).clip(0, 255).astype(np.uint8)).save(
                file, quality=90
            )
    print(f"{statistics.mean(file.stat().st_size for file in made) / 1e6:.1f} MB a photograph")
    return link_images([made[number % len(made)] for number in range(count)], fresh(folder))


def large(data: Path, work: Path, seeds: list[int]) -> None:
    folder = work / "deployed"
    office = random.Random(0).sample(sorted((data / "office31/webcam").rglob("*.jpg")), DISTINCT)
    thermal = sorted((data / "aerial/thermal-test").rglob("*.jpg"))[:20]
    row("file", "images", "plain s", "predict s", "faster", "GB", "plain accuracy", "accuracy")
    for name, file, images, count in (
        ("default", "default-int8", office, 500),
        ("edge", "edge", office, 150),
        ("detector", "detector-int8", thermal, 150),
    ):
        card = photographs(images, work / ("thermal-card" if images is thermal else "office-card"), count)
        plain = measure(PLAIN, folder / f"{name}.onnx", card, folder / "plain.json")
        ours = command("predict", folder / f"{file}.onnx", card, "--out", folder / "ours.csv", "--force")
        with (folder / "ours.csv").open() as stream:
            answers = (
                json.loads((folder / "plain.json").read_text()),
                {one["path"]: one["label"] for one in csv.DictReader(stream)},
            )
        right = [
            f"{statistics.mean(Path(path).parent.name == label for path, label in one.items()):.1%}"
            for one in answers
        ]
        times = (f"{plain.seconds:.1f}", f"{ours.seconds:.1f}", f"{plain.seconds / ours.seconds:.1f}x")
        row(file, count, *times, f"{ours.peak_gigabytes:.2f}", *(right if images is office else "--"))


def small(data: Path, work: Path, seeds: list[int]) -> None:
    folder, site = work / "deployed", data / "office31/dslr"
    file, paths = folder / "default-int8.onnx", sorted(site.rglob("*.jpg"))
    preprocessing = adaptctl.OnnxClassifier(file).description.preprocessing
    np.save(folder / "ready.npy", np.stack([load_pixels(path, preprocessing) for path in paths]))
    alone = measure(PLAIN, file, folder / "ready.npy")
    ours = command("predict", file, site, "--out", folder / "ours.csv", "--force")
    print(
        f"{len(paths)} small images: onnxruntime alone {alone.seconds:.1f} s, "
        f"predict {ours.seconds:.1f} s, {ours.peak_gigabytes:.2f} GB"
    )
    for name in ("default", "default-int8", "edge", "detector"):
        runs = [
            command("predict", folder / f"{name}.onnx", paths[0], "--out", folder / "one.csv", "--force")
            for _ in range(5)
        ]
        print(f"One image, {name}: {statistics.median(run.seconds for run in runs):.2f} s", flush=True)


def many(data: Path, work: Path, seeds: list[int]) -> None:
    """With a LeNet, so that it ends in a minute. All in one folder, the hardest case for a listing."""
    folder = fresh(work / "many")
    write_demo_images(folder / "source", folder / "site")
    model = adaptctl.train(
        folder / "source", folder / "model", profile="digits", settings={"epochs": 2}
    ).model
    file, images = adaptctl.export_onnx(model, folder / "model.onnx").file, sorted(folder.glob("site/*/*"))
    for count in (10_000, 100_000):
        card = fresh(folder / "card")
        for number in range(count):
            (card / f"{number}.png").symlink_to(images[number % len(images)])
        cost = command("predict", file, card, "--out", folder / f"{count}.csv")
        print(f"{count} images: {cost.seconds:.1f} s, {1000 * cost.peak_gigabytes:.0f} MB", flush=True)


def fleet(data: Path, work: Path, seeds: list[int]) -> None:
    """Twenty sites of 100 images, each side with an empty cache. The loop is timed on five, and scaled."""
    folder, source = fresh(work / "fleet"), work / "deployed/default-source"
    images = random.Random(0).sample(sorted((data / "PACS/cartoon").rglob("*.jpg")), 2000)
    sites = [link_images(images[number::20], folder / f"sites/{number}") for number in range(20)]
    warm = os.environ["ADAPTCTL_CACHE"]
    os.environ["ADAPTCTL_CACHE"] = str(folder / "loop-cache")
    each = [
        command("adapt", source, site, "--out", folder / site.name).seconds
        + command("export", folder / site.name, "--out", folder / f"{site.name}.onnx").seconds
        for site in sites[:5]
    ]
    loop = each[0] + 19 * statistics.mean(each[1:])  # only the first quantises the trunk
    os.environ["ADAPTCTL_CACHE"] = str(folder / "rollout-cache")
    first, again = (command("rollout", source, folder / "sites", "--out", folder / "out") for _ in range(2))
    os.environ["ADAPTCTL_CACHE"] = warm
    print(
        f"Loop {loop:.0f} s, rollout {first.seconds:.0f} s ({loop / first.seconds:.1f}x), "
        f"{first.peak_gigabytes:.1f} GB"
    )
    print(f"Again, with nothing new: {again.seconds:.0f} s", flush=True)


if __name__ == "__main__":
    run_parts(__doc__, files, large, small, many, fleet)
