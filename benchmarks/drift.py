"""How often batches of 100 images are reported as moved: from the model's own site, and from others."""

from collections import defaultdict
from itertools import permutations
from pathlib import Path
from random import Random

import numpy as np
from harness import fresh, link_images, row, run_parts

import adaptctl
from adaptctl.artifacts.feature_summary import FeatureSummary
from adaptctl.data.files import hash_images
from adaptctl.encoders.engines import Engine
from adaptctl.encoders.features import trunk_features
from adaptctl.models.settings import ModelSettings
from adaptctl.models.weights import initial_weights
from adaptctl.runtime.drift import DriftMeter

BATCH = 100
DRAWS = 5


def classifiers(data: Path, work: Path, seeds: list[int]) -> None:
    """Office-31, PACS and the vehicles, through the default trunk. Drift never sees the head."""
    weights = initial_weights(ModelSettings(), 2, 0)
    readings = defaultdict(list)
    for name in ("office31", "PACS", "vehicles"):
        domains = {}
        for folder in sorted((data / name).iterdir()):
            paths = sorted(folder.rglob("*.jpg"))
            found = trunk_features(weights, hash_images(paths, decode=False)[0], Engine("cpu", "int8"))
            domains[folder.name] = (
                found.of_every_file(),
                np.array([path.parent.name for path in paths]),
            )
        for summarised in (256, 100):
            for seed in range(DRAWS * len(seeds)):
                random, summaries = np.random.default_rng(seed), {}

                def read(kind: str, summary: FeatureSummary, batch: np.ndarray) -> None:
                    meter = DriftMeter()
                    meter.add({"views": [{"sketch": (summary.images, summary.sketch(one))} for one in batch]})
                    readings[summary.images, kind].append(meter.reading())

                for domain, (features, labels) in domains.items():
                    known, later = np.split(random.permutation(len(labels)), [summarised])
                    summaries[domain] = summary = FeatureSummary.of(features[known])
                    few = random.choice(np.unique(labels), max(2, len(set(labels)) // 4), replace=False)
                    read("same site", summary, features[np.sort(later[:BATCH])])
                    skewed = later[np.isin(labels[later], few)][:BATCH]
                    read("same site, a quarter of the classes", summary, features[np.sort(skewed)])
                for home, other in permutations(domains, 2):
                    features = domains[other][0]
                    kind = (
                        "same objects, another camera"
                        if {home, other} == {"dslr", "webcam"}
                        else "another site"
                    )
                    read(kind, summaries[home], features[np.sort(random.permutation(len(features))[:BATCH])])
    row("summary of", "batch", "batches", "moved", "median drift")
    for (summarised, kind), found in sorted(readings.items(), reverse=True):
        median = np.median([one.score for one in found if one.score is not None])
        row(
            summarised,
            kind,
            len(found),
            f"{np.mean([bool(one.moved) for one in found]):.0%}",
            f"{median:.2f}",
        )


def own_images(data: Path, work: Path, seeds: list[int]) -> None:
    """A default model's files on other images of its own source, where any drift comes from rounding."""
    row("source", "fp32", "int8")
    for name in ("PACS/sketch", "office31/amazon", "parking/ufpr04", "steel/neu", "vehicles/india"):
        folder, paths = fresh(work / "own-images"), sorted((data / name).glob("*/*"))
        Random(seeds[0]).shuffle(paths)
        model = adaptctl.train(link_images(paths[:400], folder / "images"), folder / "model").model
        readings = []
        for int8 in (False, True):
            try:
                predictor = adaptctl.Predictor(
                    adaptctl.export_onnx(model, folder / f"{int8}.onnx", int8=int8).file
                )
            except adaptctl.CheckFailed:
                readings.append("not exported")
                continue
            list(predictor.predict(paths[400:600]))
            readings.append(predictor.drift.score)
        row(name, *readings)


def adapted(data: Path, work: Path, seeds: list[int]) -> None:
    """An adapted model's fp32 file, whose reference was made in int8, on new images."""
    row("site", "its own images", "the source's")
    pairs = ("PACS/photo", "PACS/sketch"), ("office31/webcam", "office31/amazon"), ("steel/xsdd", "steel/neu")
    for source, site in (*pairs, ("parking/ufpr04", "parking/ufpr05"), ("vehicles/dhaka", "vehicles/india")):
        folder, paths = (
            fresh(work / "adapted"),
            [sorted((data / name).glob("*/*")) for name in (source, site)],
        )
        for own in paths:
            Random(seeds[0]).shuffle(own)
        model = adaptctl.train(link_images(paths[0][:400], folder / "source"), folder / "model").model
        model = adaptctl.adapt(
            model, link_images(paths[1][:300], folder / "site"), folder / "adapted", guard=False
        ).model
        predictor, readings = adaptctl.Predictor(adaptctl.export_onnx(model, folder / "site.onnx").file), []
        for batch in (paths[1][300 : 300 + BATCH], paths[0][-BATCH:]):
            list(predictor.predict(batch))
            readings.append(predictor.drift.score)
        row(site, *readings)


def detector(data: Path, work: Path, seeds: list[int]) -> None:
    """deployment.py's file, which was adapted on thermal-adapt."""
    predictor = adaptctl.Predictor(work / "deployed/detector.onnx")
    for name in ("aerial/thermal-adapt", "aerial/thermal-test", "aerial/rgb"):
        paths = sorted((data / name).rglob("*.jpg"))
        list(predictor.predict(paths[:: len(paths) // BATCH]))
        row(name, predictor.drift)


if __name__ == "__main__":
    run_parts(__doc__, classifiers, own_images, adapted, detector)
