"""FADA on PACS, each domain in turn as the site, unguarded, scored on cached features."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import harness
import numpy as np
import torch
from site_kinds import domain, seeded, shuffled
from sites import Bench

import adaptctl
from adaptctl.arrays import softmax
from adaptctl.federation.adaptation import Federation
from adaptctl.federation.coordinator import Coordinator
from adaptctl.federation.fitting import agreed_precision
from adaptctl.federation.local import LocalNodes
from adaptctl.federation.node import read_node
from adaptctl.federation.progress import Progress
from adaptctl.methods.settings import Settings
from adaptctl.models.devices import choose_compute
from adaptctl.runtime.head import Head
from adaptctl.tasks.table import open_model
from adaptctl.training.inputs import FeatureInputs
from adaptctl.training.loop import Trainer

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
PLAIN = {"attention": False, "adversarial": "off", "disentangle": False}
VARIANTS = {
    "Rounds of plain averaging": PLAIN,
    "+ attention": PLAIN | {"attention": True},
    "+ joint identifier": {"disentangle": False},
    "+ disentangling (default)": {},
    "With pairwise identifiers": {"adversarial": "pairwise"},
}


class Remembering(LocalNodes):
    """Keeps the first round's answers, which are the unadapted sources, and which every variant shares."""

    first = None

    def exchange(self, requests):
        if next(iter(requests.values())).facts.round.number:
            return super().exchange(requests)
        self.first = self.first or super().exchange(requests)
        return self.first


def linked(images, folder: Path) -> Path:
    for number, (path, label) in enumerate(images):
        (folder / label).mkdir(parents=True, exist_ok=True)
        if not (link := folder / label / f"{number}{path.suffix}").exists():
            link.symlink_to(path)
    return folder


def with_shuffled_labels(source: Path, work: Path) -> Path:
    images = domain(source)
    others = shuffled(images, seeded(source.name))
    return linked(
        [(one.path, other.label) for one, other in zip(images, others, strict=True)],
        work / "shuffled" / source.name,
    )


def accuracy(data: Path, work: Path, seeds: list[int]) -> None:
    """It runs the code of `federate` without its files."""
    scores, lowest = defaultdict(lambda: defaultdict(list)), []
    bench = Bench(open_model(any_model(data, work)), with_summary=False)
    sites = {name: bench.load(domain(data / "PACS" / name)) for name in DOMAINS}
    default = Settings.load(None, None)
    initial = Federation(default, 0, "auto").initial(7)
    folders = {name: data / "PACS" / name for name in DOMAINS}
    folders |= {f"shuffled {name}": with_shuffled_labels(folders[name], work) for name in DOMAINS}
    nodes = {
        name: read_node(folder, name, default, lambda _: initial, "auto") for name, folder in folders.items()
    }

    for seed in seeds:
        for name, (site, labels) in sites.items():

            def probabilities(tensors, site=site):
                weights = initial.with_tensors({name: one.numpy() for name, one in tensors.items()})
                return softmax(Head.of(weights).logits(site.values))

            def federate(transport, changes, site=site, seed=seed) -> Progress:
                settings = agreed_precision(Settings.load(None, changes), initial)
                hellos = transport.gather(all_needed=True)
                progress = Progress([hello.name for hello in hellos], hellos[0].classes, [])
                with tempfile.TemporaryDirectory() as scratch:
                    trainer = Trainer(
                        choose_compute("auto", "auto"), seed, Path(scratch), lambda metrics, step: None
                    )
                    inputs = FeatureInputs(torch.from_numpy(site.values))
                    Coordinator(transport, initial, inputs, settings, trainer, progress).run(
                        Path(scratch, "state")
                    )
                return progress

            sources = [other for other in DOMAINS if other != name]
            honest, answers = Remembering([nodes[other] for other in sources]), {}
            default_run = federate(honest, {})
            answers["Plain average of the sources"] = probabilities(default_run.tensors["source"])
            answers["Ensemble of the sources"] = sum(
                probabilities(one.part("weights")) for one in honest.first.values()
            )
            first = honest.first
            for title, changes in VARIANTS.items():
                # Without an identifier, nodes send no features.
                honest.first = {
                    node: one._replace(
                        tensors={
                            k: v
                            for k, v in one.tensors.items()
                            if changes.get("adversarial") != "off" or "features" not in k
                        }
                    )
                    for node, one in first.items()
                }
                answers[title] = probabilities(
                    (federate(honest, changes) if changes else default_run).tensors["weights"]
                )
            sources[seed % 3] = liar = f"shuffled {sources[seed % 3]}"
            progress = federate(LocalNodes([nodes[other] for other in sources]), {})
            answers["One source's labels shuffled"] = probabilities(progress.tensors["weights"])
            lowest.append(
                (
                    min(progress.attention[-1], key=progress.attention[-1].get) == liar,
                    progress.attention[-1][liar],
                )
            )
            for title, answer in answers.items():
                scores[title][name].append(float((answer.argmax(axis=1) == labels).mean()))
    harness.row("Model", *DOMAINS, "Mean")
    for title, by_site in scores.items():
        harness.row(
            title,
            *map(harness.spread, by_site.values()),
            harness.spread(np.mean(list(by_site.values()), axis=0).tolist()),
        )
    print(
        f"The shuffled source had the lowest weight in {sum(one for one, _ in lowest)} of "
        f"{len(lowest)} runs, and at most {max(w for _, w in lowest):.1%}."
    )


def any_model(data: Path, work: Path) -> Path:
    model = work / "federation-photo"
    return model if model.exists() else adaptctl.train(data / "PACS/photo", model).model


def flower(data: Path, work: Path, seeds: list[int]) -> None:
    """Sketch as the site, through the command line: in one process, and as four over Flower."""
    site, sources = data / "PACS/sketch", [data / "PACS" / name for name in DOMAINS[:3]]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command, model = [sys.executable, "-m", "adaptctl"], work / "federated"
    bench = Bench(open_model(any_model(data, work)), with_summary=False)
    images, labels = bench.load(domain(site))
    harness.row("Transport", "Accuracy", "Seconds", "MB from the nodes, by round")
    for title, options in (
        ("One process", [f"--source={one}" for one in sources]),
        ("Flower", ["--listen", address, "--nodes=3"]),
    ):
        started = time.perf_counter()
        joining = [
            [*command, "federate-node", one, "--join", address, "--out", work / f"{one.name}.jsonl"]
            for one in sources
        ]
        nodes = [subprocess.Popen(one, stdout=subprocess.DEVNULL) for one in joining if title == "Flower"]
        result = json.loads(
            subprocess.check_output(
                [*command, "federate", site, *options, "--out", model, "--force", "--json"]
            )
        )
        assert not any(node.wait() for node in nodes)
        seconds = time.perf_counter() - started
        share = bench.score(open_model(model).weights("candidate"), images, labels)["accuracy"]
        harness.row(
            title,
            f"{100 * share:.2f}",
            f"{seconds:.0f}",
            ", ".join(f"{size / 1e6:.2f}" for size in result["bytes_per_round"]),
        )


def scale(data: Path, work: Path, seeds: list[int]) -> None:
    """Through the command line, with 300 images at each node."""
    images = shuffled([one for name in DOMAINS[:3] for one in domain(data / "PACS" / name)], seeded("scale"))
    folders = [
        linked(images[300 * number : 300 * (number + 1)], work / "nodes" / str(number))
        for number in range(20)
    ]
    for count in (2, 20):
        sources = [f"--source={folder}" for folder in folders[:count]]
        cost = harness.measure(
            "-m",
            "adaptctl",
            "federate",
            data / "PACS/sketch",
            *sources,
            "--out",
            work / "federated",
            "--force",
        )
        harness.row(f"{count} nodes", f"{cost.seconds:.1f} s", f"{cost.peak_gigabytes:.1f} GB")


if __name__ == "__main__":
    harness.run_parts(__doc__, accuracy, flower, scale)
