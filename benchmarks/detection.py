"""Detectors at a site, by AP50 on the exported ONNX files.

A finished run is not repeated, so several processes can share the work, and any of them prints the table.
"""

import json
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import harness
from fog import write_foggy

import adaptctl
from adaptctl.data.manifest import read_manifest
from adaptctl.tasks.table import open_model

ADAPTATIONS = {
    "mean-teacher": {},
    "tdd": {},
    "fourier": {"self_training": False, "second_branch": False},
    "self-training": {"second_branch": False},
    "second-branch": {"perceiver": False},
}
ROWS = ("source", "long-source", *ADAPTATIONS, "oracle")


class Pair(NamedTuple):
    source: Path
    site: Path
    test: Path


def subset(folder: Path, out: Path, keep) -> Path:
    """The images of a COCO set that `keep` likes, as links."""
    content = json.loads((folder / "annotations.json").read_text())
    images = [image for image in content["images"] if keep(image)]
    kept = {image["id"] for image in images}
    (out / "images").mkdir(parents=True, exist_ok=True)
    for image in images:
        if not (link := out / "images" / image["file_name"]).exists():
            link.symlink_to((folder / "images" / image["file_name"]).resolve())
    boxes = [box for box in content["annotations"] if box["image_id"] in kept]
    (out / "annotations.json").write_text(json.dumps(content | {"images": images, "annotations": boxes}))
    return out


def make_pair(name: str, data: Path, work: Path, source_model: Path) -> Pair:
    if name == "aerial":
        return Pair(*(data / "aerial" / part for part in ("rgb", "thermal-adapt", "thermal-test")))
    if name == "cells":  # in halves, so that the model with site labels is not scored on what it learnt
        halves = (
            subset(
                data / "cells/bccd", work / f"bccd-{half}", lambda image, half=half: image["id"] % 2 == half
            )
            for half in (0, 1)
        )
        return Pair(data / "cells/pbc", *halves)
    # As in Foggy Cityscapes, the site is the training scenes again, and the test is the held-out ones.
    clear, foggy = data / "aerial/rgb", work / "foggy"
    if not (foggy / "annotations.json").exists():
        write_foggy(clear / "annotations.json", clear / "images", foggy)
    held_out = {
        Path(one.path).name for one in read_manifest(source_model / "source-data.json").split("held-out")
    }
    site = subset(
        foggy, work / f"fog-site-{source_model.name}", lambda image: image["file_name"] not in held_out
    )
    return Pair(
        clear,
        site,
        subset(foggy, work / f"fog-test-{source_model.name}", lambda image: image["file_name"] in held_out),
    )


def run(name: str, row: str, seed: int, data: Path, work: Path) -> dict:
    origin = "aerial" if name == "fog" else name
    source, model = work / f"{origin}-source-{seed}", work / f"{name}-{row}-{seed}"
    pair, verdict, started = make_pair(name, data, work, source), None, time.perf_counter()
    if row in ADAPTATIONS:
        given = [] if row == "mean-teacher" else [pair.source]
        # Unguarded, to score the candidate. The guard deploys it exactly where the verdict is accept.
        options = {"source": given, "settings": ADAPTATIONS[row], "guard": False, "seed": seed, "force": True}
        verdict = adaptctl.adapt(source, pair.site, model, **options).verdict
    elif name == "fog" and row != "oracle":
        model = work / f"aerial-{row}-{seed}"
    else:
        settings = {}
        if row == "long-source":
            adapted = open_model(work / f"{name}-tdd-{seed}").settings
            settings = {"steps": adapted.train.steps + adapted.adapt.steps}
        adaptctl.train(
            pair.site if row == "oracle" else pair.source, model, settings=settings, seed=seed, force=True
        )
    seconds = time.perf_counter() - started
    file = adaptctl.export_onnx(model, work / f"{name}-{row}-{seed}.onnx", force=True).file
    scores = adaptctl.validate(file, pair.test)
    per_class = {label: one.ap50 for label, one in scores.per_class.items()}
    return {
        "ap50": scores.ap50,
        "ap": scores.ap,
        "per_class": per_class,
        "verdict": verdict,
        "seconds": seconds,
    }


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--pairs", nargs="+", default=["aerial", "cells", "fog"])
    options.add_argument(
        "--rows", nargs="*", default=["source", "mean-teacher", "tdd", "long-source", "oracle"], choices=ROWS
    )
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    arguments = harness.start(options)
    work = arguments.work / "detection"
    work.mkdir(exist_ok=True)
    for name in arguments.pairs:
        for seed in arguments.seeds:
            for row in arguments.rows:
                if not (result := work / f"{name}.{row}.{seed}.json").exists():
                    result.write_text(json.dumps(run(name, row, seed, arguments.data, work)))
                    print(result.stem, result.read_text(), flush=True)
    results = defaultdict(list)
    for file in sorted(work.glob("*.*.*.json")):
        results[tuple(file.name.split(".")[:2])].append(json.loads(file.read_text()))
    harness.row("Pair", "Model", "AP50 by seed", "Mean", "COCO AP", "Verdicts")
    for (name, row), runs in sorted(results.items(), key=lambda item: (item[0][0], ROWS.index(item[0][1]))):
        each = ", ".join(f"{100 * one['ap50']:.1f}" for one in runs)
        means = (harness.spread([one[key] for one in runs]) for key in ("ap50", "ap"))
        harness.row(name, row, each, *means, ", ".join(one["verdict"] or "" for one in runs).strip(", "))


if __name__ == "__main__":
    main()
