"""DomainBed's protocol: PACS with all ten algorithms, the two MNIST sets, and the time of a sweep.

Each sweep resumes, so delete its folder under --work to time it again.
"""

import time
from pathlib import Path

from harness import command, run_parts

import adaptctl

SIX = ["ERM", "IRM", "GroupDRO", "Mixup", "CORAL", "MMD"]


def show(folder: Path, *rules: str) -> None:
    for rule in rules:
        print(adaptctl.results(folder, rule=rule).render("markdown"), flush=True)


def pacs(data: Path, work: Path, seeds: list[int]) -> None:
    """Six algorithms are timed through the command line, once the cache is warm. The rest follow."""
    out, options = work / "sweep-pacs", {"data_dir": data, "trials": len(seeds)}
    adaptctl.train_trial("PACS", work / "pacs-warm-up", data_dir=data, force=True)
    sweep = ["sweep", "--dataset", "PACS", "--data_dir", data, "--out", out, "--n_trials", len(seeds)]
    cost = command(*sweep, "--algorithms", *SIX)
    print(f"6 algorithms x 4 domains x 5 draws x {len(seeds)} trials: {cost.seconds:.0f} s", flush=True)
    adaptctl.sweep("PACS", out, **options)
    show(out, "training-domain", "oracle")


def squared(data: Path, work: Path, seeds: list[int]) -> None:
    out = work / "sweep-pacs-squared"
    adaptctl.sweep(
        "PACS",
        out,
        algorithms=["ERM"],
        data_dir=data,
        trials=len(seeds),
        settings={"loss": "squared", "l2": 0.03, "steps": 2000},
    )
    show(out, "training-domain")


def adapted(data: Path, work: Path, seeds: list[int]) -> None:
    out = work / "sweep-pacs-adapted"
    adaptctl.sweep("PACS", out, methods=["auto", "shot"], data_dir=data, draws=1, trials=len(seeds))
    show(out, "training-domain")


def colored(data: Path, work: Path, seeds: list[int]) -> None:
    out = work / "sweep-colored"
    adaptctl.sweep(
        "ColoredMNIST",
        out,
        algorithms=SIX[:2],
        test_envs=[2],
        data_dir=data / "digits",
        draws=20,
        trials=len(seeds),
    )
    show(out, "training-domain", "oracle")


def rotated(data: Path, work: Path, seeds: list[int]) -> None:
    out, started = work / "sweep-rotated", time.perf_counter()
    adaptctl.sweep(
        "RotatedMNIST", out, algorithms=["ERM"], data_dir=data / "digits", draws=1, trials=len(seeds)
    )
    print(f"{time.perf_counter() - started:.0f} s")
    show(out, "training-domain")


if __name__ == "__main__":
    run_parts(__doc__, pacs, squared, adapted, colored, rotated)
