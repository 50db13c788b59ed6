"""Someone else's ResNet-50, as a plain ONNX file: imported, and adapted on Office-31's four hard tasks.

Its last layer is a logistic regression on a random nine tenths of the source. The guard is on.
"""

from collections import defaultdict
from pathlib import Path

import harness
import numpy as np
import onnx
import onnxruntime
import timm
import torch
from PIL import Image
from site_kinds import domain
from sklearn.linear_model import LogisticRegressionCV

import adaptctl

ARCH = "resnet50.a1_in1k"
TASKS = {
    "A>W": ("amazon", "webcam"),
    "A>D": ("amazon", "dslr"),
    "W>A": ("webcam", "amazon"),
    "D>A": ("dslr", "amazon"),
}


def export_plainly(network: torch.nn.Module, file: Path) -> None:
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), file, external_data=False, verbose=False)


def features_of(images: list, view, work: Path, name: str) -> np.ndarray:
    if not (kept := work / f"{name}.npy").exists():
        export_plainly(timm.create_model(ARCH, pretrained=True, num_classes=0).eval(), work / "trunk.onnx")
        session = onnxruntime.InferenceSession(work / "trunk.onnx", providers=["CPUExecutionProvider"])
        batches = (view(Image.open(one.path).convert("RGB"))[None].numpy() for one in images)
        np.save(kept, [session.run(None, {session.get_inputs()[0].name: batch})[0][0] for batch in batches])
    return np.load(kept)


def foreign_file(office: Path, work: Path, source: str, seed: int, view) -> Path:
    images, file = domain(office / source), work / f"{source}-{seed}.onnx"
    if file.exists():
        return file
    features, labels = features_of(images, view, work, source), np.array([one.label for one in images])
    taken = np.random.default_rng(seed).random(len(labels)) < 0.9
    # The penalty is chosen on the source, as its owner would.
    fitted = LogisticRegressionCV(Cs=[0.1, 1, 10, 100], cv=3, max_iter=500).fit(
        features[taken], labels[taken]
    )
    if not (work / "network.onnx").exists():
        export_plainly(timm.create_model(ARCH, pretrained=True, num_classes=31).eval(), work / "network.onnx")
    model = onnx.load(work / "network.onnx")
    last = {"fc.weight": fitted.coef_, "fc.bias": fitted.intercept_}
    for one in (one for one in model.graph.initializer if one.name in last):
        one.raw_data = last.pop(one.name).astype(np.float32).tobytes()
    assert not last
    onnx.save(model, file)
    (work / "classes.txt").write_text("\n".join(fitted.classes_))
    return file


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = harness.start(options)
    office, work = arguments.data.resolve() / "office31", arguments.work / "foreign"
    work.mkdir(exist_ok=True)
    config = timm.data.resolve_data_config(timm.models.get_pretrained_cfg(ARCH).to_dict())
    view = timm.data.create_transform(**config)
    stated = {key: config[key] for key in ("mean", "std", "interpolation")}
    stated |= {"resize": int(224 / config["crop_pct"]), "keep_aspect": True, "classes": work / "classes.txt"}
    scores, verdicts = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for seed in arguments.seeds:
        for task, (source, site) in TASKS.items():
            file = foreign_file(office, work, source, seed, view)
            for title, labelled in (("imported as it is", ()), ("with --source", office / source)):
                model = adaptctl.import_model(
                    file, work / "source", source=labelled, force=True, **stated
                ).model
                result = adaptctl.adapt(model, office / site, work / "site", seed=seed, force=True)
                deployed = adaptctl.validate(result.model, office / site)
                adaptctl.decide(result.model, accept=True)
                scores[f"{title}, unguarded"][task].append(
                    adaptctl.validate(result.model, office / site).accuracy
                )
                scores[f"{title}, deployed"][task].append(deployed.accuracy)
                verdicts[title].append(result.verdict)
                print(seed, task, title, result.verdict, result.evidence, *result.reasons, flush=True)
            scores["source"][task].append(deployed.source["accuracy"])
    harness.row("Model", *TASKS, "Mean")
    for name, by_task in scores.items():
        means = np.mean(list(by_task.values()), axis=0).tolist()
        harness.row(name, *map(harness.spread, by_task.values()), harness.spread(means))
    for title, found in verdicts.items():
        harness.row(title, f"{found.count('accept')} of {len(found)} accepted")


if __name__ == "__main__":
    main()
