"""The whole flow on bundled digits, or on generated scenes."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from adaptctl.data.demo_digits import write_demo_images
from adaptctl.data.demo_scenes import write_scenes
from adaptctl.models.devices import choose_compute
from adaptctl.outputs import Output
from adaptctl.pipelines.adapt import adapt
from adaptctl.pipelines.export_onnx import export_onnx
from adaptctl.pipelines.predict import predict
from adaptctl.pipelines.train import train
from adaptctl.pipelines.validate import validate
from adaptctl.records import StrPath
from adaptctl.settings.search import check_seed

SCENES = 120
COMMANDS_FILE = "commands.sh"
RESULTS = ("source-model", "site-model", "site.onnx", "predictions.csv")
ENTRIES = (COMMANDS_FILE, "source-images", "site-images", *RESULTS, *(f"{name}.partial" for name in RESULTS))
COMMANDS = """\
# What the demo ran. In this folder, `sh commands.sh` runs it again.
set -e
adaptctl train source-images --out source-model --profile {profile} --seed {seed} --force
adaptctl adapt source-model site-images{source} --out site-model --seed {seed} --force
adaptctl export site-model --out site.onnx --force
adaptctl predict site.onnx site-images --out predictions.csv --force
# Only these two read the site's labels.
adaptctl validate source-model site-images
adaptctl validate site.onnx site-images
"""


@dataclass(frozen=True)
class DemoFiles:
    verdict: str
    onnx: Path
    predictions: Path
    report: Path
    commands: Path


@dataclass(frozen=True)
class DemoResult(DemoFiles):
    accuracy_before: float
    accuracy_after: float


@dataclass(frozen=True)
class DetectionDemoResult(DemoFiles):
    ap50_before: float
    ap50_after: float


def demo(
    directory: StrPath = "adaptctl-demo",
    *,
    detection: bool = False,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
) -> DemoResult | DetectionDemoResult:
    """Train, adapt, export, predict and score in `directory`, with no download."""
    folder = Path(directory)
    source_images, site_images = folder / "source-images", folder / "site-images"
    source_model, site_model, onnx_file, predictions = (folder / name for name in RESULTS)
    check_seed(seed)
    choose_compute(device, "auto")
    # Models record where their images are, so the demo works in place; each stage is staged on its own.
    Output(folder, force or not predictions.exists(), folder_entries=ENTRIES)
    predictions.unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    profile, option = ("shapes", " --source source-images") if detection else ("demo", "")
    (folder / COMMANDS_FILE).write_text(COMMANDS.format(seed=seed, profile=profile, source=option))
    for images in (source_images, site_images):  # the other variant's
        if images.exists() and (images / "annotations.json").exists() != detection:
            shutil.rmtree(images)
    if detection:
        write_scenes(source_images, SCENES, 0)
        write_scenes(site_images, SCENES, 0, hazy=True)
    else:
        write_demo_images(source_images, site_images)

    train(source_images, source_model, profile=profile, seed=seed, device=device, force=True)
    source = [source_images] if detection else []
    adapted = adapt(
        source_model, site_images, site_model, source=source, seed=seed, device=device, force=True
    )
    export_onnx(site_model, onnx_file, device=device, force=True)
    before, after = (
        validate(model, site_images, device=device).headline()["ap50" if detection else "accuracy"]
        for model in (source_model, onnx_file)
    )
    predict(onnx_file, site_images, predictions, device=device)
    kind = DetectionDemoResult if detection else DemoResult
    return kind(
        adapted.verdict, onnx_file, predictions, adapted.report, folder / COMMANDS_FILE, before, after
    )
