"""Office-31, all six tasks, scored on the exported ONNX files. The site's own images are scored."""

import hashlib
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import harness
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import adaptctl
from adaptctl.data.files import find_images

DOMAINS = ("amazon", "dslr", "webcam")
HARD_TASKS = ("A>W", "A>D", "W>A", "D>A")


def accuracy_of(file: Path, site: Path, memos: Path) -> float:
    """Files that share a frozen trunk share its pass, checked by the hash of that part of the graph.

    The rest of each file's own graph then runs on those features.
    """
    parts = onnx.utils.Extractor(onnx.load(file))
    trunk = parts.extract_model(["pixels"], ["features"]).graph
    digest = hashlib.sha256(" ".join(node.op_type for node in trunk.node).encode())
    for weights in sorted(tensor.raw_data for tensor in trunk.initializer):
        digest.update(weights)
    classifier = adaptctl.OnnxClassifier(file)
    names = find_images(site)
    memo = memos / f"{site.name}-{digest.hexdigest()[:16]}.npy"
    if not memo.exists():
        paths = (site / name for name in names)
        np.save(
            memo,
            list(classifier.session.run_files(["features"], paths, classifier.description.preprocessing)),
        )
    head = ReferenceEvaluator(parts.extract_model(["features"], ["probabilities"]))
    predicted = head.run(None, {"features": np.load(memo)})[0].argmax(axis=1)
    return float(
        np.mean([classifier.classes[i] == Path(n).parts[0] for i, n in zip(predicted, names, strict=True)])
    )


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--methods", nargs="+", default=["shot", "auto"])
    options.add_argument("--profile", default="default")
    arguments = harness.start(options)
    office, work = arguments.data / "office31", arguments.work
    file, adapted = work / "office31.onnx", work / "office31-adapted"
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in arguments.seeds:
        for source in DOMAINS:
            model = work / f"office31-{source}"
            adaptctl.train(office / source, model, profile=arguments.profile, seed=seed, force=True)
            adaptctl.export_onnx(model, model.with_suffix(".onnx"), force=True)
        for source, site in permutations(DOMAINS, 2):
            task, model = f"{source[0]}>{site[0]}".upper(), work / f"office31-{source}"
            scores["source"][task].append(accuracy_of(model.with_suffix(".onnx"), office / site, work))
            for method in arguments.methods:
                # With the guard on: this is what a user would deploy.
                result = adaptctl.adapt(model, office / site, adapted, method=method, seed=seed, force=True)
                adaptctl.export_onnx(adapted, file, force=True)
                scores[method][task].append(accuracy_of(file, office / site, work))
                print(
                    f"seed {seed} {task} {method}: {scores[method][task][-1]:.3f}, {result.verdict}",
                    flush=True,
                )
    tasks = (*HARD_TASKS, "D>W", "W>D")
    harness.row("Model", *tasks, "Four hard tasks")
    for name, by_task in scores.items():
        hard = np.mean([by_task[task] for task in HARD_TASKS], axis=0).tolist()
        harness.row(name, *(harness.spread(by_task[task]) for task in tasks), harness.spread(hard))


if __name__ == "__main__":
    main()
