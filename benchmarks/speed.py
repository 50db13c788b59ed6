"""The main job's time on Office-31, amazon to webcam, beside the published recipe in plain PyTorch."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import harness

import adaptctl
from adaptctl.data.files import find_images
from adaptctl.methods.settings import Settings
from adaptctl.methods.source_free.shot import Shot
from adaptctl.models.devices import choose_compute
from adaptctl.models.weights import classifier_of, initial_weights
from adaptctl.training.inputs import PixelInputs
from adaptctl.training.loop import Trainer

RECIPE_EPOCHS = 15
CLI = ("-m", "adaptctl")


def plain_rates(site: Path, steps: int) -> list[float]:
    command = [sys.executable, Path(__file__).with_name("plain_shot.py"), site, str(steps)]
    untuned = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    return [float(rate) for rate in subprocess.check_output(command, env=untuned).split()]


def our_recipe_rate(site: Path, steps: int) -> float:
    """Images a second of the same training steps in adaptctl's loop."""
    settings = Settings.load("shot-resnet50", {"weights": "random"})
    weights = initial_weights(settings.model, 31, seed=0)
    inputs = PixelInputs(
        [site / name for name in find_images(site)], weights.preprocessing, settings.adapt.augment
    )
    finished: list[float] = []

    class TimedShot(Shot):
        def start_epoch(self, epoch: int) -> None:
            """The labelling pass is left out of this rate on both sides."""

        def end_step(self, step: int, total: int) -> dict[str, float]:
            finished.append(time.perf_counter())
            if step > steps:
                raise TimeoutError
            return {}

    classifier, compute = classifier_of(weights, takes_pixels=True), choose_compute("auto", "auto")
    classifier.set_trainable(settings.adapt, neck=True, hypothesis=False)
    with tempfile.TemporaryDirectory() as scratch, suppress(TimeoutError):
        trainer = Trainer(compute, 0, Path(scratch), lambda metrics, step: None)
        trainer.fit(TimedShot(classifier, inputs, settings.shot, compute), settings.adapt, "shot")
    return steps * settings.adapt.batch_size / (finished[-1] - finished[0])


def help_seconds() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *CLI, "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--steps", type=int, default=3, help="timed steps of the published recipe")
    options.add_argument("--methods", nargs="+", default=["auto", "shot"])
    arguments = harness.start(options)
    site, model, out = (
        arguments.data / "office31/webcam",
        arguments.work / "speed-source",
        arguments.work / "speed-site",
    )
    adaptctl.train(arguments.data / "office31/amazon", model, force=True)

    training, labelling = plain_rates(site, arguments.steps)
    published = RECIPE_EPOCHS * len(find_images(site)) * (1 / training + 1 / labelling)
    harness.row(
        "Plain recipe", f"{training:.1f} images/s, labelling {labelling:.1f}", f"{published:.0f} s in all"
    )
    for method in arguments.methods:
        command = (*CLI, "adapt", model, site, "--out", out, "--method", method, "--force")
        with harness.empty_cache():
            cold = harness.measure(*command).seconds
            harness.row(f"adapt {method}, cold", f"{cold:.1f} s", f"{published / cold:.0f}x less")
            warm = statistics.median(harness.measure(*command, "--set", "lr=2e-4").seconds for _ in range(3))
            harness.row(f"adapt {method}, again", f"{warm:.1f} s", f"{warm / cold:.0%} of cold")
            started = time.perf_counter()
            adaptctl.adapt(model, site, out, method=method, force=True)
            harness.row(f"adapt {method}, again, from Python", f"{time.perf_counter() - started:.1f} s", "")
    ours = our_recipe_rate(site, arguments.steps)
    harness.row("The recipe in adaptctl", f"{ours:.1f} images/s", f"{ours / training:.1f}x")
    harness.row("--help", f"{statistics.median(help_seconds() for _ in range(9)):.2f} s", "")


if __name__ == "__main__":
    main()
