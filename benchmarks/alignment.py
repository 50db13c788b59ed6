"""The methods that see the source, unguarded, scored on cached features; and what a pack adds to `auto`."""

from collections import defaultdict
from pathlib import Path

import harness
import numpy as np
from site_kinds import Shown, domain, make_site
from sites import Bench

import adaptctl
from adaptctl.artifacts.pack import Pack
from adaptctl.tasks.classification.source_data import SourceImages, load_source
from adaptctl.tasks.table import open_model

TASKS = {
    "A>W": ("amazon", "webcam"),
    "A>D": ("amazon", "dslr"),
    "W>A": ("webcam", "amazon"),
    "D>A": ("dslr", "amazon"),
}
METHODS = ("adda", "dann", "mmd", "coral", "drcn")


def source_model(data: Path, work: Path, name: str, seed: int) -> Path:
    model = work / "alignment" / f"{name.replace('/', '-')}-{seed}"
    return model if model.exists() else adaptctl.train(data / name, model, seed=seed).model


def given_source(bench: Bench, folder: Path, *, as_pack: bool):
    images = SourceImages.read([folder], bench.model, bench.model.recipe.adapt.max_images)
    source = load_source(images, bench.source, bench.engine)
    return load_source(Pack(source.features, None), bench.source, bench.engine) if as_pack else source


def office(data: Path, work: Path, seeds: list[int]) -> None:
    scores = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        for task, (source, site) in TASKS.items():
            bench = Bench(open_model(source_model(data, work, f"office31/{source}", seed)), with_summary=True)
            images, labels = bench.load(domain(data / "office31" / site))
            given = {
                as_pack: given_source(bench, data / "office31" / source, as_pack=as_pack)
                for as_pack in (False, True)
            }
            scores["source"][task].append(bench.score(bench.source, images, labels)["accuracy"])
            for method in METHODS:
                candidate = bench.adapt(method, images, seed, given[method == "adda"]).candidate
                scores[method][task].append(bench.score(candidate, images, labels)["accuracy"])
    harness.row("Model", *TASKS, "Mean", "Worst run against its source")
    for name, by_task in scores.items():
        table = np.array(list(by_task.values()))
        worst = (table - np.array(list(scores["source"].values()))).min()
        harness.row(
            name,
            *map(harness.spread, by_task.values()),
            harness.spread(table.mean(axis=0).tolist()),
            f"{100 * worst:+.1f}",
        )


def packs(data: Path, work: Path, seeds: list[int]) -> None:
    """Without its summary, a model is as an imported one. `Later` is the site's domain, with every class."""
    harness.row("Site", "Source", "`auto` has", "At the site", "Later", "Accepted")
    for kind in ("full", "tail", "partial", "unshifted"):
        results = defaultdict(list)
        for seed in seeds:
            model = open_model(source_model(data, work, "office31/amazon", seed))
            benches = {has_summary: Bench(model, has_summary) for has_summary in (False, True)}
            pack = given_source(benches[True], data / "office31/amazon", as_pack=True)
            held_out = model.source_data().split("held-out")
            shown = [Shown(data / "office31/amazon" / one.path, one.label) for one in held_out]
            whole = domain(data / "office31/webcam")
            site = benches[True].load(
                shown if kind == "unshifted" else make_site(data, work, "office31/webcam", kind, seed)
            )
            later = benches[True].load(whole)
            for title, has_summary, given in (
                ("nothing", False, None),
                ("a pack", False, pack),
                ("its summary", True, None),
                ("both", True, pack),
            ):
                bench = benches[has_summary]
                proposal = bench.adapt("auto", site[0], seed, given)
                models = (bench.source, site), (proposal.candidate, site), (proposal.candidate, later)
                results[title].append(
                    [
                        *(bench.score(one, *where)["accuracy"] for one, where in models),
                        proposal.verdict.decision == "accept",
                    ]
                )
        for title, runs in results.items():
            before, after, afterwards, accepted = zip(*runs, strict=True)
            harness.row(
                kind,
                harness.spread(before),
                title,
                harness.spread(after),
                harness.spread(afterwards),
                f"{sum(accepted)}/{len(runs)}",
            )


def times(data: Path, work: Path, seeds: list[int]) -> None:
    """A>W through the command line, on cached features."""
    model, source, pack = (
        source_model(data, work, "office31/amazon", 0),
        data / "office31/amazon",
        work / "amazon.pack",
    )
    commands = {"features": ("features", model, source, "--out", pack)}
    for method in METHODS:
        given = ("--features", pack) if method == "adda" else ("--source", source)
        site, out = data / "office31/webcam", work / "aligned"
        commands[method] = ("adapt", model, site, "--method", method, *given, "--out", out)
    for title, command in commands.items():
        harness.row(title, f"{harness.measure('-m', 'adaptctl', *command, '--force').seconds:.1f} s")


if __name__ == "__main__":
    harness.run_parts(__doc__, office, packs, times)
